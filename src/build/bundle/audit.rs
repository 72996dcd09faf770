//! Verifies and describes a bundle, without building it and without a cache.

use std::io::Read;
use std::path::Path;

use serde::Serialize;

use super::contents::Contents;
use super::index::{Bundled, output_directory};
use super::open::read_recipe;
use super::write::{BINARY, is_as_written};
use crate::extension::audit::{Trust, require_signed};
use crate::image::archive;
use crate::remote::sign::{PublicKey, Signer};
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Sha256};
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::names::{ExtensionName, SourceName, Version};
use crate::support::progress::Progress;

/// A bundle whose members all match its sums.
#[derive(Serialize)]
pub struct Summary {
    pub schema: u32,
    /// The version of nodegraft that wrote it.
    pub nodegraft: String,
    pub epoch: u32,
    pub members: usize,
    pub recipes: Vec<RecipeSummary>,
    pub binary: Option<BinarySummary>,
    #[serde(flatten)]
    pub trust: Trust,
}

#[derive(Serialize)]
pub struct RecipeSummary {
    pub name: ExtensionName,
    pub version: Option<Version>,
    pub architectures: Vec<Arch>,
    /// Whether the bundle has the signatures of this recipe's output.
    pub signed_output: bool,
    pub sources: Vec<SourceSummary>,
}

#[derive(Serialize)]
pub struct SourceSummary {
    pub name: SourceName,
    pub kind: &'static str,
    pub version: Option<String>,
    pub image: Option<String>,
}

#[derive(Serialize)]
pub struct BinarySummary {
    pub arch: Arch,
    pub size: u64,
    pub sha256: Sha256,
}

/// Whether the file starts as a bundle does, which may be compressed, or damaged further on.
pub fn starts_like_bundle(path: &Path) -> bool {
    const FIRST_NAME: &[u8; 11] = b"SHA256SUMS\0";
    let read_start = || {
        let mut start = [0; FIRST_NAME.len()];
        let mut tar = archive::decompress(std::fs::File::open(path).ok()?).ok()?;
        tar.read_exact(&mut start).ok()?;
        Some(start)
    };
    path.is_file() && read_start() == Some(*FIRST_NAME)
}

/// Reads all of the bundle. With a key, refuses what that key did not sign.
pub fn audit(path: &Path, key: Option<&PublicKey>, progress: &dyn Progress) -> Result<Summary> {
    let contents = Contents::of_file(path, None, progress)?;
    let trust = trust(&path.display().to_string(), &contents, key)?;
    let summarize = || -> Result<_> {
        if key.is_some() && !is_as_written(archive::decompress(disk::open(path)?)?)? {
            return Err(error!("its tar headers have changed since it was signed")
                .hint("copy the bundle again, and do not unpack and repack it"));
        }
        let index = contents.index()?;
        let recipes = index.recipes.iter();
        let recipes = recipes.map(|bundled| summarize_recipe(path, bundled, &contents));
        let binary = index.binary.zip(contents.found.get(BINARY));
        Ok(Summary {
            recipes: recipes.collect::<Result<_>>()?,
            schema: index.schema,
            nodegraft: index.nodegraft,
            epoch: index.epoch,
            members: contents.found.len(),
            binary: binary.map(|(arch, &Checksum { size, sha256 })| BinarySummary {
                arch,
                size,
                sha256,
            }),
            trust,
        })
    };
    summarize().context(|| format!("cannot use the bundle {}", path.display()))
}

/// Reading has shown that the signature, if there is one, is of these sums.
fn trust(shown: &str, contents: &Contents, key: Option<&PublicKey>) -> Result<Trust> {
    let named = contents.named_signer()?.map(|named| named.fingerprint());
    match (contents.signature()?, key) {
        (None, None) => Ok(Trust::None),
        (None, Some(_)) => Err(error!("{shown} is not signed").hint("make it with `bundle --key`")),
        (Some(_), None) => Ok(Trust::Unchecked(named)),
        (Some(signature), Some(key)) if signature.is_by(key) => {
            require_signed(shown, Signer::Key, key, named)
        }
        (Some(_), Some(key)) => require_signed(shown, Signer::AnotherKey, key, named),
    }
}

fn summarize_recipe(path: &Path, bundled: &Bundled, contents: &Contents) -> Result<RecipeSummary> {
    let (recipe, resolution) = read_recipe(path, bundled, contents)?;
    let mut sources = Vec::new();
    for source in &recipe.sources {
        let mut architectures = recipe.arch.iter();
        let Some(pinned) = architectures.find_map(|&arch| resolution.pinned(source, arch)) else {
            continue;
        };
        let locked_version = pinned.pin.and_then(|pin| pin.version.clone());
        sources.push(SourceSummary {
            name: source.name.clone(),
            kind: pinned.definition.kind.key(),
            version: locked_version.or_else(|| pinned.definition.version.clone()),
            image: pinned.pin.and_then(|pin| pin.image.clone()),
        });
    }
    let signatures = contents.texts_below(&output_directory(&bundled.name));
    Ok(RecipeSummary {
        name: bundled.name.clone(),
        version: bundled.stamp.version.clone().or(recipe.version),
        architectures: bundled.architectures.clone(),
        signed_output: !signatures.is_empty(),
        sources,
    })
}
