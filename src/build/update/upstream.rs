//! Asks upstream which newer versions a source has.

use std::collections::BTreeSet;

use super::pool::Pool;
use super::version::Version;
use crate::build::source::{Remote, SourceContext, gvisor_releases};
use crate::recipe::{
    AptSource, GithubSource, GvisorSource, ImagePlace, Source, SourceKind, StatedVersion, Versioned,
};
use crate::remote::github;
use crate::remote::registry::Reference;
use crate::support::error::{Context, Result};

/// The versions that a source could move to, on one architecture.
pub enum Offer {
    /// The newest comes first.
    Newer(Vec<Candidate>),
    /// Upstream has no list, and the source takes whatever version another one moves it to.
    Any,
    /// Upstream has no list, and nothing could verify the source at another version.
    Nothing,
}

pub struct Candidate {
    /// The version as the recipe would state it.
    pub version: String,
    /// Why the source cannot have this version, as the rest of a sentence about the source.
    pub obstacle: Option<String>,
}

pub struct Inquiry<'a> {
    pub pool: &'a Pool,
    pub source: &'a Source,
    pub stated: &'a StatedVersion,
    pub context: SourceContext<'a>,
    pub takes_prereleases: bool,
}

impl Inquiry<'_> {
    pub fn offer(&self, kind: &SourceKind) -> Result<Offer> {
        match (kind, &self.stated.of) {
            (SourceKind::Gvisor(gvisor), _) => self.gvisor(gvisor),
            (SourceKind::Github(github), _) => self.github(github),
            (SourceKind::Apt(apt), Versioned::Package(name)) => self.package(apt, name),
            (SourceKind::Image(image), Versioned::Tag(form)) => match &image.place {
                ImagePlace::Registry(reference) => self.image(&reference.parse()?, form),
                ImagePlace::Local(..) => Ok(Offer::Nothing),
            },
            (SourceKind::Url(url), _) if url.digest.is_none() => Ok(Offer::Any),
            _ => Ok(Offer::Nothing),
        }
    }

    fn current(&self) -> &str {
        self.stated.spot.text()
    }

    fn gvisor(&self, source: &GvisorSource) -> Result<Offer> {
        let release = source.release.as_deref();
        let Some(prefix) = release.and_then(|release| self.current().strip_suffix(release)) else {
            return Ok(Offer::Nothing);
        };
        let releases = gvisor_releases(source, self.context)?.into_iter();
        Ok(self.newer(releases.map(|release| unhindered(format!("{prefix}{release}")))))
    }

    fn github(&self, source: &GithubSource) -> Result<Offer> {
        if source
            .tag
            .as_ref()
            .is_some_and(|tag| !tag.contains("{version}"))
        {
            return Ok(Offer::Nothing);
        }
        let repository = github::Repository {
            name: &source.repository,
            fetcher: self.context.fetcher,
        };
        let candidate = |release: github::Release| {
            let bare = release.tag.strip_prefix('v').unwrap_or(&release.tag);
            let version = match &source.tag {
                Some(form) => version_in(&release.tag, form)?.to_owned(),
                None if self.current().starts_with('v') => format!("v{bare}"),
                None => bare.to_owned(),
            };
            let missing = source
                .asset_names(&version)
                .find(|name| release.asset(name).is_none());
            let obstacle = missing.map(|name| format!("finds no asset `{name}`"));
            (self.takes_prereleases || !release.prerelease)
                .then_some(Candidate { version, obstacle })
        };
        Ok(self.newer(repository.releases()?.into_iter().filter_map(candidate)))
    }

    fn image(&self, reference: &Reference, form: &str) -> Result<Offer> {
        let Some(current) = Version::parse(self.current()) else {
            return Ok(Offer::Nothing);
        };
        let spelling = self.pool.outline.spelling(self.source, self.context.arch);
        let form = form.replace("{arch}", spelling);
        let list = || self.context.registry.reader(reference)?.tags();
        let tags = list().context(|| format!("cannot list the tags of {}", reference.name()))?;
        let is_as_precise = |text: &&str| {
            Version::parse(text).is_some_and(|version| version.precision() == current.precision())
        };
        let versions = tags.iter().filter_map(|tag| version_in(tag, &form));
        Ok(self.newer(
            versions
                .filter(is_as_precise)
                .map(|version| unhindered(version.to_owned())),
        ))
    }

    /// Offers the version that apt would take if the recipe named no exact one.
    fn package(&self, source: &AptSource, name: &str) -> Result<Offer> {
        let mut free = source.clone();
        for package in free
            .packages
            .iter_mut()
            .filter(|package| !package.contains('*'))
        {
            package.value = AptSource::name_in(package).to_owned();
        }
        let files = free.resolve(self.context)?.files.into_iter();
        let current: debversion::Version = self.current().parse()?;
        let mut candidates = Vec::new();
        let packages = files.filter_map(|file| file.package);
        for package in packages.filter(|package| package.name == name) {
            let version: debversion::Version = package.version.parse()?;
            let parsed = Version::parse(&package.version);
            let Some(parsed) = parsed.filter(|_| version > current) else {
                continue;
            };
            // A new revision of the same upstream version is a fix, whatever that version is called.
            let is_held = parsed.is_prerelease()
                && version.upstream_version != current.upstream_version
                && !self.takes_prereleases;
            candidates.push(Candidate {
                version: package.version,
                obstacle: is_held.then(|| "takes a prerelease only with `--prerelease`".to_owned()),
            });
        }
        Ok(Offer::Newer(candidates))
    }

    fn parse(&self, text: &str) -> Option<Version> {
        let version = Version::parse(text)?;
        Some(match self.stated.of {
            Versioned::Tag(_) => version.with_variant(),
            _ => version,
        })
    }

    fn newer(&self, candidates: impl Iterator<Item = Candidate>) -> Offer {
        let Some(current) = self.parse(self.current()) else {
            return Offer::Nothing;
        };
        let mut seen = BTreeSet::new();
        let mut newer: Vec<_> = candidates
            .filter(|candidate| seen.insert(candidate.version.clone()))
            .filter_map(|candidate| Some((self.parse(&candidate.version)?, candidate)))
            .filter(|(version, _)| {
                version.is_of_one_line_with(&current)
                    && version.compare(&current).is_gt()
                    && (self.takes_prereleases || !version.is_prerelease())
            })
            .collect();
        newer.sort_by(|(one, _), (other, _)| other.compare(one));
        Offer::Newer(newer.into_iter().map(|(_, candidate)| candidate).collect())
    }
}

fn unhindered(version: String) -> Candidate {
    let obstacle = None;
    Candidate { version, obstacle }
}

/// What stands for `{version}` in a tag of this form.
fn version_in<'a>(tag: &'a str, form: &str) -> Option<&'a str> {
    let (before, after) = form.split_once("{version}")?;
    tag.strip_prefix(before)?.strip_suffix(after)
}
