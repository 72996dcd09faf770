//! `provenance.json`: what the artifacts were built from, as SLSA v1 has it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Build;
use super::sbom::purl;
use crate::extension::artifact::ArtifactKind;
use crate::extension::file_names;
use crate::extension::manifest::{Artifact, Manifest, to_pretty_json};
use crate::extension::staging::Staging;
use crate::remote::sign::STATEMENT_TYPE;
use crate::support::error::Result;

const PREDICATE_TYPE: &str = "https://slsa.dev/provenance/v1";
const BUILD_TYPE: &str = "urn:nodegraft:build:v1";
const BUILDER: &str = "urn:nodegraft:builder";

pub fn write(build: Build<'_>, directory: &Staging) -> Result<Vec<Artifact>> {
    let checksum = directory.write(file_names::PROVENANCE, &to_pretty_json(&statement(build))?)?;
    Ok(vec![Artifact::new(
        ArtifactKind::Provenance,
        file_names::PROVENANCE,
        None,
        checksum,
    )])
}

/// The statement has no time, machine or run, so that every build of the same inputs gives the same one.
fn statement(build: Build<'_>) -> Value {
    let (manifest, lineage) = (build.manifest, build.lineage);
    let subject =
        |artifact: &Artifact| json!({"name": artifact.path, "digest": {"sha256": artifact.sha256}});
    json!({
        "_type": STATEMENT_TYPE,
        "subject": manifest.artifacts.iter().map(subject).collect::<Vec<_>>(),
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": {
                    "recipe": {"digest": {"sha256": build.recipe.digest}},
                    "pins": {"digest": {"sha256": lineage.pins}},
                    "revision": lineage.stamp.revision,
                    "setVersion": lineage.stamp.version,
                    "name": manifest.name,
                    "version": manifest.version,
                    "architectures": manifest.architectures,
                    "sourceDateEpoch": manifest.epoch,
                    "base": manifest.base,
                    "handlers": manifest.handlers,
                    "labels": manifest.labels,
                    "taints": manifest.taints,
                    "roles": manifest.roles,
                },
                "resolvedDependencies": dependencies(manifest),
            },
            "runDetails": {
                "builder": {"id": BUILDER, "version": {"nodegraft": manifest.nodegraft}},
            },
        },
    })
}

fn dependencies(manifest: &Manifest) -> Vec<Value> {
    let image = |pinned| purl::PinnedImage::of(pinned).map(|image| (image.purl(), image.digest));
    let mut all = BTreeSet::from_iter(image(&manifest.base.image).map(|base| ("base.image", base)));
    for source in &manifest.sources {
        let inputs = source
            .inputs
            .iter()
            .map(|input| match purl::download_url(input) {
                Some(url) if input.package.is_none() => (url.into(), input.sha256),
                _ => (purl::of_input(source, input, &manifest.base), input.sha256),
            });
        all.extend(
            inputs
                .chain(image(&source.image))
                .map(|input| (&*source.name, input)),
        );
    }
    let describe =
        |(name, (uri, sha256))| json!({"name": name, "uri": uri, "digest": {"sha256": sha256}});
    all.into_iter().map(describe).collect()
}
