//! Fetches and verifies the indexes of suites.

use super::catalog::Suite;
use super::index::Index;
use super::release::{IndexFile, Release, is_absent};
use super::repository::{Repository, below};
use crate::image::store::Store;
use crate::remote::net::{Fetcher, Request};
use crate::remote::sign::Keyring;
use crate::support::arch::Arch;
use crate::support::error::{Context, Error, Result, error};
use crate::support::progress::Progress;
use crate::support::text;

pub struct Client<'a> {
    pub arch: Arch,
    pub fetcher: &'a Fetcher<'a>,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

/// A repository with its verified indexes.
pub struct Opened {
    pub repository: Repository,
    pub suite: Suite,
}

impl Client<'_> {
    /// Opens a repository at the first of its addresses that is sound.
    pub(super) fn open(&self, repository: &Repository) -> Result<Opened> {
        let suite = (repository.keys)().and_then(|keyring| {
            let open_at = |address: &Request| self.open_at(repository, address, &keyring);
            first_success(&repository.addresses, |_| true, open_at)
        });
        let remark = if repository.marked_trusted {
            ", whose `trusted=yes` nodegraft does not honour"
        } else {
            ""
        };
        let name = repository.describe();
        Ok(Opened {
            suite: suite.context(|| format!("cannot use the repository {name}{remark}"))?,
            repository: repository.clone(),
        })
    }

    fn open_at(
        &self,
        repository: &Repository,
        address: &Request,
        keyring: &Keyring,
    ) -> Result<Suite> {
        let release = Release::fetch(self.fetcher, repository, address, keyring)?;
        let mut indexes = Vec::new();
        for forms in self.listed_indexes(repository, &release)? {
            // A `Release` also lists forms that are not served.
            let open = |form: &IndexFile| self.index(repository, address, form);
            indexes.push(first_success(&forms, is_absent, open)?);
        }
        Ok(Suite {
            origin: release.origin().to_owned(),
            name: release.lasting_name(&repository.suite).to_owned(),
            is_automatic: release.is_automatic(),
            is_fallback: false,
            indexes,
        })
    }

    /// The forms of each index that the `Release` lists for the wanted components.
    fn listed_indexes(
        &self,
        repository: &Repository,
        release: &Release,
    ) -> Result<Vec<Vec<IndexFile>>> {
        let arch = self.arch;
        let mut listed = Vec::new();
        let mut lacking = Vec::new();
        if repository.is_flat() {
            listed.push(release.index_files(""));
        }
        for component in &repository.components {
            let directories = release.directories(component, arch);
            let forms = directories
                .iter()
                .map(|directory| release.index_files(directory));
            let forms: Vec<_> = forms.collect();
            if forms.iter().all(Vec::is_empty) {
                lacking.push(component);
            }
            listed.extend(forms);
        }
        listed.retain(|forms| !forms.is_empty());
        if listed.is_empty() {
            let (lacking, offer) = (text::list(lacking), release.offer());
            return Err(error!("it has no index for {arch} in `{lacking}`: {offer}")
                .hint("name a `repository` and components that serve this architecture"));
        }
        for component in lacking {
            let name = repository.describe();
            let warning = error!("{name} has no component `{component}` for {arch}");
            self.progress.warn(&warning);
        }
        Ok(listed)
    }

    fn index(&self, repository: &Repository, address: &Request, file: &IndexFile) -> Result<Index> {
        const HINT: &str = "the mirror does not serve this index, and may lack the architecture: \
            try again later, or name another with `repository` or `--mirror`";
        let request = |path: &String| below(address, &repository.in_suite(path));
        let requests: Vec<_> = file.paths.iter().map(request).collect();
        Index::open(file, self.arch, self.store, || {
            let blob = self.fetcher.blob_from_any(&requests, file.expected());
            blob.map_err(|error| error.replace_hint(HINT))
        })
    }
}

/// Tries each item while its failure lets it `go_on`. If all fail, the first failure is the result.
fn first_success<I, T>(
    items: &[I],
    go_on: impl Fn(&Error) -> bool,
    attempt: impl Fn(&I) -> Result<T>,
) -> Result<T> {
    let mut first = None;
    for item in items {
        match attempt(item) {
            Err(error) if go_on(&error) => first = first.or(Some(error)),
            result => return result,
        }
    }
    Err(first.unwrap_or_else(|| error!("it has no address")))
}
