//! Signatures as a registry holds them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::base64_bytes::Base64;
use super::key::PublicKey;
use super::signature::{BUNDLE_TYPE, Message, Signature};
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, optional};
use crate::support::{disk, text};

const CLAIM_LAYER: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const ENVELOPE_LAYER: &str = "application/vnd.dsse.envelope.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const SIZE_LIMIT: u64 = 64 << 20;

/// The directory of an output that holds its signatures.
pub const DIRECTORY: &str = "signatures";

/// Who has signed something, compared with a given key. Of several signatures, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signer {
    Nobody,
    AnotherKey,
    /// The key signed other content.
    KeyForOtherContent,
    Key,
}

/// One signature or attestation that is attached to an index or an image manifest.
#[derive(Clone, Debug)]
pub struct Attachment {
    pub subject: Sha256,
    pub place: Place,
    pub media_type: String,
    pub blob: Vec<u8>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// The one layer of a referrer, whose manifest has the annotations.
    Referrer,
    /// An annotated layer of the image at the tag `sha256-HEX.SUFFIX`.
    Tag(&'static str),
}

/// Reads an output's signatures, and puts them in the forms that cosign 2 and cosign 3 look for.
pub fn attachments(directory: &Path) -> Result<Vec<Attachment>> {
    let mut signatures = Vec::new();
    for path in optional(disk::list(&directory.join(DIRECTORY)))?.unwrap_or_default() {
        if path.extension().is_some_and(|ending| ending == "json") {
            let cannot_read = || format!("cannot read {}", path.display());
            let bytes = text::read_limited(disk::open(&path)?, SIZE_LIMIT).context(cannot_read)?;
            signatures.push((Signature::parse(&bytes).context(cannot_read)?, bytes));
        }
    }
    let messages = signatures.iter().map(|(signature, _)| &signature.message);
    let images: BTreeSet<_> = messages
        .filter(|message| message.approves())
        .flat_map(Message::subjects)
        .collect();
    let mut all = Vec::new();
    for (signature, bytes) in &signatures {
        for subject in signature.message.subjects() {
            if images.contains(&subject) {
                all.extend(forms(signature, bytes, subject));
            }
        }
    }
    Ok(all)
}

fn forms(signature: &Signature, bundle: &[u8], subject: Sha256) -> Vec<Attachment> {
    let attachment = |place, media_type: &str, blob: &[u8], notes: &[(&str, &str)]| Attachment {
        subject,
        place,
        media_type: media_type.to_owned(),
        blob: blob.to_vec(),
        annotations: notes
            .iter()
            .map(|&(key, value)| (key.to_owned(), value.to_owned()))
            .collect(),
    };
    match &signature.message {
        Message::File(_) => Vec::new(),
        Message::Claim(claim) => {
            let value = BASE64_STANDARD.encode(&signature.value.0);
            let notes = [(SIGNATURE_ANNOTATION, &*value)];
            vec![attachment(Place::Tag("sig"), CLAIM_LAYER, claim, &notes)]
        }
        Message::Statement(statement) => {
            let predicate = signature.message.predicate_type().unwrap_or_default();
            let notes = [
                ("dev.sigstore.bundle.content", "dsse-envelope"),
                ("dev.sigstore.bundle.predicateType", &predicate),
            ];
            let mut forms = vec![attachment(Place::Referrer, BUNDLE_TYPE, bundle, &notes)];
            if !signature.message.approves() {
                let envelope = signature.envelope(statement).to_string();
                let notes = [(SIGNATURE_ANNOTATION, ""), ("predicateType", &predicate)];
                let place = Place::Tag("att");
                forms.push(attachment(
                    place,
                    ENVELOPE_LAYER,
                    envelope.as_bytes(),
                    &notes,
                ));
            }
            forms
        }
    }
}

/// Says who signed the image with this digest. One good signature is enough, and signatures that
/// cannot be read are ignored.
pub fn signer_of(digest: Sha256, attachments: &[Attachment], key: &PublicKey) -> Signer {
    let signer = |signature: Signature| {
        if !signature.is_by(key) {
            Signer::AnotherKey
        } else if signature.message.subjects().contains(&digest) {
            Signer::Key
        } else {
            Signer::KeyForOtherContent
        }
    };
    let signatures = attachments.iter().filter_map(Attachment::signature);
    let approvals = signatures.filter(|signature| signature.message.approves());
    approvals.map(signer).max().unwrap_or(Signer::Nobody)
}

impl Attachment {
    fn signature(&self) -> Option<Signature> {
        if self.place == Place::Referrer {
            return Signature::parse(&self.blob).ok();
        }
        let value = BASE64_STANDARD.decode(self.annotations.get(SIGNATURE_ANNOTATION)?);
        Some(Signature {
            message: Message::Claim(self.blob.clone()),
            value: Base64(value.ok()?),
        })
    }
}
