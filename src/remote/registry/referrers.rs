//! Artifacts that refer to a manifest, their subject. The referrers API lists them, or else an
//! index under the fallback tag `sha256-HEX` does.

use std::collections::BTreeSet;

use oci_spec::image::{Descriptor, ImageManifest, MediaType};
use reqwest::{Method, StatusCode};
use serde::Deserialize;

use super::document::{Artifact, EMPTY_CONFIG, annotation};
use super::reference::ManifestName;
use super::repository::Repository;
use super::wire::{self, Call};
use crate::image::format::oci::{DOCUMENT_LIMIT, Document, checksum};
use crate::remote::net::http::next_page;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error, optional};

const MOST_PAGES: usize = 100;
/// How often an entry is written to the fallback tag, where another writer may drop it.
const MOST_REWRITES: usize = 10;
/// This annotation stands in for `subject` in a registry that refuses that field.
const SUBJECT_ANNOTATION: &str = "vnd.nodegraft.subject";
/// The statuses with which registries say that they have no referrers API.
const NO_API: &[StatusCode] = &[
    StatusCode::NOT_FOUND,
    StatusCode::BAD_REQUEST,
    StatusCode::FORBIDDEN,
    StatusCode::METHOD_NOT_ALLOWED,
    StatusCode::NOT_ACCEPTABLE,
    StatusCode::NOT_IMPLEMENTED,
];

/// Unlike an image index, this takes the `null` that some registries write for an empty list.
#[derive(Deserialize)]
struct ReferrerList {
    manifests: Option<Vec<Descriptor>>,
}

pub struct Referrer {
    pub sha256: Sha256,
    pub manifest: ImageManifest,
}

impl Repository<'_> {
    /// Fetches the artifacts of one kind that refer to `subject`.
    pub fn referrers(&self, subject: Sha256, kind: &str) -> Result<Vec<Referrer>> {
        // Both lists count, since a registry may have gained the API between two pushes.
        let mut entries = self.listed_by_tag(subject)?;
        entries.extend(self.listed_by_api(subject)?);
        let mut seen = BTreeSet::new();
        let mut referrers = Vec::new();
        for entry in entries.iter().filter(|entry| may_be_kind(entry, kind)) {
            let sha256 = checksum(entry)?.sha256;
            if !seen.insert(sha256) {
                continue;
            }
            // A list may outlive a deleted manifest.
            if let Some(found) = optional(self.manifest(&ManifestName::Digest(sha256)))?
                && let Ok(manifest) = found.parse()
                && is_kind(&manifest, kind)
                && subject_of(&manifest) == Some(subject)
            {
                referrers.push(Referrer { sha256, manifest });
            }
        }
        Ok(referrers)
    }

    /// The list is empty where the registry lacks the API.
    fn listed_by_api(&self, subject: Sha256) -> Result<Vec<Descriptor>> {
        let first = self.endpoint().join(&format!("referrers/sha256:{subject}"));
        let mut call = Call::new(Method::GET, first);
        call.expected = NO_API;
        let mut entries = Vec::new();
        for _ in 0..MOST_PAGES {
            let page = self.retrying(|| {
                let response = self.attempt(&call)?;
                let content_type = wire::header(&response, "content-type").unwrap_or_default();
                if !response.status().is_success() || !content_type.contains("json") {
                    return Ok(None);
                }
                let next = next_page(&response);
                Ok(Some((wire::read(response, DOCUMENT_LIMIT)?, next)))
            })?;
            let Some((bytes, next)) = page else {
                return Ok(entries);
            };
            let list: ReferrerList =
                serde_json::from_slice(&bytes).context(|| "the list of referrers is malformed")?;
            entries.extend(list.manifests.unwrap_or_default());
            let Some(next) = next else {
                return Ok(entries);
            };
            call = Call::new(Method::GET, next);
        }
        Err(error!(
            "the list of referrers has more than {MOST_PAGES} pages"
        ))
    }

    fn listed_by_tag(&self, subject: Sha256) -> Result<Vec<Descriptor>> {
        let tag = fallback_tag(subject)?;
        let Some(found) = self.manifest_if_any(&tag)? else {
            return Ok(Vec::new());
        };
        if !found.is_index() {
            return Err(error!("the tag {tag} is not a list of referrers")
                .hint("delete that tag, or use another repository"));
        }
        Ok(found.parse::<ReferrerList>()?.manifests.unwrap_or_default())
    }

    /// Stores an artifact whose layers are there already, so that [`Repository::referrers`] finds
    /// it. Returns the manifest as the registry has it.
    pub fn put_artifact(&self, artifact: &Artifact) -> Result<Document> {
        self.put_bytes(EMPTY_CONFIG)?;
        let document = artifact.document()?;
        let Some(subject) = &artifact.subject else {
            self.put_manifest(&document)?;
            return Ok(document);
        };
        let subject = checksum(subject)?.sha256;
        let name = ManifestName::Digest(Sha256::of(&document.bytes));
        let answer = self.offer_manifest(&name, &document)?;
        if answer.status() == StatusCode::METHOD_NOT_ALLOWED {
            return self.put_without_subject(artifact, subject);
        }
        let promises_to_list = wire::header(&answer, "oci-subject").is_some();
        self.confirm_stored(&name, &document, answer)?;
        let entry = artifact.referrer_entry()?;
        // Some registries send `OCI-Subject` although they, or a proxy before them, have no API.
        if !promises_to_list || !has_entry(&self.listed_by_api(subject)?, &entry) {
            self.list_by_tag(subject, entry)?;
        }
        Ok(document)
    }

    fn put_without_subject(&self, artifact: &Artifact, subject: Sha256) -> Result<Document> {
        let mut artifact = artifact.clone();
        artifact.subject = None;
        let digest = format!("sha256:{subject}");
        artifact
            .annotations
            .insert(SUBJECT_ANNOTATION.into(), digest);
        let document = artifact.document()?;
        self.put_manifest(&document)?;
        self.list_by_tag(subject, artifact.referrer_entry()?)?;
        self.subject_warning.call_once(|| {
            let warning = error!(
                "the registry refuses manifests with a subject, so only `sha256-` tags list the image's referrers"
            );
            let hint = "keep those tags, and copy to another registry with `nodegraft pull` and `push`";
            self.wire.progress.warn(&warning.hint(hint));
        });
        Ok(document)
    }

    fn list_by_tag(&self, subject: Sha256, entry: Descriptor) -> Result<()> {
        let tag = fallback_tag(subject)?;
        for _ in 0..MOST_REWRITES {
            let listed = self.listed_by_tag(subject)?;
            if has_entry(&listed, &entry) {
                return Ok(());
            }
            let mut entries = self.without_deleted(listed)?;
            entries.push(entry.clone());
            let index = Document::index(entries, None)?;
            self.send_manifest(&tag, &index).hint(
                "a registry without the referrers API must let `sha256-` tags be overwritten",
            )?;
        }
        Err(error!("the tag {tag} does not keep what is written to it")
            .hint("push again, once no other push of this image is under way"))
    }

    /// A registry refuses a list with an entry whose manifest has been deleted since.
    fn without_deleted(&self, entries: Vec<Descriptor>) -> Result<Vec<Descriptor>> {
        let mut kept = Vec::new();
        for entry in entries {
            let is_deleted = match checksum(&entry) {
                Ok(listed) if self.losses.contains(listed.sha256) => {
                    !self.has_manifest(&ManifestName::Digest(listed.sha256))?
                }
                _ => false,
            };
            if !is_deleted {
                kept.push(entry);
            }
        }
        Ok(kept)
    }
}

pub fn is_kind(manifest: &ImageManifest, kind: &str) -> bool {
    let stated = manifest.artifact_type().as_ref();
    stated.unwrap_or(manifest.config().media_type()).as_ref() == kind
}

/// The digest of the manifest that an artifact refers to.
pub fn subject_of(manifest: &ImageManifest) -> Option<Sha256> {
    match manifest.subject() {
        Some(subject) => Some(checksum(subject).ok()?.sha256),
        None => annotation(manifest.annotations(), SUBJECT_ANNOTATION)?
            .parse()
            .ok(),
    }
}

/// Some registries list no type, or the config's type in place of the artifact's.
fn may_be_kind(entry: &Descriptor, kind: &str) -> bool {
    match entry.artifact_type() {
        None | Some(MediaType::EmptyJSON) => true,
        Some(listed) => listed.as_ref() == kind,
    }
}

fn has_entry(list: &[Descriptor], entry: &Descriptor) -> bool {
    list.iter().any(|listed| listed.digest() == entry.digest())
}

fn fallback_tag(subject: Sha256) -> Result<ManifestName> {
    format!("sha256-{subject}").parse().map(ManifestName::Tag)
}
