//! `GITHUB_TOKEN`, and who may see it.

use std::fmt;

use url::Url;

use super::address::{Mirror, is_open_to_tampering};

pub const GITHUB_API: &str = "https://api.github.com";

/// The value of `GITHUB_TOKEN`, and the addresses that may see it.
#[derive(Clone)]
pub struct GithubToken {
    pub(super) secret: String,
    roots: Vec<Url>,
}

impl fmt::Debug for GithubToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GithubToken")
    }
}

impl GithubToken {
    /// `mirrors` are those of the command line. One that names the API stands in for it, as a GitHub
    /// Enterprise server does. A file of the checkout must not be able to say where the token goes.
    pub fn from_environment(mirrors: &[Mirror]) -> Option<Self> {
        let secret = std::env::var("GITHUB_TOKEN").ok()?.trim().to_owned();
        let stand_ins = mirrors.iter().map(Mirror::sides).filter_map(|(from, to)| {
            let rest = from.strip_prefix(GITHUB_API)?;
            (rest.is_empty() || rest.starts_with('/')).then_some(to)
        });
        let roots = stand_ins
            .chain([GITHUB_API])
            .filter_map(|root| Url::parse(root).ok())
            .filter(|root| !is_open_to_tampering(root) && root.username().is_empty())
            .collect();
        (!secret.is_empty()).then_some(Self { secret, roots })
    }

    pub(super) fn is_for(&self, url: &Url) -> bool {
        self.roots.iter().any(|root| {
            let rest = url.path().strip_prefix(root.path().trim_end_matches('/'));
            url.origin() == root.origin() && rest.is_some_and(|rest| rest.starts_with('/'))
        })
    }
}
