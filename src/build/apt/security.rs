//! Finds a release's security updates where the listed repositories lack them.

use super::release::is_absent;
use super::repository::{Repository, split_suite};
use super::suites::{Client, Opened};
use super::tie;
use crate::remote::net::Request;
use crate::support::error::{Result, error};

const POCKET: &str = "-security";
/// Every release of these origins but the rolling one has security updates.
const ORIGINS: [&str; 2] = ["Debian", "Ubuntu"];

impl Repository {
    /// The places that may serve this suite's security updates. Debian keeps them in an archive
    /// beside its main one, and Ubuntu and most private mirrors in the same archive.
    pub fn security_places(&self) -> Vec<Self> {
        let (release, pocket) = split_suite(&self.suite);
        if !pocket.is_empty() {
            return Vec::new();
        }
        let siblings = self.addresses.iter().filter_map(security_archive);
        let addresses = siblings.chain(self.addresses.iter().cloned());
        let place = |address| Self {
            addresses: vec![address],
            suite: format!("{release}{POCKET}"),
            ..self.clone()
        };
        addresses.map(place).collect()
    }
}

fn security_archive(main: &Request) -> Option<Request> {
    let path = format!("{}/", main.url.path().trim_end_matches('/'));
    let (before, after) = path.rsplit_once("/debian/")?;
    let mut sibling = main.clone();
    let path = format!("{before}/debian{POCKET}/{after}");
    sibling.url.set_path(&path);
    Some(sibling)
}

impl Client<'_> {
    /// Adds the security suite of each release that is among `opened` without it.
    /// `base_codename` counts as a release even if no profile knows it.
    pub(super) fn add_security_suites(
        &self,
        opened: &mut Vec<Opened>,
        base_codename: Option<&str>,
    ) -> Result<()> {
        for position in 0..opened.len() {
            let Opened { repository, suite } = &opened[position];
            let name = suite.name.as_str();
            let is_official = ORIGINS.contains(&&*suite.origin);
            let is_release =
                is_official || base_codename == Some(name) || tie::release_of(name).is_some();
            let is_rolling = name == "sid" || !suite.is_automatic;
            let wanted = format!("{name}{POCKET}");
            let is_listed = opened.iter().any(|other| other.suite.name == wanted);
            if is_release && !is_rolling && !is_listed {
                let found = self.open_security(repository, is_official)?;
                opened.extend(found);
            }
        }
        Ok(())
    }

    /// A vendor may name its suite after a release and have no security suite, which is no fault.
    fn open_security(&self, main: &Repository, is_official: bool) -> Result<Option<Opened>> {
        let mut failures = Vec::new();
        for place in main.security_places() {
            match self.open(&place) {
                Ok(opened) => {
                    let note = format!("taking security updates from {}", place.describe());
                    self.progress.detail(&note);
                    return Ok(Some(opened));
                }
                Err(failure) => failures.push(failure),
            }
        }
        let most_telling = failures.into_iter().min_by_key(is_absent);
        let Some(failure) = most_telling.filter(|failure| is_official || !is_absent(failure))
        else {
            return Ok(None);
        };
        let refusal = error!(
            "cannot get the security updates of {}: {failure}",
            main.describe()
        );
        Err(refusal.hint(format!(
            "use a mirror that has `{}{POCKET}`, or list one in the base's apt sources; \
             to take unpatched packages, give the source `security_updates: false`",
            main.suite
        )))
    }
}
