//! The `url` source: one download, held to a digest or to upstream's checksum file.

use super::{Remote, Setting, sums};
use crate::error::Result;
use crate::lock::{Pin, PinnedFile};
use crate::net::{self, Request};
use crate::recipe::UrlSource;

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
            version: None,
            files,
        })
    }

    /// The recipe's address has the credentials that the lock's lacks.
    fn requests(&self, _: &PinnedFile, _: Setting<'_>) -> Result<Vec<Request>> {
        Ok(vec![self.url.clone().into()])
    }
}
