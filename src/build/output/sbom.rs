//! `sbom.spdx.json`: the inputs, and what each Go program embeds, as SPDX 2.3.

pub mod go;
pub(super) mod purl;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use url::Url;

use super::Build;
use crate::extension::artifact::ArtifactKind;
use crate::extension::file_names;
use crate::extension::manifest::{Artifact, Input, Manifest, Source, to_pretty_json};
use crate::extension::staging::Staging;
use crate::image::tree::Tree;
use crate::support::digest::Sha256;
use crate::support::error::Result;

const DOCUMENT_ID: &str = "SPDXRef-DOCUMENT";
const UNKNOWN: &str = "NOASSERTION";

pub fn write(build: Build<'_>, directory: &Staging) -> Result<Vec<Artifact>> {
    let manifest = build.manifest;
    let mut graph = Graph::default();
    let version = manifest.version.as_deref();
    let extension = Package {
        name: &manifest.name,
        version,
        purpose: "CONTAINER",
        purl: Some(purl::new("generic", &manifest.name, version, &[])),
        ..Package::default()
    };
    let root = graph.add(DOCUMENT_ID, "DESCRIBES", extension);
    for source in &manifest.sources {
        // An image's inputs are its layers.
        let parent = match purl::PinnedImage::of(&source.image) {
            Some(image) => graph.add(&root, "CONTAINS", Package::of_image(&image)),
            None => root.clone(),
        };
        for input in &source.inputs {
            graph.add(&parent, "CONTAINS", Package::of_input(source, input));
        }
    }
    if let Some(base) = purl::PinnedImage::of(&manifest.base.image) {
        graph.add(&root, "HAS_PREREQUISITE", Package::of_image(&base));
    }
    for image in build.images {
        graph.add_go_programs(&root, &image.tree);
    }
    let checksum = directory.write(
        file_names::SBOM,
        &to_pretty_json(&graph.document(manifest)?)?,
    )?;
    Ok(vec![Artifact::new(
        ArtifactKind::Sbom,
        file_names::SBOM,
        None,
        checksum,
    )])
}

#[derive(Default)]
struct Package<'a> {
    name: &'a str,
    version: Option<&'a str>,
    purpose: &'static str,
    purl: Option<String>,
    sha256: Option<Sha256>,
    download: Option<Url>,
}

impl<'a> Package<'a> {
    fn of_input(source: &'a Source, input: &'a Input) -> Self {
        let packaged = input.package.as_ref().map(|package| &*package.version);
        Self {
            name: purl::name(source, input),
            version: packaged.or(source.version.as_deref()),
            purpose: "ARCHIVE",
            purl: Some(purl::of_input(source, input)),
            sha256: Some(input.sha256),
            download: purl::download_url(input).filter(has_domain_name),
        }
    }

    fn of_image(image: &purl::PinnedImage<'a>) -> Self {
        Self {
            name: image.repository,
            purpose: "CONTAINER",
            purl: Some(image.purl()),
            sha256: Some(image.digest),
            ..Self::default()
        }
    }

    fn of_module(path: &'a str, version: Option<&'a str>) -> Self {
        Self {
            name: path,
            version,
            purpose: "LIBRARY",
            purl: Some(purl::new("golang", path, version, &[])),
            ..Self::default()
        }
    }

    fn into_fields(self) -> BTreeMap<&'static str, Value> {
        let reference = |purl| {
            json!([{
                "referenceCategory": "PACKAGE-MANAGER",
                "referenceType": "purl",
                "referenceLocator": purl,
            }])
        };
        let checksum = |digest| json!([{"algorithm": "SHA256", "checksumValue": digest}]);
        let download = self.download.as_ref().map_or(UNKNOWN, Url::as_str);
        [
            ("name", Some(self.name.into())),
            ("versionInfo", self.version.map(Value::from)),
            ("primaryPackagePurpose", Some(self.purpose.into())),
            ("downloadLocation", Some(download.into())),
            ("filesAnalyzed", Some(false.into())),
            ("checksums", self.sha256.map(checksum)),
            ("externalRefs", self.purl.map(reference)),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
    }
}

/// SPDX's validator takes no other host, such as an IP address or `localhost`. The purl has the address anyway.
fn has_domain_name(url: &Url) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    let is_top_level = |label: &str| label.len() > 1 && label.chars().all(char::is_alphabetic);
    let labels = url.domain().and_then(|domain| domain.rsplit_once('.'));
    labels.is_some_and(|(rest, last)| is_top_level(last) && rest.split(['.', '-']).all(is_word))
}

#[derive(Default)]
struct Graph {
    packages: Vec<BTreeMap<&'static str, Value>>,
    ids: BTreeSet<String>,
    relationships: BTreeSet<(String, &'static str, String)>,
}

impl Graph {
    /// Returns the package's ID, which follows from its fields: equal packages are listed once.
    fn add(&mut self, parent: &str, relationship: &'static str, package: Package<'_>) -> String {
        let name = package.name.trim_start_matches('/');
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let mut fields = package.into_fields();
        let digest = Sha256::of(json!(fields).to_string());
        let id = format!("SPDXRef-{name}-{}", hex::encode(&digest.0[..8]));
        if self.ids.insert(id.clone()) {
            fields.insert("SPDXID", id.clone().into());
            self.packages.push(fields);
        }
        self.relationships
            .insert((parent.to_owned(), relationship, id.clone()));
        id
    }

    fn add_go_programs(&mut self, root: &str, tree: &Tree) {
        for (path, node) in tree.iter() {
            let elf = node.content().filter(|file| file.magic() == *b"\x7fELF");
            let Some((file, info)) = elf.and_then(|file| Some((file, go::read(file.reader())?)))
            else {
                continue;
            };
            let program = Package {
                name: path.as_str(),
                purpose: "APPLICATION",
                sha256: Some(file.sha256()),
                ..Package::default()
            };
            let program = self.add(root, "CONTAINS", program);
            let toolchain = Package::of_module("stdlib", Some(&info.toolchain));
            let modules = info
                .modules
                .iter()
                .map(|module| Package::of_module(&module.path, module.version.as_deref()));
            for package in modules.chain([toolchain]) {
                self.add(&program, "CONTAINS", package);
            }
        }
    }

    fn document(self, manifest: &Manifest) -> Result<Value> {
        let relationship = |(from, kind, to): &(String, &str, String)| {
            json!({
                "spdxElementId": from,
                "relationshipType": kind,
                "relatedSpdxElement": to,
            })
        };
        let mut document = json!({
            "spdxVersion": "SPDX-2.3",
            "dataLicense": "CC0-1.0",
            "SPDXID": DOCUMENT_ID,
            "name": manifest.name,
            "creationInfo": {
                "created": super::created(manifest)?,
                "creators": [format!("Tool: nodegraft-{}", manifest.nodegraft)],
            },
            "packages": self.packages,
            "relationships": self.relationships.iter().map(relationship).collect::<Vec<_>>(),
        });
        let (name, digest) = (&manifest.name, Sha256::of(document.to_string()));
        document["documentNamespace"] = format!("https://spdx.org/spdxdocs/{name}-{digest}").into();
        Ok(document)
    }
}
