//! The releases of a repository on GitHub.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::net::{self, ApiForm, Fetcher, GITHUB_API, Request};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result, error, optional};

/// GitHub refuses to list more than this many of the latest releases.
const MOST_RELEASES: usize = 1000;

#[derive(Deserialize)]
pub struct Release {
    #[serde(rename = "tag_name")]
    pub tag: String,
    #[serde(default)]
    pub draft: bool,
    #[serde(default)]
    pub prerelease: bool,
    #[serde(default)]
    pub assets: Vec<Asset>,
}

#[derive(Deserialize)]
pub struct Asset {
    pub name: String,
    /// Where anyone can download it, if the repository is public.
    #[serde(rename = "browser_download_url")]
    pub address: Url,
    /// GitHub has none for what was uploaded before June 2025.
    pub digest: Option<Digest>,
    id: Option<u64>,
}

impl Release {
    pub fn asset(&self, name: &str) -> Option<&Asset> {
        self.assets.iter().find(|asset| asset.name == name)
    }
}

pub struct Repository<'a> {
    /// `OWNER/NAME`
    pub name: &'a str,
    pub fetcher: &'a Fetcher<'a>,
}

impl Repository<'_> {
    /// The release of the first of these tags that has one.
    pub fn release(&self, tags: &[String]) -> Result<Release> {
        for tag in tags {
            let url = self.address(&format!("releases/tags/{tag}"))?;
            if let Some((release, _)) = optional(self.page(&url))? {
                return Ok(release);
            }
        }
        let tags = tags.join("` or `");
        let error = error!("{} has no release with the tag `{tags}`", self.name);
        Err(error.not_found().hint(format!(
            "check `github`, `version` and `tag`; {}",
            self.private_hint()
        )))
    }

    /// The published releases, in no certain order.
    pub fn releases(&self) -> Result<Vec<Release>> {
        let mut first = self.address("releases")?;
        first.set_query(Some("per_page=100"));
        let (mut releases, mut next) = (Vec::new(), Some(first));
        while let Some(url) = next.filter(|_| releases.len() < MOST_RELEASES) {
            let (page, link): (Vec<Release>, _) = optional(self.page(&url))?.ok_or_else(|| {
                error!("GitHub does not list the releases of {}", self.name)
                    .hint(format!("check `github`; {}", self.private_hint()))
            })?;
            next = link.filter(|_| !page.is_empty());
            releases.extend(page);
        }
        releases.retain(|release| !release.draft);
        Ok(releases)
    }

    /// Gets an asset from its public address, or else through the API, which alone serves those of a
    /// private repository.
    pub fn obtain<T>(&self, asset: &Asset, get: impl Fn(Request) -> Result<T>) -> Result<T> {
        if !matches!(asset.address.scheme(), "http" | "https") {
            return Err(error!("GitHub gives `{}` no web address", asset.name));
        }
        match (get(asset.address.clone().into()), asset.id) {
            (Err(error), Some(id)) if error.is_not_found() && self.has_token() => get(Request {
                github: Some(ApiForm::Asset),
                ..self.address(&format!("releases/assets/{id}"))?.into()
            }),
            (public, _) => public,
        }
    }

    pub fn has_token(&self) -> bool {
        self.fetcher.settings.github_token.is_some()
    }

    fn private_hint(&self) -> &'static str {
        if self.has_token() {
            "GITHUB_TOKEN must be able to read a private repository, and reaches a mirror only if `--mirror` names it"
        } else {
            "a private repository needs GITHUB_TOKEN"
        }
    }

    fn address(&self, path: &str) -> Result<Url> {
        let path = format!("repos/{}/{path}", self.name);
        Ok(net::append(&GITHUB_API.parse()?, &path))
    }

    fn page<T: DeserializeOwned>(&self, url: &Url) -> Result<(T, Option<Url>)> {
        let page = self.fetcher.github_page(url)?;
        let value = serde_json::from_slice(&page.bytes)
            .context(|| format!("cannot read what {} answered", self.fetcher.describe(url)))
            .hint("check that any mirror or proxy on the way serves GitHub's API")?;
        Ok((value, page.next))
    }
}
