//! The `url` source: one download, held to a digest or to upstream's checksum file.

use super::{Remote, Setting, sums};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::store::Blob;
use crate::recipe::UrlSource;
use crate::remote::net;
use crate::support::error::Result;

impl Remote for UrlSource {
    fn definition(&self, _: Setting<'_>) -> Result<serde_json::Value> {
        Ok(serde_json::json!({
            "url": net::public(&self.url),
            "digest": self.digest,
            "checksums": self.checksums.as_ref().map(net::public),
        }))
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
