//! What a root file system's /etc/apt says: its repositories, its keys and its settings.

use std::path::Path;
use std::sync::Arc;

use url::Url;

use super::config::Config;
use super::files::{named_keys, parts, read_leniently, trusted_keys};
use super::lists::{self, Listed};
use super::repository::{ALIASES, DateChecks, Repository, split_suite};
use crate::image::os_release::OsRelease;
use crate::image::tree::{Entry, ImagePath, View};
use crate::remote::net::Request;
use crate::remote::sign::Keyring;
use crate::support::arch::Arch;
use crate::support::error::{Context, Error, Result, error};

/// What follows a codename in the names of a distribution's suites.
const POCKETS: [&str; 4] = ["-security", "-updates", "-backports", "-proposed"];

pub struct System {
    /// os-release's `ID`.
    pub id: String,
    /// os-release's `VERSION_ID`.
    pub version: String,
    pub codename: String,
    /// The distribution's own repositories.
    pub distribution: Vec<Repository>,
    pub third_parties: Vec<Repository>,
    /// The files and entries that could not be used.
    pub faults: Vec<Error>,
    root: Arc<dyn View>,
    config: Config,
}

/// A repository, and the `Signed-By` of its entry.
type Source = (Repository, String);

impl System {
    /// `directory` is where `root` lies on this machine, if it does.
    pub fn read(root: Arc<dyn View>, directory: Option<&Path>, arch: Arch) -> Self {
        let mut system = Self {
            id: String::new(),
            version: String::new(),
            codename: String::new(),
            distribution: Vec::new(),
            third_parties: Vec::new(),
            faults: Vec::new(),
            root,
            config: Config::default(),
        };
        system.read_identity();
        system.read_config();
        let sources = system.read_sources(directory, arch);
        system.classify(&sources);
        system
    }

    fn text(&mut self, file: &ImagePath) -> Option<String> {
        let text = read_leniently(&*self.root, file);
        text.map_err(|fault| self.faults.push(fault)).ok()?
    }

    fn read_identity(&mut self) {
        let release = OsRelease::of_root(&*self.root).map_err(|fault| self.faults.push(fault));
        let release = release.ok().flatten().unwrap_or_default();
        let field = |name| release.get(name).map(str::to_ascii_lowercase);
        self.id = field("ID").unwrap_or_default();
        self.version = field("VERSION_ID").unwrap_or_default();
        // A derivative names the release whose archive it builds on.
        let names = ["UBUNTU_CODENAME", "DEBIAN_CODENAME", "VERSION_CODENAME"];
        self.codename = names.into_iter().find_map(field).unwrap_or_default();
    }

    fn read_config(&mut self) {
        let mut settings = parts(&*self.root, "/etc/apt/apt.conf.d", &["", "conf"]);
        settings.push(ImagePath::fixed("/etc/apt/apt.conf"));
        for file in settings {
            let text = self.text(&file).unwrap_or_default();
            self.config.add_settings(&text);
        }
        let mut logins = vec![ImagePath::fixed("/etc/apt/auth.conf")];
        logins.extend(parts(&*self.root, "/etc/apt/auth.conf.d", &["", "conf"]));
        for file in logins {
            // These files are often for root alone, and most repositories need none.
            if let Ok(Some(text)) = read_leniently(&*self.root, &file) {
                self.config.add_logins(&text);
            }
        }
    }

    fn read_sources(&mut self, directory: Option<&Path>, arch: Arch) -> Vec<Source> {
        let mut files = vec![ImagePath::fixed("/etc/apt/sources.list")];
        files.extend(parts(
            &*self.root,
            "/etc/apt/sources.list.d",
            &["list", "sources"],
        ));
        let mut sources = Vec::new();
        for file in files {
            let text = self
                .text(&file)
                .unwrap_or_default()
                .replace("$(ARCH)", arch.name());
            let entries = if file.name().ends_with(".sources") {
                lists::parse_deb822(&text)
            } else {
                lists::parse_one_line(&text)
            };
            for entry in entries {
                let source = entry.and_then(|entry| {
                    let source = entry.serves(arch).then(|| self.source(&entry, directory));
                    source
                        .transpose()
                        .context(|| format!("line {}", entry.line))
                });
                match source.context(|| format!("cannot use an apt source in {file}")) {
                    Ok(Some(source)) => merge(&mut sources, source),
                    Ok(None) => {}
                    Err(fault) => self.faults.push(fault),
                }
            }
        }
        sources
    }

    fn source(&self, entry: &Listed, directory: Option<&Path>) -> Result<Source> {
        let uris = match entry.uri.strip_prefix("mirror+file:") {
            None => vec![entry.uri.clone()],
            Some(list) => {
                let text = read_leniently(&*self.root, &list.parse()?)?;
                mirror_list(&text.ok_or_else(|| error!("the mirror list {list} is missing"))?)
            }
        };
        let addresses = uris
            .iter()
            .map(|uri| Ok(self.request(self.locate(uri, directory)?)));
        let (root, signed_by) = (self.root.clone(), entry.option("signed-by").to_owned());
        let dates = self.dates();
        let repository = Repository {
            addresses: addresses.collect::<Result<_>>()?,
            suite: entry.suite.clone(),
            components: entry.components.clone(),
            keys: Arc::new(move || named_keys(&*root, &signed_by)),
            dates: DateChecks {
                date: entry.flag("check-date").unwrap_or(dates.date),
                valid_until: entry.flag("check-valid-until").unwrap_or(dates.valid_until),
            },
            marked_trusted: entry.flag("trusted") == Some(true),
        };
        Ok((repository, entry.option("signed-by").to_owned()))
    }

    /// A `file:` address is looked for in the root first, and else on this machine.
    fn locate(&self, uri: &str, directory: Option<&Path>) -> Result<Url> {
        let uri = uri
            .strip_prefix("copy:")
            .map_or(uri.to_owned(), |path| format!("file:{path}"));
        let url = Url::parse(&uri).context(|| "its address is faulty")?;
        if !["http", "https", "file"].contains(&url.scheme()) {
            return Err(error!("nodegraft does not speak `{}`", url.scheme()));
        }
        let inside = || {
            let path = url.to_file_path().ok().filter(|_| url.scheme() == "file")?;
            let (real, entry) = self.root.locate(&path.to_str()?.parse().ok()?).ok()?;
            let path = std::path::absolute(directory?.join(real.relative())).ok()?;
            Url::from_file_path(path)
                .ok()
                .filter(|_| entry == Entry::Directory)
        };
        Ok(inside().unwrap_or(url))
    }

    /// The name by which the sources call the system's own release: its codename, or one like `stable`.
    fn release_name(&self, sources: &[Source]) -> String {
        let lists_codename = sources.iter().any(|(own, _)| own.suite == self.codename);
        let mut aliases = ALIASES.into_iter();
        let alias = aliases.find(|alias| self.lists_with_own_keys(sources, alias));
        match alias {
            Some(alias) if !lists_codename && self.id == "debian" => alias.to_owned(),
            _ => self.codename.clone(),
        }
    }

    fn is_own_key(&self, signed_by: &str) -> bool {
        signed_by.is_empty() || signed_by.contains(&format!("/{}-archive-", self.id))
    }

    fn lists_with_own_keys(&self, sources: &[Source], suite: &str) -> bool {
        sources
            .iter()
            .any(|(listed, key)| listed.suite == suite && self.is_own_key(key))
    }

    /// Many third parties also name their suites after the release. Such a one is known by having
    /// a key of its own, where the release itself is listed with the distribution's keys. With
    /// no key named, as for a PPA, it is known by serving no updates where another address does.
    fn classify(&mut self, sources: &[Source]) {
        let name = self.release_name(sources);
        let is_of_release = |suite: &str| !name.is_empty() && split_suite(suite).0 == name;
        let is_pocket =
            |suite: &str| is_of_release(suite) && POCKETS.contains(&split_suite(suite).1);
        let repositories = || sources.iter().map(|(repository, _)| repository);
        let serves_updates = |repository: &Repository| {
            repositories()
                .any(|other| is_pocket(&other.suite) && other.has_addresses_of(repository))
        };
        let has_full_mirror = repositories().any(|own| own.suite == name && serves_updates(own));
        let lists_release = self.lists_with_own_keys(sources, &name);
        for (repository, signed_by) in sources {
            let suite = &repository.suite;
            let is_vouched_for = if signed_by.is_empty() {
                !has_full_mirror || serves_updates(repository)
            } else {
                self.is_own_key(signed_by)
            };
            if is_of_release(suite) && (is_pocket(suite) || is_vouched_for || !lists_release) {
                self.distribution.push(repository.clone());
            } else {
                self.third_parties.push(repository.clone());
            }
        }
    }

    /// The distribution's repositories, as they serve the release `codename`.
    pub fn release(&self, codename: &str, components: &[String]) -> Vec<Repository> {
        let mut sources = Vec::new();
        for repository in &self.distribution {
            let (_, pocket) = split_suite(&repository.suite);
            let has_pocket = match pocket {
                "" => true,
                // A rolling release gets its updates itself.
                _ if codename == "sid" => false,
                "-security" | "-updates" => true,
                // Another release than this system's may have no backports.
                _ => codename == self.codename,
            };
            if has_pocket {
                let repository = Repository {
                    suite: format!("{codename}{pocket}"),
                    components: components.to_vec(),
                    ..repository.clone()
                };
                merge(&mut sources, (repository, String::new()));
            }
        }
        sources
            .into_iter()
            .map(|(repository, _)| repository)
            .collect()
    }

    /// The listed repositories that are on the same server as `url`.
    pub fn neighbours<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = &'a Repository> {
        let server = (url.host(), url.port());
        let is_beside = move |other: &Request| (other.url.host(), other.url.port()) == server;
        let all = self.distribution.iter().chain(&self.third_parties);
        all.filter(move |repository| repository.addresses.iter().any(&is_beside))
    }

    /// The keys that this system trusts for its distribution, for `url`'s server, or for everything.
    pub fn keys_for(&self, url: &Url) -> Keyring {
        let mut keyring = trusted_keys(&*self.root);
        let repositories = self.distribution.iter().chain(self.neighbours(url));
        repositories
            .flat_map(|repository| (repository.keys)())
            .for_each(|keys| keyring.add(keys));
        keyring
    }

    /// An address with this system's proxy and login for it.
    pub fn request(&self, url: Url) -> Request {
        self.config.request(url)
    }

    pub fn dates(&self) -> DateChecks {
        self.config.dates()
    }
}

/// Adds a source, or only its components if its suite and addresses are listed already.
fn merge(sources: &mut Vec<Source>, (new, signed_by): Source) {
    match sources
        .iter_mut()
        .find(|(known, _)| known.suite == new.suite && known.has_addresses_of(&new))
    {
        None => sources.push((new, signed_by)),
        Some((known, _)) => {
            known
                .components
                .retain(|name| !new.components.contains(name));
            known.components.extend(new.components);
        }
    }
}

/// The addresses of a mirror list, by priority and then in order.
fn mirror_list(text: &str) -> Vec<String> {
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_key(|line| {
        let mut words = line.split_whitespace();
        words
            .find_map(|word| word.strip_prefix("priority:")?.parse().ok())
            .unwrap_or(u32::MAX)
    });
    let addresses = lines
        .iter()
        .filter_map(|line| line.split_whitespace().next());
    addresses.map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::tree::{Content, Mode, Origin, Tree, TreeNode};
    use crate::support::text;

    #[test]
    fn another_release_is_asked_only_for_the_suites_that_it_has() {
        let list = ["", "-updates", "-security", "-backports"]
            .map(|pocket| format!("deb http://a.test/debian bookworm{pocket} main\n"));
        let mut root = Tree::new();
        for (path, text) in [
            ("/etc/os-release", "ID=debian\nVERSION_CODENAME=bookworm"),
            ("/etc/apt/sources.list", &list.concat()),
        ] {
            let node = TreeNode::file(Content::from_bytes(text), Mode::FILE, Origin::Wiring);
            root.insert(ImagePath::fixed(path), node);
        }
        let system = System::read(Arc::new(root), None, Arch::Amd64);
        let suites = |codename| {
            let repositories = system.release(codename, &[]);
            text::list(repositories.iter().map(|repository| &repository.suite))
        };
        assert_eq!(suites("sid"), "sid");
        assert_eq!(suites("trixie"), "trixie, trixie-updates, trixie-security");
        assert!(suites("bookworm").ends_with("bookworm-backports"));
    }
}
