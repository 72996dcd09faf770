//! The `apt` source: packages with their dependencies, less what the base has.

mod repositories;

use std::collections::BTreeSet;

use serde_json::json;
use url::Url;

use super::remote::{Remote, SourceContext};
use crate::build::apt::{
    CONFLICT_CHECK, Client, Demand, Fallback, Installed, Keyring, Plan, Relation, Repository,
    Selected,
};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::store::Blob;
use crate::recipe::{AptSource, LocalPath};
use crate::support::digest::Sha256;
use crate::support::error::{Context, Located, Result, error};
use repositories::{base_system, repositories};

impl Remote for AptSource {
    /// A repository counts by its path: another host with the same path is a mirror.
    fn definition(&self, context: SourceContext<'_>) -> Result<serde_json::Value> {
        let mut urls = Vec::new();
        if let Some(repository) = &self.repository {
            urls.push(repository.url.clone());
        } else if let Some(system) = base_system(context) {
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
            "selection": selection(self, context)?,
            "paths": paths,
            "keyring": keyring.map(keyring_digest).transpose()?,
            "without": self.without,
            "security_updates": self.security_updates,
        }))
    }

    fn definition_in_schema_1(
        &self,
        context: SourceContext<'_>,
    ) -> Result<Option<serde_json::Value>> {
        let has_newer_keys = !self.without.is_empty() || !self.security_updates;
        (!has_newer_keys)
            .then(|| selection(self, context))
            .transpose()
    }

    fn resolve(&self, context: SourceContext<'_>) -> Result<Pin> {
        let (repositories, fallback) = repositories(self, context)?;
        let profile = context.base.apt.as_ref();
        let containerd = context.recipe.base.containerd.as_ref();
        let plan = Plan {
            repositories,
            fallback,
            security_updates: self.security_updates,
            codename: profile.and_then(|profile| profile.codename.as_deref()),
            installed: installed(context)?,
            containerd: containerd.map(|version| version.as_str()),
        };
        let mut selected = client(context).select(&plan, &demand(self, context)?)?;
        let version = selected.first().map(|first| first.package.version.clone());
        selected.sort_by(|a, b| a.package.name.cmp(&b.package.name));
        let files = selected.into_iter().map(pinned).collect();
        Ok(Pin {
            version,
            image: None,
            files,
        })
    }

    fn fetch(&self, file: &PinnedFile, context: SourceContext<'_>) -> Result<Blob> {
        let (first, fallback) = repositories(self, context)?;
        let (distribution, mut third_parties) = match fallback {
            Fallback::Distribution(more) => ([first, more].concat(), Vec::new()),
            Fallback::ThirdParties(more, _) => (first, more),
        };
        let package = file.package.as_ref().ok_or_else(|| {
            error!("the lock names no package for {}", file.address)
                .hint("run `nodegraft lock --update`")
        })?;
        // Only an index could tell a repository's origin, but its address mostly hints at it.
        let origin = package.origin.split(' ').next().unwrap_or_default();
        let origin = origin.to_lowercase();
        third_parties.sort_by_key(|party| !party.describe().to_lowercase().contains(&origin));
        let unlisted = distribution.iter().flat_map(Repository::security_places);
        let unlisted: Vec<_> = unlisted.collect();
        let all = distribution.iter().chain(&third_parties).chain(&unlisted);
        let mut places: Vec<_> = all.filter(|one| one.may_serve(&package.suite)).collect();
        // Suites share their pool, so a machine that lists others may still reach the file.
        if places.is_empty() {
            places.extend(&distribution);
        }
        let mut requests: Vec<_> = places
            .iter()
            .flat_map(|place| place.requests(&file.address))
            .collect();
        let mut seen = BTreeSet::new();
        requests.retain(|request| seen.insert(request.url.clone()));
        context.download(file, &requests)
    }
}

fn demand(source: &AptSource, context: SourceContext<'_>) -> Result<Demand> {
    let mut wanted = Vec::new();
    for Located { value, at } in &source.packages {
        wanted.push(Located {
            value: Relation::requested(value, context.arch).at(at)?,
            at: at.clone(),
        });
    }
    let mut waivers = context.recipe.allow.iter();
    Ok(Demand {
        wanted,
        without: source.without.clone(),
        tolerates_conflicts: waivers.any(|waiver| waiver.check == CONFLICT_CHECK),
    })
}

/// The packages, the suites and what the base has. Locks of schema 1 hold the digest of this value,
/// so it must stay as it is. What a profile borrows from the building machine is left out.
fn selection(source: &AptSource, context: SourceContext<'_>) -> Result<serde_json::Value> {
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
    } else if let Some(system) = base_system(context) {
        let listed = system.distribution.iter().chain(&system.third_parties);
        listed.for_each(|item| add(&item.suite, &item.components));
    }
    let profile = context
        .base
        .apt
        .as_ref()
        .filter(|_| context.base.root.is_none());
    Ok(json!({
        "apt": source.packages.iter().map(|item| &item.value).collect::<Vec<_>>(),
        "suites": suites,
        "profile": profile.map(|item| json!([item.id, item.codename, item.components])),
        "installed": installed(context)?.map(|item| item.digest()),
    }))
}

pub(super) fn keyring_digest(file: &LocalPath) -> Result<Sha256> {
    Ok(Keyring::read(&file.resolved).at(&file.at)?.digest())
}

pub(super) fn client(context: SourceContext<'_>) -> Client<'_> {
    Client {
        arch: context.arch,
        fetcher: context.fetcher,
        store: context.store,
        progress: context.progress,
    }
}

pub(super) fn pinned(selected: Selected) -> PinnedFile {
    PinnedFile {
        sha512: selected.sha512,
        package: Some(selected.package),
        ..PinnedFile::new(selected.path, selected.checksum)
    }
}

fn installed(context: SourceContext<'_>) -> Result<Option<Installed>> {
    let Some(root) = &context.base.root else {
        return Ok(None);
    };
    Installed::read(&**root, context.arch).context(|| "cannot tell which packages the base has")
}
