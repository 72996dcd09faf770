//! Artifacts that hang from a manifest: by the referrers API, or else by the fallback tag.

use oci_spec::image::{Descriptor, ImageManifest, MediaType};
use reqwest::blocking::Response;
use reqwest::header::LINK;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use super::document::{Artifact, EMPTY_CONFIG};
use super::reference::Target;
use super::repository::Repository;
use super::wire::{self, Call};
use crate::image::format::oci::{DOCUMENT_LIMIT, Document, checksum};
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error, optional};

const PAGES: usize = 100;
/// How often an entry is written to the fallback tag, where another writer may drop it.
const REWRITES: usize = 5;
const NO_API: &[StatusCode] = &[
    StatusCode::NOT_FOUND,
    StatusCode::BAD_REQUEST,
    StatusCode::FORBIDDEN,
    StatusCode::METHOD_NOT_ALLOWED,
    StatusCode::NOT_ACCEPTABLE,
    StatusCode::NOT_IMPLEMENTED,
];

/// Some registries write `null` for an empty list.
#[derive(Deserialize)]
struct Listing {
    manifests: Option<Vec<Descriptor>>,
}

pub struct Referrer {
    pub sha256: Sha256,
    pub manifest: ImageManifest,
}

impl Repository<'_> {
    /// The artifacts of one kind that hang from `subject`.
    pub fn referrers(&self, subject: Sha256, kind: &str) -> Result<Vec<Referrer>> {
        let mut entries = self.listed_by_api(subject)?.unwrap_or_default();
        // Some registries list the config's type in place of the artifact's.
        let may_fit = |entry: &Descriptor| {
            (entry.artifact_type().as_ref())
                .is_none_or(|listed| listed.as_ref() == kind || *listed == MediaType::EmptyJSON)
        };
        // A registry may have gained the API since the push.
        if !entries.iter().any(may_fit) {
            entries = self.listed_by_tag(subject)?;
        }
        let mut referrers: Vec<Referrer> = Vec::new();
        for entry in entries.iter().filter(|entry| may_fit(entry)) {
            let sha256 = checksum(entry)?.sha256;
            // A list may outlive a deleted manifest.
            let found = optional(self.manifest(&Target::Digest(sha256)))?;
            let Some(manifest) = found.and_then(|found| found.parse::<ImageManifest>().ok()) else {
                continue;
            };
            let hangs_from = manifest.subject().as_ref().and_then(|it| checksum(it).ok());
            if is_kind(&manifest, kind) && hangs_from.is_some_and(|it| it.sha256 == subject) {
                referrers.push(Referrer { sha256, manifest });
            }
        }
        Ok(referrers)
    }

    /// `None` where the registry lacks the API.
    fn listed_by_api(&self, subject: Sha256) -> Result<Option<Vec<Descriptor>>> {
        let first = self.endpoint().join(&format!("referrers/sha256:{subject}"));
        let mut call = Call::new(Method::GET, first);
        call.expected = NO_API;
        let mut entries = Vec::new();
        for _ in 0..PAGES {
            let page = self.retrying(|| {
                let response = self.attempt(&call)?;
                let is_index = wire::header(&response, "content-type")
                    .is_some_and(|kind| kind.contains("json"));
                if !response.status().is_success() || !is_index {
                    return Ok(None);
                }
                Ok(Some((
                    next_page(&response),
                    wire::read(response, DOCUMENT_LIMIT)?,
                )))
            })?;
            let Some((next, bytes)) = page else {
                return Ok(None);
            };
            let listing: Listing =
                serde_json::from_slice(&bytes).context(|| "the list of referrers is malformed")?;
            entries.extend(listing.manifests.unwrap_or_default());
            match next {
                Some(url) => (call.url, call.expected) = (url, &[]),
                None => return Ok(Some(entries)),
            }
        }
        Err(error!("the list of referrers has more than {PAGES} pages"))
    }

    fn listed_by_tag(&self, subject: Sha256) -> Result<Vec<Descriptor>> {
        let tag = fallback_tag(subject)?;
        match self.manifest_if_any(&tag)? {
            None => Ok(Vec::new()),
            Some(found) if found.is_index() => {
                Ok(found.parse::<Listing>()?.manifests.unwrap_or_default())
            }
            Some(_) => Err(error!("the tag {tag} is not a list of referrers")
                .hint("delete that tag, or use another repository")),
        }
    }

    /// Stores an artifact whose layers are there already, and lists it with its subject.
    pub fn put_artifact(&self, artifact: &Artifact) -> Result<Document> {
        self.put_bytes(EMPTY_CONFIG)?;
        let document = artifact.document()?;
        let Some(subject) = &artifact.subject else {
            return self.put_manifest(&document).map(|()| document);
        };
        let subject = checksum(subject)?.sha256;
        let target = Target::Digest(Sha256::of(&document.bytes));
        let answer = self.send_manifest(&target, &document)?;
        if wire::header(&answer, "oci-subject").is_none() {
            self.list_by_tag(subject, artifact.listing()?)?;
        }
        Ok(document)
    }

    fn list_by_tag(&self, subject: Sha256, entry: Descriptor) -> Result<()> {
        let tag = fallback_tag(subject)?;
        for _ in 0..REWRITES {
            let mut entries = self.listed_by_tag(subject)?;
            if entries
                .iter()
                .any(|listed| listed.digest() == entry.digest())
            {
                return Ok(());
            }
            entries.push(entry.clone());
            self.send_manifest(&tag, &Document::index(entries, None)?)
                .hint(
                    "a registry without the referrers API must let `sha256-` tags be overwritten",
                )?;
        }
        Err(error!("the tag {tag} does not keep what is written to it")
            .hint("push again, once no other push of this image is under way"))
    }
}

pub fn is_kind(manifest: &ImageManifest, kind: &str) -> bool {
    let stated = manifest.artifact_type().as_ref();
    stated.unwrap_or(manifest.config().media_type()).as_ref() == kind
}

fn fallback_tag(subject: Sha256) -> Result<Target> {
    format!("sha256-{subject}").parse().map(Target::Tag)
}

/// From `Link: <ADDRESS>; rel="next"`.
fn next_page(response: &Response) -> Option<Url> {
    let (address, _) = (response.headers().get_all(LINK).iter())
        .filter_map(|links| links.to_str().ok())
        .flat_map(|links| links.split('<'))
        .filter_map(|link| link.split_once('>'))
        .find(|(_, parameters)| parameters.contains("next"))?;
    response.url().join(address).ok()
}
