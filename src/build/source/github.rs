//! The `github` source: one asset of a release, verified against every digest that is known for it.

use url::Url;

use super::{Remote, SourceContext, sums};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::store::Blob;
use crate::recipe::{Checksums, GithubSource};
use crate::remote::github::{Asset, Release, Repository};
use crate::remote::net;
use crate::support::error::{Context, Result, error};
use crate::support::{digest, disk, text};

const UNPINNED_CHECK: &str = "unpinned-source";

impl Remote for GithubSource {
    fn definition(&self, _: SourceContext<'_>) -> Result<serde_json::Value> {
        let checksums = self.checksums.as_ref().map(|checksums| match checksums {
            Checksums::Asset(name) => self.filled(name),
            Checksums::Address(url) => net::without_login(url).into(),
        });
        Ok(serde_json::json!({
            "github": self.repository,
            "version": self.version,
            "tags": self.tags(),
            "asset": self.filled(&self.asset),
            "digest": self.digest,
            "checksums": checksums,
        }))
    }

    fn definition_in_schema_1(&self, _: SourceContext<'_>) -> Result<Option<serde_json::Value>> {
        Ok(None)
    }

    fn resolve(&self, context: SourceContext<'_>) -> Result<Pin> {
        let repository = repository(self, context);
        let release = repository.release(&self.tags())?;
        let asset = asset_of(&release, &self.filled(&self.asset))?;
        let listed = |sums| sums::fetch(context.fetcher, sums, &asset.address);
        let stated = match (self.digest, &self.checksums) {
            (None, Some(Checksums::Address(url))) => Some(listed(url.clone().into())?),
            (None, Some(Checksums::Asset(name))) => {
                Some(repository.obtain(asset_of(&release, &self.filled(name))?, listed)?)
            }
            (digest, _) => digest,
        };
        let expected = stated.or(asset.digest);
        let mut waivers = context.recipe.allow.iter();
        if expected.is_none() && !waivers.any(|waiver| waiver.check == UNPINNED_CHECK) {
            let error = error!("GitHub has no digest for `{}`", asset.name).hint(
                "add `sha256`, `sha512` or `checksums`; \
                 or let the lock pin what is first seen, with `allow: [unpinned-source]`",
            );
            return Err(error.found_by(UNPINNED_CHECK));
        }
        let mut file = repository.obtain(asset, |request| context.pin(request, expected))?;
        file.address = net::public(&asset.address).into();
        if let Some(recorded) = asset.digest.filter(|_| asset.digest != expected) {
            let blob = context.store.blob(file.sha256)?;
            digest::check(disk::open(&blob.path)?, blob.checksum, recorded)
                .context(|| format!("GitHub records another file as `{}`", asset.name))
                .hint("check the recipe's digest or `checksums` against the release's page")?;
        }
        Ok(Pin {
            version: self.version.clone(),
            image: None,
            files: vec![file],
        })
    }

    /// The API is asked only for a file that its public address does not serve.
    fn fetch(&self, file: &PinnedFile, context: SourceContext<'_>) -> Result<Blob> {
        let repository = repository(self, context);
        match context.download(file, &[file.address.parse::<Url>()?.into()]) {
            Err(error) if error.is_not_found() && repository.has_token() => {
                let release = repository.release(&self.tags())?;
                let asset = asset_of(&release, &self.filled(&self.asset))?;
                repository.obtain(asset, |request| context.download(file, &[request]))
            }
            Err(error) if error.is_not_found() => {
                Err(error
                    .context("the asset is gone, or it is private and GITHUB_TOKEN is not set"))
            }
            downloaded => downloaded,
        }
    }
}

fn repository<'a>(source: &'a GithubSource, context: SourceContext<'a>) -> Repository<'a> {
    Repository {
        name: &source.repository,
        fetcher: context.fetcher,
    }
}

fn asset_of<'a>(release: &'a Release, name: &str) -> Result<&'a Asset> {
    const MOST_NAMED: usize = 20;
    release.asset(name).ok_or_else(|| {
        let names = || release.assets.iter().map(|asset| asset.name.as_str());
        let hint = match text::nearest(name, names()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None if release.assets.is_empty() => "it has no assets at all".to_owned(),
            None => format!("it has {}", text::list(names().take(MOST_NAMED))),
        };
        let tag = text::printable(&release.tag);
        error!("the release `{tag}` has no asset `{name}`").hint(text::printable(&hint))
    })
}
