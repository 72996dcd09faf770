//! From the names of packages to their files' digests, consulting no more repositories than it must.

use super::catalog::{Candidate, Catalog};
use super::installed::Installed;
use super::package::Relation;
use super::repository::Repository;
use super::resolver::{self, Choice, Demand, Unmet};
use super::suites::{Client, Opened};
use crate::extension::manifest;
use crate::remote::net::Expected;
use crate::support::digest::{Checksum, Digest, Sha512};
use crate::support::error::{Context, Error, Result, error};
use crate::support::{parallel, text};

/// How many suites are fetched side by side.
const THREADS: usize = 4;

/// Where packages may come from, and what the nodes have already.
pub struct Plan<'a> {
    /// These are always consulted, and each must be sound.
    pub repositories: Vec<Repository>,
    pub fallback: Fallback,
    /// Whether a release's security suite is added where it is not listed.
    pub security_updates: bool,
    /// The codename of the base's release, if it is known.
    pub codename: Option<&'a str>,
    /// `None` stands for what every node of the distribution has.
    pub installed: Option<Installed>,
    /// The version of containerd that the recipe says the nodes run.
    pub containerd: Option<&'a str>,
}

/// Repositories that are consulted only when the others do not suffice.
pub enum Fallback {
    /// These serve any package. One that fails is a warning, like each source that could not be read.
    ThirdParties(Vec<Repository>, Vec<Error>),
    /// These serve dependencies alone, and each must be sound.
    Distribution(Vec<Repository>),
}

/// A package that a signed index vouches for.
pub struct Selected {
    pub package: manifest::Package,
    /// The package's path, relative to the repository's root.
    pub path: String,
    pub checksum: Checksum,
    /// This is set where the index gives no SHA-256.
    pub sha512: Option<Sha512>,
}

impl Client<'_> {
    /// The wanted packages in their order, then what they need.
    pub fn select(&self, plan: &Plan<'_>, demand: &Demand) -> Result<Vec<Selected>> {
        let mut suites = self.open_all(&plan.repositories, plan)?;
        let mut outcome = self.choose(&suites, plan, demand)?;
        let mut faults = match &plan.fallback {
            Fallback::ThirdParties(_, faults) => faults.clone(),
            Fallback::Distribution(_) => Vec::new(),
        };
        if let Err(unmet) = &outcome {
            let mut more = self.open_fallback(plan, unmet, &mut faults)?;
            for opened in &mut more {
                opened.suite.is_fallback = true;
            }
            if !more.is_empty() {
                suites.extend(more);
                outcome = self.choose(&suites, plan, demand)?;
            }
        }
        let choice = match outcome {
            Ok(choice) => choice,
            Err(unmet) => return Err(self.refusal(unmet, &suites, faults)),
        };
        for fault in &faults {
            self.progress.warn(fault);
        }
        let pin = |chosen: &Candidate| self.pin(&suites[chosen.suite], chosen.clone());
        choice.packages.items().iter().map(pin).collect()
    }

    /// The newest version of one package, without what it needs.
    pub fn newest(&self, repository: &Repository, name: &str) -> Result<Selected> {
        let opened = self.open(repository)?;
        let best = self.candidates(&opened, name)?.remove(0);
        self.pin(&opened, best)
    }

    /// Every version of one package.
    pub fn versions(&self, repository: &Repository, name: &str) -> Result<Vec<String>> {
        let candidates = self.candidates(&self.open(repository)?, name)?;
        let version = |candidate: &Candidate| candidate.package.identity.version.to_string();
        Ok(candidates.iter().map(version).collect())
    }

    /// The best comes first, and there is at least one.
    fn candidates(&self, opened: &Opened, name: &str) -> Result<Vec<Candidate>> {
        let candidates = Catalog(vec![&opened.suite]).candidates(&Relation::any_version(name))?;
        if candidates.is_empty() {
            let place = opened.repository.describe();
            return Err(error!("{place} has no package `{name}` for {}", self.arch));
        }
        Ok(candidates)
    }

    fn open_all(&self, repositories: &[Repository], plan: &Plan<'_>) -> Result<Vec<Opened>> {
        let mut opened = parallel::map(repositories, THREADS, |repository| self.open(repository))?;
        if plan.security_updates {
            self.add_security_suites(&mut opened, plan.codename)?;
        }
        Ok(opened)
    }

    /// Third parties that fail are added to `faults`.
    fn open_fallback(
        &self,
        plan: &Plan<'_>,
        unmet: &Unmet,
        faults: &mut Vec<Error>,
    ) -> Result<Vec<Opened>> {
        match &plan.fallback {
            Fallback::Distribution(_) if !unmet.is_dependency => Ok(Vec::new()),
            Fallback::Distribution(repositories) => self
                .open_all(repositories, plan)
                .context(|| format!("{}, and the base's sources failed", unmet.error)),
            Fallback::ThirdParties(repositories, _) => {
                let mut sound = Vec::new();
                for result in parallel::map(repositories, THREADS, |one| Ok(self.open(one)))? {
                    match result {
                        Ok(opened) => sound.push(opened),
                        Err(fault) => faults.push(fault),
                    }
                }
                Ok(sound)
            }
        }
    }

    fn choose(
        &self,
        suites: &[Opened],
        plan: &Plan<'_>,
        demand: &Demand,
    ) -> Result<Result<Choice, Unmet>> {
        let catalog = Catalog(suites.iter().map(|opened| &opened.suite).collect());
        let installed = match &plan.installed {
            Some(installed) => installed.clone(),
            None => catalog.minimal_system()?,
        };
        let installed = installed.with_containerd(plan.containerd, self.arch)?;
        let outcome = resolver::resolve(&catalog, &installed, demand)?;
        if let Ok(choice) = &outcome {
            self.explain(choice, &installed, demand);
            self.warn_of_unknown(&catalog, choice, demand)?;
        }
        Ok(outcome)
    }

    /// Tells the user where the choice is not the obvious one.
    fn explain(&self, choice: &Choice, installed: &Installed, demand: &Demand) {
        if let Some(conflict) = &choice.avoided {
            let note = format!("{conflict}, so another version or package is taken");
            self.progress.note(&note);
        }
        for Candidate { package, .. } in choice.packages.items().iter().skip(demand.wanted.len()) {
            if let Some(old) = installed.get(package.name()) {
                let new = &package.identity.version;
                let note = format!("the base's {old} does not suffice, so {new} is taken");
                self.progress.note(&note);
            }
        }
    }

    /// A name in `without` that no repository has and no package asks for is most likely misspelt.
    fn warn_of_unknown(
        &self,
        catalog: &Catalog<'_>,
        choice: &Choice,
        demand: &Demand,
    ) -> Result<()> {
        for name in &demand.without {
            let packages = choice.packages.items().iter();
            let mut needs = packages.flat_map(|chosen| chosen.package.depends.iter().flatten());
            if needs.any(|relation| relation.name == *name)
                || !catalog.candidates(&Relation::any_version(name))?.is_empty()
            {
                continue;
            }
            let hint = match catalog.nearest(name) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => "take it out of `without`".to_owned(),
            };
            let warning = error!("`without` names `{name}`, and there is no such package");
            self.progress.warn(&warning.hint(hint));
        }
        Ok(())
    }

    fn refusal(&self, unmet: Unmet, suites: &[Opened], faults: Vec<Error>) -> Error {
        let mut error = unmet.error;
        let mut searched = text::list(suites.iter().map(|opened| opened.repository.describe()));
        if suites.is_empty() {
            searched = "any repository".to_owned();
            if let Some(first) = faults.first() {
                let hint = first.report().hint.as_deref();
                error = error.replace_hint(hint.unwrap_or("correct the base's apt sources"));
            }
        }
        error
            .context(format!(
                "cannot take {} packages from {searched}",
                self.arch
            ))
            .with_findings(faults)
    }

    fn pin(&self, opened: &Opened, candidate: Candidate) -> Result<Selected> {
        let Opened { repository, suite } = opened;
        let package = candidate.package;
        let faulty = |fault: &str| {
            let place = repository.describe();
            error!("the index of {place} gives `{}` {fault}", package.identity)
                .hint("tell the repository's owner")
        };
        // A path may start with `../`. It only ever replaces the address's path, so the host stays.
        let path = package.filename.trim_start_matches("./").to_owned();
        if path.is_empty() {
            return Err(faulty("no `Filename`"));
        }
        let size = package.size.parse().map_err(|_| faulty("no `Size`"))?;
        let digest = package
            .digest
            .parse()
            .map_err(|_| faulty("no SHA-256 or SHA-512 digest"))?;
        let (checksum, sha512) = match digest {
            Digest::Sha256(sha256) => (Checksum { size, sha256 }, None),
            Digest::Sha512(sha512) => {
                let expected = Expected {
                    digest: Some(digest),
                    size: Some(size),
                };
                let requests = repository.requests(&path);
                let blob = self.fetcher.blob_from_any(&requests, expected)?;
                (blob.checksum, Some(sha512))
            }
        };
        let package = manifest::Package {
            name: package.identity.name,
            version: package.identity.version.to_string(),
            architecture: package.architecture,
            origin: suite.origin.clone(),
            suite: suite.name.clone(),
        };
        Ok(Selected {
            package,
            path,
            checksum,
            sha512,
        })
    }
}
