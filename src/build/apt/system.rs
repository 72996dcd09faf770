//! What a root file system's /etc/apt says: its repositories, its keys and its settings.

use std::path::Path;
use std::sync::Arc;

use url::Url;

use super::config::Config;
use super::lists::{self, Listed};
use super::{DateChecks, Keyring, Repository};
use crate::image::os_release::OsRelease;
use crate::image::tree::{Entry, ImagePath, View};
use crate::remote::net::Request;
use crate::support::arch::Arch;
use crate::support::error::{Context, Error, Result, error};
use crate::support::text;

const MAX_TEXT_BYTES: u64 = 64 << 20;
/// What follows a codename in the names of a distribution's suites.
const POCKETS: [&str; 4] = ["-security", "-updates", "-backports", "-proposed"];
/// Debian's other names for its releases.
const ALIASES: [&str; 6] = [
    "oldoldstable",
    "oldstable",
    "stable",
    "testing",
    "unstable",
    "sid",
];

pub struct System {
    /// os-release's `ID`.
    pub id: String,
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
    /// `folder` is where `root` lies on this machine, if it does.
    pub fn read(root: Arc<dyn View>, folder: Option<&Path>, arch: Arch) -> Self {
        let mut system = Self {
            id: String::new(),
            codename: String::new(),
            distribution: Vec::new(),
            third_parties: Vec::new(),
            faults: Vec::new(),
            root,
            config: Config::default(),
        };
        system.read_identity();
        system.read_config();
        let sources = system.read_sources(folder, arch);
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
            // Mostly root alone may read these.
            if let Ok(Some(text)) = read_leniently(&*self.root, &file) {
                self.config.add_logins(&text);
            }
        }
    }

    fn read_sources(&mut self, folder: Option<&Path>, arch: Arch) -> Vec<Source> {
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
            let entries = match file.name().ends_with(".sources") {
                true => lists::parse_deb822(&text),
                false => lists::parse_one_line(&text),
            };
            for entry in entries {
                let source = entry.and_then(|entry| {
                    let source = entry.serves(arch).then(|| self.source(&entry, folder));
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

    fn source(&self, entry: &Listed, folder: Option<&Path>) -> Result<Source> {
        let uris = match entry.uri.strip_prefix("mirror+file:") {
            None => vec![entry.uri.clone()],
            Some(list) => {
                let text = read_leniently(&*self.root, &list.parse()?)?;
                mirror_list(&text.ok_or_else(|| error!("the mirror list {list} is missing"))?)
            }
        };
        let addresses = uris
            .iter()
            .map(|uri| Ok(self.request(self.locate(uri, folder)?)));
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
    fn locate(&self, uri: &str, folder: Option<&Path>) -> Result<Url> {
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
            let path = std::path::absolute(folder?.join(real.relative())).ok()?;
            Url::from_file_path(path)
                .ok()
                .filter(|_| entry == Entry::Directory)
        };
        Ok(inside().unwrap_or(url))
    }

    /// Many third parties also name their suites after the release. Such a one is known by having
    /// a key of its own, where the release itself is listed with the distribution's keys. With
    /// no key named, as for a PPA, it is known by serving no updates where another address does.
    fn classify(&mut self, sources: &[Source]) {
        let has_system_keys = |signed_by: &str| {
            signed_by.is_empty() || signed_by.contains(&format!("/{}-archive-", self.id))
        };
        let is_of = |suite: &str, name: &str| {
            !name.is_empty() && suite.split(['-', '/']).next() == Some(name)
        };
        let lists_release = |name: &str| {
            sources
                .iter()
                .any(|(it, key)| it.suite == name && has_system_keys(key))
        };
        let lists_codename = sources.iter().any(|(it, _)| it.suite == self.codename);
        let alias = ALIASES
            .into_iter()
            .find(|it| !lists_codename && self.id == "debian" && lists_release(it));
        let name = alias.unwrap_or(&self.codename);
        let is_pocket = |suite: &str| POCKETS.iter().any(|it| suite == format!("{name}{it}"));
        let serves_updates = |repository: &Repository| {
            (sources.iter()).any(|(it, _)| is_pocket(&it.suite) && it.has_addresses_of(repository))
        };
        let has_full_mirror =
            (sources.iter()).any(|(it, _)| it.suite == name && serves_updates(it));
        for (repository, signed_by) in sources {
            let suite = &repository.suite;
            let is_vouched_for = match signed_by.is_empty() {
                true => !has_full_mirror || serves_updates(repository),
                false => has_system_keys(signed_by),
            };
            let is_own =
                is_of(suite, name) && (is_pocket(suite) || is_vouched_for || !lists_release(name));
            match is_own {
                true => self.distribution.push(repository.clone()),
                false => self.third_parties.push(repository.clone()),
            }
        }
    }

    /// The distribution's repositories, as they serve the release `codename`.
    pub fn release(&self, codename: &str, components: &[String]) -> Vec<Repository> {
        let mut sources = Vec::new();
        for repository in &self.distribution {
            let pocket = repository
                .suite
                .find(['-', '/'])
                .map_or("", |at| &repository.suite[at..]);
            // Another release may have no backports.
            if codename == self.codename || ["", "-security", "-updates"].contains(&pocket) {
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
        let is_beside = |it: &Request| (it.url.host(), it.url.port()) == (url.host(), url.port());
        let all = self.distribution.iter().chain(&self.third_parties);
        all.filter(move |repository| repository.addresses.iter().any(is_beside))
    }

    /// The keys that this system trusts for its distribution, for `url`'s server, or for everything.
    pub fn keys_for(&self, url: &Url) -> Keyring {
        let mut keyring = trusted_keys(&*self.root);
        let repositories = self.distribution.iter().chain(self.neighbours(url));
        repositories
            .flat_map(|it| (it.keys)())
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
        .find(|(it, _)| it.suite == new.suite && it.has_addresses_of(&new))
    {
        None => sources.push((new, signed_by)),
        Some((known, _)) => {
            known.components.retain(|it| !new.components.contains(it));
            known.components.extend(new.components);
        }
    }
}

/// The addresses of a mirror list, by priority and then in order.
fn mirror_list(text: &str) -> Vec<String> {
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|it| !it.is_empty() && !it.starts_with('#'));
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_key(|line| {
        let mut words = line.split_whitespace();
        words
            .find_map(|it| it.strip_prefix("priority:")?.parse().ok())
            .unwrap_or(u32::MAX)
    });
    let addresses = lines
        .iter()
        .filter_map(|line| line.split_whitespace().next());
    addresses.map(str::to_owned).collect()
}

/// The files of a `.d` folder that apt reads.
fn parts(root: &dyn View, folder: &'static str, extensions: &[&str]) -> Vec<ImagePath> {
    let mut files = root.list(&ImagePath::fixed(folder)).unwrap_or_default();
    files.retain(|file| {
        let name = file.name();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        extensions.contains(&extension) && !name.starts_with('.') && !name.ends_with('~')
    });
    files
}

/// Text in any usual encoding. A Latin-1 letter in a comment or a name does no harm.
pub fn read_leniently(root: &dyn View, file: &ImagePath) -> Result<Option<String>> {
    let decode = |bytes: Vec<u8>| {
        text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(root.read(file, MAX_TEXT_BYTES)?.map(decode))
}

fn read_keyring(root: &dyn View, file: &ImagePath) -> Result<Keyring> {
    let bytes = root
        .read(file, Keyring::MAX_BYTES)?
        .ok_or_else(|| error!("it is missing"));
    bytes
        .and_then(|bytes| Keyring::parse(&bytes))
        .context(|| format!("cannot use the keyring {file}"))
}

/// Like apt, passes over a file that holds no key.
fn trusted_keys(root: &dyn View) -> Keyring {
    let mut files = parts(root, "/etc/apt/trusted.gpg.d", &["gpg", "asc"]);
    files.push(ImagePath::fixed("/etc/apt/trusted.gpg"));
    let mut keyring = Keyring::default();
    files
        .iter()
        .flat_map(|file| read_keyring(root, file))
        .for_each(|keys| keyring.add(keys));
    keyring
}

/// `Signed-By` is an armoured key, or files and fingerprints. Without a file, the trusted keys serve.
fn named_keys(root: &dyn View, signed_by: &str) -> Result<Keyring> {
    if signed_by.contains("-----BEGIN") {
        // In deb822 a lone dot stands for an empty line.
        let armour = signed_by.replace("\n.\n", "\n\n");
        return Keyring::parse(armour.as_bytes()).context(|| "cannot use the key in `Signed-By`");
    }
    let names: Vec<_> = match signed_by.parse() {
        Ok(file) if root.open(&file)?.is_some() => vec![signed_by],
        _ => lists::words(signed_by).collect(),
    };
    let (files, fingerprints): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|it| it.contains('/'));
    let mut keyring = if files.is_empty() {
        trusted_keys(root)
    } else {
        Keyring::default()
    };
    for file in files {
        keyring.add(read_keyring(root, &file.parse()?)?);
    }
    Ok(match fingerprints.is_empty() {
        true => keyring,
        false => keyring.only(&fingerprints),
    })
}
