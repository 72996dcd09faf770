//! From the names of packages to their files' digests, consulting no more repositories than it must.

use super::catalog::{Candidate, Catalog, Suite};
use super::index::Index;
use super::release::{IndexFile, Release};
use super::repository::below;
use super::resolver::{self, Unmet};
use super::{Installed, Keyring, Relation, Repository};
use crate::extension::manifest;
use crate::image::store::Store;
use crate::remote::net::{Expected, Fetcher, Request};
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Digest, Sha512};
use crate::support::error::{Context, Error, Located, Result, error};
use crate::support::progress::Progress;
use crate::support::{parallel, text};

/// How many suites are fetched side by side.
const THREADS: usize = 4;

/// Where packages may come from.
pub struct Plan {
    /// Always consulted, and each must be sound.
    pub repositories: Vec<Repository>,
    pub fallback: Fallback,
    /// `None` stands for the essential and required packages of the indexes.
    pub installed: Option<Installed>,
}

/// Repositories that are consulted only when the others do not suffice.
pub enum Fallback {
    /// For any package. One that fails is passed over, like the sources that could not be read.
    ThirdParties(Vec<Repository>, Vec<Error>),
    /// For dependencies alone. Each must be sound.
    Distribution(Vec<Repository>),
}

/// A package that a signed index vouches for.
pub struct Selected {
    pub package: manifest::Package,
    /// From the repository's root.
    pub path: String,
    pub checksum: Checksum,
    /// Where the index gives no SHA-256.
    pub sha512: Option<Sha512>,
}

pub struct Client<'a> {
    pub arch: Arch,
    pub fetcher: &'a Fetcher<'a>,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

type Opened<'a> = (&'a Repository, Suite);

impl Client<'_> {
    /// The wanted packages in their order, then what they need.
    pub fn select(&self, plan: &Plan, wanted: &[Located<Relation>]) -> Result<Vec<Selected>> {
        let mut suites = self.open_all(&plan.repositories, false)?;
        let mut outcome = self.choose(&suites, plan, wanted)?;
        let mut passed_over = match &plan.fallback {
            Fallback::ThirdParties(_, faults) => faults.clone(),
            Fallback::Distribution(_) => Vec::new(),
        };
        if let Err(unmet) = &outcome {
            let more = match &plan.fallback {
                Fallback::Distribution(_) if !unmet.is_dependency => Vec::new(),
                Fallback::Distribution(repositories) => (self.open_all(repositories, true))
                    .context(|| format!("{}, and the base's sources failed", unmet.error))?,
                Fallback::ThirdParties(repositories, _) => {
                    let opened =
                        parallel::map(repositories, THREADS, |it| Ok(self.open(it, true)))?;
                    let sound = opened
                        .into_iter()
                        .map(|it| it.map_err(|it| passed_over.push(it)));
                    sound.flatten().collect()
                }
            };
            if !more.is_empty() {
                suites.extend(more);
                outcome = self.choose(&suites, plan, wanted)?;
            }
        }
        match outcome {
            Ok(chosen) => {
                passed_over.iter().for_each(|it| self.progress.warn(it));
                let pin = |it: Candidate| self.pin(&suites[it.suite], it);
                chosen.into_iter().map(pin).collect()
            }
            Err(Unmet { mut error, .. }) => {
                if let (true, Some(first)) = (suites.is_empty(), passed_over.first()) {
                    error = error.replace_hint(
                        first
                            .report()
                            .hint
                            .as_deref()
                            .unwrap_or("correct the base's apt sources"),
                    );
                }
                let searched = text::list(suites.iter().map(|(it, _)| it.describe()));
                let place = if suites.is_empty() {
                    "any repository"
                } else {
                    &searched
                };
                Err(error
                    .context(format!("cannot take {} packages from {place}", self.arch))
                    .with_findings(passed_over))
            }
        }
    }

    /// The newest version of one package, without what it needs.
    pub fn newest(&self, repository: &Repository, name: &str) -> Result<Selected> {
        let opened = self.open(repository, false)?;
        let candidates = Catalog(vec![&opened.1]).candidates(&Relation::any_version(name))?;
        let best = candidates.into_iter().next().ok_or_else(|| {
            error!(
                "{} has no package `{name}` for {}",
                repository.describe(),
                self.arch
            )
        })?;
        self.pin(&opened, best)
    }

    fn choose(
        &self,
        suites: &[Opened<'_>],
        plan: &Plan,
        wanted: &[Located<Relation>],
    ) -> Result<Result<Vec<Candidate>, Unmet>> {
        let catalog = Catalog(suites.iter().map(|(_, suite)| suite).collect());
        let installed = match &plan.installed {
            Some(installed) => installed,
            None => &catalog.minimal_system()?,
        };
        let outcome = resolver::resolve(&catalog, installed, wanted)?;
        for Candidate { package, .. } in outcome.iter().flatten().skip(wanted.len()) {
            if let Some(old) = installed.0.get(&package.identity.name) {
                let new = &package.identity.version;
                self.progress.note(&format!(
                    "the base's {old} does not suffice, so {new} is taken"
                ));
            }
        }
        Ok(outcome)
    }

    fn open_all<'r>(&self, all: &'r [Repository], is_fallback: bool) -> Result<Vec<Opened<'r>>> {
        parallel::map(all, THREADS, |repository| {
            self.open(repository, is_fallback)
        })
    }

    fn open<'r>(&self, repository: &'r Repository, is_fallback: bool) -> Result<Opened<'r>> {
        let suite = (repository.keys)().and_then(|keyring| {
            first_success(
                &repository.addresses,
                |_| true,
                |address| self.open_at(repository, address, &keyring),
            )
        });
        let remark = match repository.marked_trusted {
            true => ", whose `trusted=yes` nodegraft does not honour",
            false => "",
        };
        let suite = suite.context(|| {
            format!(
                "cannot use the repository {}{remark}",
                repository.describe()
            )
        })?;
        Ok((
            repository,
            Suite {
                is_fallback,
                ..suite
            },
        ))
    }

    fn open_at(
        &self,
        repository: &Repository,
        address: &Request,
        keyring: &Keyring,
    ) -> Result<Suite> {
        let release = Release::fetch(self.fetcher, repository, address, keyring)?;
        let mut listed = Vec::new();
        let mut lacking = Vec::new();
        if repository.is_flat() {
            listed.push(release.index_files(""));
        }
        for component in &repository.components {
            let folders = release.folders(component, self.arch);
            let forms: Vec<_> = folders.iter().map(|it| release.index_files(it)).collect();
            if forms.iter().all(Vec::is_empty) {
                lacking.push(component);
            }
            listed.extend(forms);
        }
        listed.retain(|forms| !forms.is_empty());
        if listed.is_empty() {
            return Err(error!(
                "it has no index for {} in `{}`: {}",
                self.arch,
                text::list(lacking),
                release.offer()
            )
            .hint("name a `repository` and components that serve this architecture"));
        }
        for component in lacking {
            let name = repository.describe();
            self.progress.warn(&error!(
                "{name} has no component `{component}` for {}",
                self.arch
            ));
        }
        // A `Release` also lists forms that are not served.
        let indexes = listed.iter().map(|forms| {
            first_success(forms, Error::is_not_found, |form| {
                self.index(repository, address, form)
            })
        });
        Ok(Suite {
            origin: release.origin().to_owned(),
            is_automatic: release.is_automatic(),
            is_fallback: false,
            indexes: indexes.collect::<Result<_>>()?,
        })
    }

    fn index(&self, repository: &Repository, address: &Request, file: &IndexFile) -> Result<Index> {
        let paths = file.paths.iter();
        let requests: Vec<_> = paths
            .map(|it| below(address, &repository.in_suite(it)))
            .collect();
        Index::open(file, self.arch, self.store, || {
            let blob = self.fetcher.blob_from_any(&requests, file.expected());
            blob.map_err(|error| {
                error.replace_hint("the mirror does not serve this index, and may lack the architecture: try again later, or name another with `repository` or `--mirror`")
            })
        })
    }

    fn pin(&self, (repository, suite): &Opened<'_>, candidate: Candidate) -> Result<Selected> {
        let package = candidate.package;
        let faulty = |fault: &str| {
            error!(
                "the index of {} gives `{}` {fault}",
                repository.describe(),
                package.identity
            )
            .hint("tell the repository's owner")
        };
        let path = package.filename.trim_start_matches("./").to_owned();
        if path.is_empty() || path.split('/').any(|part| part == "..") {
            return Err(faulty("no `Filename` inside the repository"));
        }
        let size = package.size.parse().map_err(|_| faulty("no `Size`"))?;
        let digest =
            (package.digest.parse()).map_err(|_| faulty("no SHA-256 or SHA-512 digest"))?;
        let (checksum, sha512) = match digest {
            Digest::Sha256(sha256) => (Checksum { size, sha256 }, None),
            Digest::Sha512(sha512) => {
                let expected = Expected {
                    digest: Some(digest),
                    size: Some(size),
                };
                let blob = self
                    .fetcher
                    .blob_from_any(&repository.requests(&path), expected)?;
                (blob.checksum, Some(sha512))
            }
        };
        let package = manifest::Package {
            name: package.identity.name,
            version: package.identity.version.to_string(),
            architecture: package.architecture,
            origin: suite.origin.clone(),
            suite: repository.suite.clone(),
        };
        Ok(Selected {
            package,
            path,
            checksum,
            sha512,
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
