//! Signs the outputs of a bundle ahead, so that whoever builds them needs no private key.

use std::path::Path;

use super::contents::Contents;
use super::index::output_directory;
use super::open;
use super::write::Members;
use crate::build::pipeline::{self, BuildOptions, LockPolicy, Session};
use crate::extension::file_names::SIGNER_KEY;
use crate::remote::sign::{self, PrivateKey};
use crate::support::disk;
use crate::support::error::{Context, Result};
use crate::support::progress::Silent;

/// Builds from the members alone, as the far side will, and keeps nothing but the signatures.
pub fn add_signatures(
    members: &mut Members,
    bundle: &Path,
    key: &PrivateKey,
    session: Session<'_>,
) -> Result<()> {
    session.progress.note("building the outputs, to sign them");
    // Gathering the members has shown this build's warnings already.
    let session = Session {
        progress: &Silent,
        shared_cache: None,
        ..session
    };
    let scratch = tempfile::tempdir_in(session.store.scratch_directory())
        .map_err(|cause| session.store.write_failure(cause))?;
    let (plans, epoch) = open::plans(bundle, &Contents::of_members(members), &[], &[], session)?;
    let options = BuildOptions {
        output: scratch.path(),
        lock: LockPolicy::Locked,
        epoch,
        verity_signer: None,
        key: Some(key),
        strict: false,
    };
    let pools = pipeline::build(plans, &options, session)
        .context(|| "cannot build the outputs that are to be signed")?;
    for built in pools.builds {
        let directory = output_directory(&built.manifest.name) + sign::DIRECTORY;
        for file in disk::list(&built.directory.join(sign::DIRECTORY))? {
            let bytes =
                std::fs::read(&file).map_err(|cause| disk::failure("read", &file, cause))?;
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            members.add_text(format!("{directory}/{name}"), bytes);
        }
    }
    members.add_text(SIGNER_KEY.to_owned(), key.public()?.pem().into());
    Ok(())
}
