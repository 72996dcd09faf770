//! A manifest as named values.

use serde_json::{Value, json};

use super::change::{Change, ChangeKind, Facts};
use crate::extension::artifact::ArtifactKind;
use crate::extension::audit::subject::Subject;
use crate::extension::host::Setting;
use crate::extension::manifest::{Handler, Manifest};
use crate::image::format::Raw;
use crate::support::arch::Arch;
use crate::support::error::Result;

/// Adds each value below `value` under its dotted name. What is unset or empty is left out.
fn flatten(facts: &mut Facts, name: &str, value: Value) {
    match value {
        Value::Null => {}
        Value::Array(items) if items.is_empty() => {}
        Value::Object(fields) => {
            for (key, value) in fields {
                flatten(
                    facts,
                    format!("{name}.{key}").trim_start_matches('.'),
                    value,
                );
            }
        }
        value => {
            facts.insert(name.to_owned(), value);
        }
    }
}

/// Returns the fields of an object, except those that have a section of their own.
fn without(mut object: Value, keys: &[&str]) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
    object
}

pub fn extension(subject: &Subject) -> Facts {
    let fields = match subject {
        Subject::Sysext(sysext) if sysext.manifest.is_none() => {
            let version = sysext.release.get("SYSEXT_VERSION_ID");
            json!({"name": sysext.name, "version": version, "base": {"matches": sysext.release.0}})
        }
        _ => without(
            json!(subject.manifest()),
            &["sources", "handlers", "host", "labels", "artifacts"],
        ),
    };
    let mut facts = Facts::new();
    flatten(&mut facts, "", fields);
    // `architectures` says the same, and only a single image has this.
    facts.remove("base.matches.ARCHITECTURE");
    facts
}

pub fn outputs(manifest: &Manifest) -> Facts {
    let kinds = [ArtifactKind::Sysext, ArtifactKind::OciLayout].into_iter();
    let kinds = kinds
        .filter(|kind| manifest.has_artifact(kind.clone()))
        .map(String::from);
    [("outputs".to_owned(), kinds.collect())].into()
}

/// Describes how one architecture's sysext is made, if there is one.
pub fn sysext(subject: &Subject, arch: Option<Arch>) -> Result<Option<Facts>> {
    let describe = |raw: &Raw| {
        let verity = match raw.verity().map(|verity| &verity.signature) {
            None => "none".to_owned(),
            Some(None) => "unsigned".to_owned(),
            Some(Some(signature)) => signature.certificate.map_or_else(
                || "signed".to_owned(),
                |signer| format!("signed by {signer:?}"),
            ),
        };
        let fields =
            json!({"format": raw.format(), "compression": raw.compression(), "verity": verity});
        let mut facts = Facts::new();
        flatten(&mut facts, "sysext", fields);
        facts
    };
    match subject {
        Subject::Sysext(sysext) => Ok(Some(describe(&sysext.raw))),
        Subject::Directory(directory) => arch
            .and_then(|arch| directory.manifest.sysext(arch))
            .map(|sysext| Ok(describe(&Raw::open(&directory.file(&sysext.path)?)?)))
            .transpose(),
    }
}

/// Describes each source, and each of its inputs for these architectures.
pub fn sources(subject: &Subject, architectures: &[Option<Arch>]) -> Facts {
    let mut facts = Facts::new();
    for source in subject
        .manifest()
        .iter()
        .flat_map(|manifest| &manifest.sources)
    {
        let version = source.version.as_deref().unwrap_or_default();
        let kind = format!("{} {version}", source.kind);
        facts.insert(source.name.to_string(), kind.trim_end().into());
        for input in &source.inputs {
            if !architectures.contains(&Some(input.arch)) && !architectures.contains(&None) {
                continue;
            }
            let siblings = source
                .inputs
                .iter()
                .filter(|other| other.arch == input.arch);
            let (part, origin) = match &input.package {
                Some(package) => (&*package.name, &package.version),
                None if siblings.count() == 1 => ("input", &input.address),
                None => (
                    input.address.rsplit('/').next().unwrap_or_default(),
                    &input.address,
                ),
            };
            facts.insert(
                format!("{}: {part} for {}", source.name, input.arch),
                format!("{origin} sha256:{}", input.sha256).into(),
            );
        }
    }
    facts
}

fn all_handlers(subject: &Subject) -> impl Iterator<Item = &Handler> {
    subject
        .manifest()
        .into_iter()
        .flat_map(|manifest| &manifest.handlers)
}

pub fn handlers(subject: &Subject) -> Facts {
    let mut facts = Facts::new();
    for handler in all_handlers(subject) {
        facts.insert(handler.name.to_string(), json!(handler.runtime_type));
        let fields = without(json!(handler), &["name", "runtime_type", "flags", "labels"]);
        flatten(&mut facts, &handler.name, fields);
    }
    facts
}

/// A handler that comes or goes is one change, not one for each of its fields.
pub fn without_parts(mut changes: Vec<Change>) -> Vec<Change> {
    let whole = changes
        .iter()
        .filter(|change| change.change != ChangeKind::Changed);
    let prefixes: Vec<_> = whole.map(|change| format!("{}.", change.name)).collect();
    let is_handler = |prefix: &&String| prefix.matches('.').count() == 1;
    let handlers: Vec<_> = prefixes.iter().filter(is_handler).collect();
    changes.retain(|change| {
        !handlers
            .iter()
            .any(|prefix| change.name.starts_with(*prefix))
    });
    changes
}

pub fn host(subject: &Subject) -> Facts {
    let manifest = subject.manifest().into_iter();
    let settings = manifest.flat_map(|manifest| manifest.host.settings());
    settings
        .map(|Setting { kind, name, detail }| (format!("{kind} {name}"), detail.into()))
        .collect()
}

pub fn flags(subject: &Subject) -> Facts {
    let mut facts = Facts::new();
    for handler in all_handlers(subject) {
        flatten(&mut facts, &handler.name, json!(handler.flags));
    }
    facts
}

pub fn labels(subject: &Subject) -> Facts {
    let mut facts = Facts::new();
    flatten(
        &mut facts,
        "",
        json!(subject.manifest().map(|manifest| &manifest.labels)),
    );
    facts
}
