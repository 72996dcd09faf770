//! The `url` source: one download, held to a digest or to upstream's checksum file.

use url::Url;

use super::{Remote, Setting, sums};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::store::Blob;
use crate::recipe::UrlSource;
use crate::remote::net;
use crate::support::error::Result;

impl Remote for UrlSource {
    /// A query may choose the file. Only where the recipe has the digest can it be a mere token.
    fn definition(&self, _: Setting<'_>) -> Result<serde_json::Value> {
        Ok(describe(
            self,
            match self.digest {
                Some(_) => net::public,
                None => net::without_login,
            },
        ))
    }

    fn definition_in_schema_1(&self, _: Setting<'_>) -> Result<Option<serde_json::Value>> {
        Ok(Some(describe(self, net::without_named_secrets)))
    }

    fn resolve(&self, setting: Setting<'_>) -> Result<Pin> {
        let digest = match (self.digest, &self.checksums) {
            (None, Some(checksums)) => Some(sums::fetch(setting.fetcher, checksums, &self.url)?),
            (digest, _) => digest,
        };
        let files = vec![setting.pin(&self.url, digest)?];
        Ok(Pin {
            files,
            ..Pin::default()
        })
    }

    /// The recipe's address has the credentials that the lock's lacks.
    fn fetch(&self, file: &PinnedFile, setting: Setting<'_>) -> Result<Blob> {
        setting.download(file, &[self.url.clone().into()])
    }
}

fn describe(source: &UrlSource, address: fn(&Url) -> Url) -> serde_json::Value {
    serde_json::json!({
        "url": address(&source.url),
        "digest": source.digest,
        "checksums": source.checksums.as_ref().map(address),
    })
}
