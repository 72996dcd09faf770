//! `sbom.spdx.json`: the inputs, and what each Go program embeds, as SPDX 2.3.

pub mod go;
mod licence;
pub(super) mod purl;
mod upstream;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use url::Url;

use self::licence::OtherLicences;
use self::upstream::Upstream;
use super::Build;
use crate::extension::artifact::ArtifactKind;
use crate::extension::file_names;
use crate::extension::manifest::{Artifact, Base, Input, Manifest, Source, to_pretty_json};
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
            graph.add_input(&parent, source, input, &manifest.base);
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
    cpe: Option<String>,
    supplier: Option<String>,
    /// An SPDX expression.
    licence: Option<String>,
    sha256: Option<Sha256>,
    download: Option<Url>,
}

impl<'a> Package<'a> {
    fn of_input(source: &'a Source, input: &'a Input, base: &Base) -> Self {
        let packaged = input.package.as_ref().map(|package| &*package.version);
        Self {
            name: purl::name(source, input),
            version: packaged.or(source.version.as_deref()),
            purpose: "ARCHIVE",
            purl: Some(purl::of_input(source, input, base)),
            sha256: Some(input.sha256),
            download: purl::download_url(input).filter(has_domain_name),
            ..Self::default()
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
        let reference = |category, kind, locator| json!({"referenceCategory": category, "referenceType": kind, "referenceLocator": locator});
        let purl = self
            .purl
            .map(|purl| reference("PACKAGE-MANAGER", "purl", purl));
        let cpe = self.cpe.map(|cpe| reference("SECURITY", "cpe23Type", cpe));
        let references = Vec::from_iter(purl.into_iter().chain(cpe));
        let supplier = self.supplier.map(|name| format!("Organization: {name}"));
        let checksum = |digest| json!([{"algorithm": "SHA256", "checksumValue": digest}]);
        let download = self.download.as_ref().map_or(UNKNOWN, Url::as_str);
        [
            ("name", Some(self.name.into())),
            ("versionInfo", self.version.map(Value::from)),
            ("primaryPackagePurpose", Some(self.purpose.into())),
            ("downloadLocation", Some(download.into())),
            ("filesAnalyzed", Some(false.into())),
            ("checksums", self.sha256.map(checksum)),
            ("supplier", supplier.map(Value::from)),
            ("licenseDeclared", self.licence.map(Value::from)),
            (
                "externalRefs",
                (!references.is_empty()).then(|| references.into()),
            ),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
    }
}

/// A deb's `NAME <ADDRESS>` is SPDX's `NAME (ADDRESS)`.
fn as_supplier(maintainer: &str) -> Option<String> {
    let first = maintainer.split('>').next()?;
    let (name, address) = first.split_once('<').unwrap_or((first, ""));
    let name = name.replace(['(', ')', '"'], "");
    let name = Vec::from_iter(name.split_whitespace()).join(" ");
    match (name.is_empty(), address.trim()) {
        (true, _) => None,
        (false, "") => Some(name),
        (false, address) => Some(format!("{name} ({address})")),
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
    other_licences: OtherLicences,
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

    fn add_input(&mut self, parent: &str, source: &Source, input: &Input, base: &Base) {
        let mut package = Package::of_input(source, input, base);
        if let Some(deb) = &input.declared {
            package.supplier = deb.maintainer.as_deref().and_then(as_supplier);
            package.licence = self.other_licences.expression(&deb.licences);
        }
        let Some(upstream) = Upstream::of(input) else {
            self.add(parent, "CONTAINS", package);
            return;
        };
        let described = |package| Package {
            cpe: upstream.cpe(source),
            supplier: Some(upstream.supplier.to_owned()),
            licence: Some(upstream.licence.to_owned()),
            ..package
        };
        // grype looks a download up by its CPE, and a Go module only by its path, so both are listed.
        let download = self.add(parent, "CONTAINS", described(package));
        if let Some(path) = upstream.module {
            let module = Package::of_module(path, source.version.as_deref());
            self.add(&download, "CONTAINS", described(module));
        }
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
            let toolchain = Package {
                cpe: Some(upstream::cpe("golang:go", &info.toolchain)),
                ..Package::of_module("stdlib", Some(&info.toolchain))
            };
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
        let mut others = Vec::new();
        for (id, name) in &self.other_licences.0 {
            let text = format!("The licence that a package's copyright file calls \"{name}\".");
            others.push(json!({"licenseId": id, "name": name, "extractedText": text}));
        }
        if !others.is_empty() {
            document["hasExtractedLicensingInfos"] = others.into();
        }
        let (name, digest) = (&manifest.name, Sha256::of(document.to_string()));
        document["documentNamespace"] = format!("https://spdx.org/spdxdocs/{name}-{digest}").into();
        Ok(document)
    }
}
