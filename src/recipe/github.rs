//! A source that is an asset of a release on GitHub.

use url::Url;

use crate::support::digest::Digest;

/// `{version}` is left in the names, so that those of other releases can be told.
#[derive(Clone, Debug)]
pub struct GithubSource {
    /// `OWNER/NAME`
    pub repository: String,
    /// `None` if no name has `{version}`.
    pub version: Option<String>,
    /// `None` stands for the version, with or without a leading `v`.
    pub tag: Option<String>,
    pub asset: String,
    pub digest: Option<Digest>,
    pub checksums: Option<Checksums>,
}

#[derive(Clone, Debug)]
pub enum Checksums {
    /// The name of another asset of the release.
    Asset(String),
    Address(Url),
}

impl GithubSource {
    /// The tags that the release may have.
    pub fn tags(&self) -> Vec<String> {
        if let Some(tag) = &self.tag {
            return vec![self.filled(tag)];
        }
        let version = self.version.clone().unwrap_or_default();
        let other = match version.strip_prefix('v') {
            Some(bare) => bare.to_owned(),
            None => format!("v{version}"),
        };
        vec![version, other]
    }

    /// The assets that the source needs of the release with this version.
    pub fn asset_names(&self, version: &str) -> impl Iterator<Item = String> {
        let checksums = match &self.checksums {
            Some(Checksums::Asset(name)) => Some(name),
            _ => None,
        };
        let names = [&self.asset].into_iter().chain(checksums);
        names.map(move |name| name.replace("{version}", version))
    }

    pub fn filled(&self, name: &str) -> String {
        name.replace("{version}", self.version.as_deref().unwrap_or_default())
    }
}
