//! The `apt` source: packages with their dependencies, less what the base has.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use url::{Host, Url};

use super::{Remote, Setting};
use crate::build::apt::{
    Client, DateChecks, Fallback, Installed, Keyring, Plan, Relation, Repository, Selected, System,
};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::store::Blob;
use crate::image::tree::view::Folder;
use crate::recipe::{AptRepository, AptSource, BaseKind, LocalPath};
use crate::remote::net::Proxy;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Error, Located, Result, error};
use crate::target::AptProfile;

const NAME_A_REPOSITORY: &str = "give this source a `repository` with `url`, `suite` and `keyring`";

impl Remote for AptSource {
    /// A repository counts by its path: another host with the same path is a mirror.
    fn definition(&self, setting: Setting<'_>) -> Result<serde_json::Value> {
        let mut urls = Vec::new();
        if let Some(repository) = &self.repository {
            urls.push(repository.url.clone());
        } else if let Some(system) = base_system(setting) {
            let addresses = system
                .third_parties
                .into_iter()
                .flat_map(|party| party.addresses);
            // The path of a local repository depends on where the base lies on this machine.
            urls.extend(addresses.map(|address| address.url).filter(Url::has_host));
        }
        let paths: BTreeSet<_> = urls
            .iter()
            .map(|url| url.path().trim_end_matches('/'))
            .collect();
        let keyring = self
            .repository
            .as_ref()
            .and_then(|repository| repository.keyring.as_ref());
        Ok(json!({
            "selection": selection(self, setting)?,
            "paths": paths,
            "keyring": keyring.map(keyring_digest).transpose()?,
            "without": self.without,
            "security_updates": self.security_updates,
        }))
    }

    fn definition_in_schema_1(&self, setting: Setting<'_>) -> Result<Option<serde_json::Value>> {
        let has_newer_keys = !self.without.is_empty() || !self.security_updates;
        (!has_newer_keys)
            .then(|| selection(self, setting))
            .transpose()
    }

    fn resolve(&self, setting: Setting<'_>) -> Result<Pin> {
        let wanted = self.packages.iter().map(|Located { value, at }| {
            let value = Relation::requested(value).at(at)?;
            Ok(Located {
                value,
                at: at.clone(),
            })
        });
        let wanted: Vec<_> = wanted.collect::<Result<_>>()?;
        let (repositories, fallback) = repositories(self, setting)?;
        let plan = Plan {
            repositories,
            fallback,
            installed: installed(setting)?,
        };
        let mut selected = client(setting).select(&plan, &wanted)?;
        let version = selected.first().map(|it| it.package.version.clone());
        selected.sort_by(|a, b| a.package.name.cmp(&b.package.name));
        let files = selected.into_iter().map(pinned).collect();
        Ok(Pin {
            version,
            image: None,
            files,
        })
    }

    fn fetch(&self, file: &PinnedFile, setting: Setting<'_>) -> Result<Blob> {
        let (first, fallback) = repositories(self, setting)?;
        let (distribution, mut third_parties) = match fallback {
            Fallback::Distribution(more) => ([first, more].concat(), Vec::new()),
            Fallback::ThirdParties(more, _) => (first, more),
        };
        let package = file.package.as_ref().ok_or_else(|| {
            error!("the lock names no package for {}", file.address)
                .hint("run `nodegraft lock --update`")
        })?;
        // Only an index could tell a repository's origin, but its address mostly hints at it.
        let origin = package
            .origin
            .split(' ')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        third_parties.sort_by_key(|it| !it.describe().to_lowercase().contains(&origin));
        let all = distribution.iter().chain(&third_parties);
        let mut places: Vec<_> = all.filter(|it| it.suite == package.suite).collect();
        // Suites share their pool, so a machine that lists others may still reach the file.
        if places.is_empty() {
            places.extend(&distribution);
        }
        let mut seen = BTreeSet::new();
        let requests = places.into_iter().flat_map(|it| it.requests(&file.address));
        let requests: Vec<_> = requests.filter(|it| seen.insert(it.url.clone())).collect();
        setting.download(file, &requests)
    }
}

/// The packages, the suites and what the base has. Locks of schema 1 hold the digest of this value,
/// so it must stay as it is. What a profile borrows from the building machine is left out.
fn selection(source: &AptSource, setting: Setting<'_>) -> Result<serde_json::Value> {
    let mut suites = BTreeSet::new();
    let mut add = |suite: &str, components: &[String]| {
        suites.extend(components.iter().map(|item| format!("{suite}/{item}")));
        suites.extend(components.is_empty().then(|| suite.to_owned()));
    };
    if let Some(repository) = &source.repository {
        for suite in &repository.suites {
            add(suite, &repository.components);
        }
        // A flat repository has no suite to tell it by, so its path says which it is.
        if repository.components.is_empty() {
            add(repository.url.path(), &[]);
        }
    } else if let Some(system) = base_system(setting) {
        let listed = system.distribution.iter().chain(&system.third_parties);
        listed.for_each(|item| add(&item.suite, &item.components));
    }
    let profile = setting
        .base
        .apt
        .as_ref()
        .filter(|_| setting.base.root.is_none());
    Ok(json!({
        "apt": source.packages.iter().map(|item| &item.value).collect::<Vec<_>>(),
        "suites": suites,
        "profile": profile.map(|item| json!([item.id, item.codename, item.components])),
        "installed": installed(setting)?.map(|item| item.digest()),
    }))
}

pub(super) fn keyring_digest(file: &LocalPath) -> Result<Sha256> {
    Ok(Keyring::read(&file.resolved).at(&file.at)?.digest())
}

pub(super) fn client(setting: Setting<'_>) -> Client<'_> {
    Client {
        arch: setting.arch,
        fetcher: setting.fetcher,
        store: setting.store,
        progress: setting.progress,
    }
}

pub(super) fn pinned(selected: Selected) -> PinnedFile {
    PinnedFile {
        sha512: selected.sha512,
        package: Some(selected.package),
        ..PinnedFile::new(selected.path, selected.checksum)
    }
}

fn installed(setting: Setting<'_>) -> Result<Option<Installed>> {
    let Some(root) = &setting.base.root else {
        return Ok(None);
    };
    Installed::read(&**root, setting.arch).context(|| "cannot tell which packages the base has")
}

fn base_system(setting: Setting<'_>) -> Option<System> {
    let folder = match &setting.recipe.base.kind.value {
        BaseKind::Rootfs(paths) => paths.get(&setting.arch).map(|it| it.resolved.as_path()),
        _ => None,
    };
    let root = setting.base.root.clone()?;
    Some(System::read(
        root,
        folder.filter(|it| it.is_dir()),
        setting.arch,
    ))
}

fn machine_system(setting: Setting<'_>) -> System {
    System::read(Arc::new(Folder("/".into())), None, setting.arch)
}

/// The repositories to consult first, and those to fall back on.
fn repositories(source: &AptSource, setting: Setting<'_>) -> Result<(Vec<Repository>, Fallback)> {
    let base = base_system(setting);
    let distribution = match (&base, &setting.base.apt) {
        (Some(base), _) => Ok(base.distribution.clone()),
        (None, Some(profile)) => borrowed(profile, setting),
        (None, None) => Err(error!(
            "the base `{}` has no apt sources",
            setting.base.distro
        )),
    };
    if let Some(repository) = &source.repository {
        let fallback = Fallback::Distribution(distribution.unwrap_or_default());
        return Ok((named(repository, base, setting), fallback));
    }
    let (third_parties, faults) = base
        .map(|it| (it.third_parties, it.faults))
        .unwrap_or_default();
    let distribution = distribution.hint(NAME_A_REPOSITORY)?;
    if distribution.is_empty() && third_parties.is_empty() {
        return Err(error!("the base lists no apt source for {}", setting.arch)
            .hint(NAME_A_REPOSITORY)
            .with_findings(faults));
    }
    Ok((distribution, Fallback::ThirdParties(third_parties, faults)))
}

/// The building machine's mirrors of a profile's distribution.
fn borrowed(profile: &AptProfile, setting: Setting<'_>) -> Result<Vec<Repository>> {
    let machine = machine_system(setting);
    let id = &profile.id;
    let codename = match (&profile.codename, &setting.base.release) {
        (Some(codename), _) => codename,
        (None, None) => &machine.codename,
        (None, Some(release)) => {
            return Err(error!("nodegraft knows no codename for {id} {release}"));
        }
    };
    if machine.id != *id {
        return Err(error!(
            "this machine does not run {id}, so it knows no mirror of it"
        ));
    }
    let repositories = machine.release(codename, &profile.components);
    match repositories.is_empty() {
        true => Err(error!(
            "this machine lists no mirror of {id} for {}",
            setting.arch
        )),
        false => Ok(repositories),
    }
}

/// The recipe's own repository. The base's settings apply to it. The building machine's say how
/// to reach it, but relax the date checks only for a server that the machine itself uses.
fn named(
    written: &Located<AptRepository>,
    base: Option<System>,
    setting: Setting<'_>,
) -> Vec<Repository> {
    let url = written.url.clone();
    let machine = machine_system(setting);
    let mut address = base
        .as_ref()
        .map_or(url.clone().into(), |base| base.request(url.clone()));
    let by_machine = machine.request(address.url.clone());
    if address.proxy == Proxy::Environment && !is_loopback(&url) {
        address.proxy = by_machine.proxy;
    }
    address.url = by_machine.url;

    let mut dates = base.as_ref().map_or(DateChecks::ALL, System::dates);
    for neighbour in base
        .iter()
        .chain([&machine])
        .flat_map(|it| it.neighbours(&url))
    {
        dates.date &= neighbour.dates.date;
        dates.valid_until &= neighbour.dates.valid_until;
    }

    let runs_profile = (setting.base.apt.as_ref()).is_some_and(|profile| profile.id == machine.id);
    let trusting = base.or(runs_profile.then_some(machine));
    let (keyring, at) = (written.keyring.clone(), written.at.clone());
    let keys = move || match &keyring {
        Some(file) => Keyring::read(&file.resolved).at(&file.at),
        None => (trusting.as_ref().map(|system| system.keys_for(&url)))
            .filter(|keys| !keys.is_empty())
            .ok_or_else(|| {
                Error::new("the base has no key to check its signature with")
                    .hint("name the repository's public key in `keyring`")
                    .at(&at)
            }),
    };
    let keys = Arc::new(keys);
    let repository = |suite: &String| Repository {
        addresses: vec![address.clone()],
        suite: suite.clone(),
        components: written.components.clone(),
        keys: keys.clone(),
        dates,
        marked_trusted: false,
    };
    written.suites.iter().map(repository).collect()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
