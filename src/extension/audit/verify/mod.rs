//! Whether an output is whole, and who signed it.

mod directory;
mod graph;
mod signatures;
mod trees;

use std::path::Path;

use directory::DirectoryAudit;
use graph::OciGraph;
use serde::Serialize;

use super::files::Listing;
use super::subject::{Sysext, not_an_output};
use crate::extension::manifest::{self, Manifest};
use crate::extension::sums::{SUMS_FILE, parse_sums};
use crate::remote::sign::{self, Attachment, PublicKey, Signer};
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Error, Result, error, optional};
use crate::support::{disk, text};

const SUMS_LIMIT: u64 = 16 << 20;

/// Where in a registry an output came from.
pub struct Fetched {
    pub reference: String,
    /// What the reference resolved to.
    pub digest: Sha256,
    /// Whether `digest` is that of a list of all the files, against which each was verified, and not an image's.
    pub is_listing: bool,
    pub signatures: Vec<Attachment>,
}

impl Fetched {
    /// Anyone who can push can attach files to an image, so an index covers only those that it binds.
    fn covers(&self, graph: &OciGraph) -> bool {
        self.is_listing || graph.index == Some(self.digest)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Verifies as `Digests` does, for an output that was fetched without some of its images.
    Part,
    /// Verifies every digest and signature, which shows that nothing has changed since the build.
    Digests,
    /// Also unpacks the images, which shows that the build's outputs agree.
    Contents,
}

/// What a verification has found to be sound.
#[derive(Debug, Serialize)]
pub struct Verified {
    /// How many files were verified against a digest. An image outside its output directory may have none.
    pub files: usize,
    /// The digest of the OCI image's index.
    pub digest: Option<Sha256>,
    #[serde(flatten)]
    pub trust: Trust,
    #[serde(skip)]
    pub manifest: Option<Manifest>,
}

/// A key is given by its fingerprint.
#[derive(Debug, Serialize)]
#[serde(tag = "signature", content = "key", rename_all = "kebab-case")]
pub enum Trust {
    /// The caller's key signed it.
    Verified(Sha256),
    /// It has signatures, but the caller gave no key to verify them with.
    Unchecked(Option<Sha256>),
    None,
}

/// Checks every digest of an output directory. With a key, refuses what that key did not sign.
pub fn check_directory(
    path: &Path,
    fetched: Option<&Fetched>,
    key: Option<&PublicKey>,
) -> Result<Verified> {
    verify_directory(path, fetched, key, Depth::Digests)
}

pub(super) fn verify_directory(
    path: &Path,
    fetched: Option<&Fetched>,
    key: Option<&PublicKey>,
    depth: Depth,
) -> Result<Verified> {
    let shown = fetched.map_or_else(
        || path.display().to_string(),
        |fetched| fetched.reference.clone(),
    );
    if ![SUMS_FILE, manifest::FILE_NAME]
        .iter()
        .any(|name| path.join(name).exists())
    {
        return Err(not_an_output(path));
    }
    let mut directory = DirectoryAudit::scan(path)?;
    if depth == Depth::Part {
        directory.excuse_absent_images();
    }
    let manifest = directory.check_digests();
    let graph = manifest.as_ref().map(|manifest| {
        let (graph, is_whole) = OciGraph::walk(&mut directory, manifest);
        if is_whole {
            directory.check_nothing_else(manifest, &graph.files);
        }
        // An image that the key has not signed is never unpacked.
        if depth == Depth::Contents
            && key.is_none_or(|key| signer(&directory, &graph, fetched, key) == Signer::Key)
        {
            trees::check(&mut directory, manifest, &graph);
        }
        graph.check_binding(&mut directory, manifest);
        graph
    });
    let graph = graph.unwrap_or_default();
    if directory.is_sound() && fetched.is_some_and(|fetched| !fetched.covers(&graph)) {
        let what = format!("does not lead to the image that {shown} names");
        directory.fault("oci/index.json", what);
    }
    let claimed = signatures::check(&mut directory, manifest.as_ref());
    if !directory.is_sound() {
        return Err(changed(&shown, directory.faults()));
    }
    let claimed = claimed.map(|key| key.fingerprint());
    let has_signatures = directory
        .files
        .keys()
        .any(|name| directory::is_signature(name))
        || fetched.is_some_and(|fetched| !fetched.signatures.is_empty());
    let trust = match key {
        Some(key) => require_signed(
            &shown,
            signer(&directory, &graph, fetched, key),
            key,
            claimed,
        )?,
        None if has_signatures => Trust::Unchecked(claimed),
        None => Trust::None,
    };
    Ok(Verified {
        files: directory.files.len(),
        digest: graph.index,
        trust,
        manifest,
    })
}

fn signer(
    directory: &DirectoryAudit,
    graph: &OciGraph,
    fetched: Option<&Fetched>,
    key: &PublicKey,
) -> Signer {
    let in_registry = fetched
        .filter(|fetched| fetched.covers(graph))
        .map(|fetched| sign::signer_of(fetched.digest, &fetched.signatures, key));
    signatures::signer(directory, key).max(in_registry.unwrap_or(Signer::Nobody))
}

fn changed(shown: &str, faults: Vec<Error>) -> Error {
    let count = match faults.len() {
        1 => "1 fault".to_owned(),
        count => format!("{count} faults"),
    };
    error!("{shown} has changed since it was built: {count}")
        .with_findings(faults)
        .hint("do not use it; copy, pull or build it again")
}

fn unsigned(shown: &str) -> Error {
    error!("{shown} is not signed")
}

/// `claimed` is the key that the subject says it is signed with.
pub fn require_signed(
    shown: &str,
    signer: Signer,
    key: &PublicKey,
    claimed: Option<Sha256>,
) -> Result<Trust> {
    let given = key.fingerprint();
    match signer {
        Signer::Key => Ok(Trust::Verified(given)),
        Signer::Nobody => Err(unsigned(shown)
            .hint("build it with `--key`, or sign it in its registry with `cosign sign`")),
        Signer::AnotherKey => {
            let other = claimed.map(|key| format!(", sha256:{key}"));
            Err(error!(
                "{shown} is signed by another key{}",
                other.unwrap_or_default()
            )
            .hint(format!(
                "the key that you gave is sha256:{given}; check that it is the builder's"
            )))
        }
        Signer::KeyForOtherContent => Err(error!(
            "{shown} has changed since it was signed: the key's signature is of another image"
        )
        .hint("do not use it")),
    }
}

/// Verifies an image outside its output directory. A `SHA256SUMS` beside it may list it.
pub(super) fn verify_lone_image(path: &Path, key: Option<&PublicKey>) -> Result<Verified> {
    let shown = path.display().to_string();
    if key.is_some() {
        return Err(unsigned(&shown).hint(
            "its signatures are in the output directory: name that, or the image where it lies in it",
        ));
    }
    let sums = optional(disk::open(&disk::parent(path).join(SUMS_FILE)))?;
    let sums = sums
        .map(|file| text::read_limited(file, SUMS_LIMIT))
        .transpose()?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let listed = parse_sums(&sums.unwrap_or_default()).remove(&*name);
    if let Some(listed) = listed
        && listed != Checksum::of_file(path)?.sha256
    {
        let fault = error!("{name} does not match its digest in {SUMS_FILE}");
        return Err(changed(&shown, vec![fault]));
    }
    let Sysext { manifest, .. } = Sysext::open(path)?;
    trees::read_sysext(path, &mut Listing::default(), &|_| false)?;
    Ok(Verified {
        files: listed.iter().count(),
        digest: None,
        trust: Trust::None,
        manifest,
    })
}
