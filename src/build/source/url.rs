//! The `url` source: one download, verified against a digest or against upstream's checksum file.

use url::Url;

use super::{Remote, SourceContext, sums};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::store::Blob;
use crate::recipe::UrlSource;
use crate::remote::net;
use crate::support::error::Result;

impl Remote for UrlSource {
    /// A query may choose the file. Only where the recipe has the digest can it be a mere token.
    fn definition(&self, _: SourceContext<'_>) -> Result<serde_json::Value> {
        let address = match self.digest {
            Some(_) => net::public,
            None => net::without_login,
        };
        Ok(describe(self, address))
    }

    fn definition_in_schema_1(&self, _: SourceContext<'_>) -> Result<Option<serde_json::Value>> {
        Ok(Some(describe(self, net::without_named_secrets)))
    }

    /// Schema 1 left out parameters such as `key`. Where one holds a version, only upstream can tell
    /// whether the pin is for that version.
    fn contradicts(&self, pin: &Pin, context: SourceContext<'_>) -> bool {
        let recipe = context.recipe;
        let definitions = recipe
            .sources
            .iter()
            .flat_map(|source| source.definitions.values());
        let mut versions = definitions
            .filter_map(|definition| definition.version.as_deref())
            .chain(recipe.version.as_deref());
        let recorded = net::without_named_secrets(&self.url);
        let has = |url: &Url, version| url.query().is_some_and(|query| query.contains(version));
        let hides_version =
            versions.any(|version| has(&self.url, version) && !has(&recorded, version));
        let digests = |pin: &Pin| Vec::from_iter(pin.files.iter().map(|file| file.sha256));
        hides_version
            && self
                .resolve(context)
                .is_ok_and(|now| digests(&now) != digests(pin))
    }

    fn resolve(&self, context: SourceContext<'_>) -> Result<Pin> {
        let digest = match (self.digest, &self.checksums) {
            (None, Some(checksums)) => Some(sums::fetch(
                context.fetcher,
                checksums.clone().into(),
                &self.url,
            )?),
            (digest, _) => digest,
        };
        let files = vec![context.pin(self.url.clone().into(), digest)?];
        Ok(Pin {
            files,
            ..Pin::default()
        })
    }

    /// The recipe's address has the credentials that the lock's lacks.
    fn fetch(&self, file: &PinnedFile, context: SourceContext<'_>) -> Result<Blob> {
        context.download(file, &[self.url.clone().into()])
    }
}

fn describe(source: &UrlSource, address: fn(&Url) -> Url) -> serde_json::Value {
    serde_json::json!({
        "url": address(&source.url),
        "digest": source.digest,
        "checksums": source.checksums.as_ref().map(address),
    })
}
