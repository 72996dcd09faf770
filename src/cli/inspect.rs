//! `nodegraft inspect`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;

use serde_json::json;

use crate::build::bundle;
use crate::extension::artifact::ArtifactKind;
use crate::extension::audit::{
    self, FileKind, Identity, Inspection, ListedFile, RawFileFacts, Trust,
};
use crate::extension::manifest::{Handler, Manifest, Requires, Source};
use crate::recipe::{CgroupDriver, Kubernetes, Role};
use crate::support::error::{Result, error};
use crate::support::text;

/// Show what an output directory or a system extension holds and needs; -v adds digests
#[derive(clap::Args)]
pub struct Args {
    /// An output directory, a .raw file, a bundle or a registry reference
    #[arg(value_name = "X")]
    subject: PathBuf,

    /// Also list every file in the image
    #[arg(long)]
    files: bool,
}

pub fn run(args: Args, cli: &super::Context) -> Result<()> {
    if bundle::starts_like_bundle(&args.subject) {
        if args.files {
            return Err(
                error!("a bundle holds no image whose files could be listed")
                    .hint("build it with `build --bundle`, or list its members with `tar -tf`"),
            );
        }
        let summary = bundle::audit(&args.subject, None, cli.progress())?;
        return cli.result(&summary, || describe_bundle(&summary, cli.is_verbose()));
    }
    let subject = super::subject::open(&args.subject, args.files, cli)?;
    let inspection = audit::inspect(&subject, args.files)?;
    cli.result(&inspection, || describe(&inspection, cli.is_verbose()))
}

/// A line of a table. Rows may differ in length.
type Row = Vec<String>;

macro_rules! row {
    ($($cell:expr),*) => { vec![$($cell.to_string()),*] };
}

fn describe(inspection: &Inspection<'_>, with_digests: bool) -> String {
    let mut page = table("", &summary(inspection, with_digests));
    let mut section = |title: &str, rows: Vec<Row>| {
        if !rows.is_empty() {
            page += &format!("\n{title}\n{}", table("  ", &rows));
        }
    };
    if let Identity::Manifest(manifest) = inspection.identity {
        let sources = manifest.sources.iter();
        let sources = sources.flat_map(|source| source_rows(source, with_digests));
        let handlers = manifest.handlers.iter().map(handler_row);
        let taints = manifest.taints.iter().map(|taint| row![taint]);
        section("sources", sources.collect());
        section("handlers", handlers.collect());
        let host = manifest.host.settings().into_iter();
        let host = host.map(|setting| row![setting.kind, setting.name, setting.detail]);
        section("host", host.collect());
        section("needs", need_rows(manifest));
        section("labels", assignment_rows(&manifest.labels));
        section("taints", taints.collect());
        section("artifacts", artifact_rows(manifest, with_digests));
    }
    if let Some(sysext) = &inspection.sysext {
        section(
            "extension-release",
            assignment_rows(sysext.extension_release),
        );
    }
    let files = inspection.files.as_deref().unwrap_or_default();
    for files in files.chunk_by(|one, other| one.arch == other.arch) {
        let title = match files.first().and_then(|file| file.arch) {
            Some(arch) => format!("files for {arch}"),
            None => "files".to_owned(),
        };
        let rows = files.iter().map(|file| file_row(file, with_digests));
        section(&title, rows.collect());
    }
    page
}

fn describe_bundle(summary: &bundle::Summary, with_digests: bool) -> String {
    let mut rows = vec![row![
        "bundled by",
        format!("nodegraft {}", summary.nodegraft)
    ]];
    rows.push(match summary.trust {
        Trust::None => row!["signed", "no"],
        Trust::Unchecked(None) => row!["signed", "yes; `verify --key` checks by whom"],
        Trust::Unchecked(Some(key)) | Trust::Verified(key) => {
            row![
                "signed",
                format!("by sha256:{key}; `verify --key` checks that")
            ]
        }
    });
    if let Some(binary) = &summary.binary {
        let mut row = row![
            "binary",
            format!("for {}, {}", binary.arch, text::size(binary.size))
        ];
        row.extend(with_digests.then(|| binary.sha256.to_string()));
        rows.push(row);
    }
    let mut page = table("", &rows);
    for recipe in &summary.recipes {
        let rows = bundled_recipe_rows(recipe, with_digests);
        page += &format!("\nrecipe {}\n{}", recipe.name, table("  ", &rows));
    }
    page
}

fn bundled_recipe_rows(recipe: &bundle::RecipeSummary, with_digests: bool) -> Vec<Row> {
    let mut rows = Vec::from_iter(
        recipe
            .version
            .iter()
            .map(|version| row!["version", version]),
    );
    let output = if recipe.signed_output {
        "signed"
    } else {
        "not signed"
    };
    rows.push(row!["architectures", text::list(&recipe.architectures)]);
    rows.push(row!["output", output]);
    for source in &recipe.sources {
        let version = source.version.as_deref().unwrap_or_default();
        let mut row = row![
            format!("source {}", source.name),
            format!("{} {version}", source.kind)
        ];
        row.extend(
            source
                .image
                .as_deref()
                .map(|image| image_name(image, with_digests).to_owned()),
        );
        rows.push(row);
    }
    rows
}

fn image_name(pinned: &str, with_digest: bool) -> &str {
    match pinned.split_once('@') {
        Some((repository, _)) if !with_digest => repository,
        _ => pinned,
    }
}

fn assignment_rows(values: &BTreeMap<impl Display, impl Display>) -> Vec<Row> {
    let assignment = |(key, value)| row![format!("{key}={value}")];
    values.iter().map(assignment).collect()
}

fn summary(inspection: &Inspection<'_>, with_digests: bool) -> Vec<Row> {
    let (name, version) = match inspection.identity {
        Identity::Manifest(manifest) => (&*manifest.name, manifest.version.as_deref()),
        Identity::Foreign { name, version } => (name, version),
    };
    let mut rows = vec![row!["name", name]];
    rows.extend(version.map(|version| row!["version", version]));
    match inspection.identity {
        Identity::Foreign { .. } => rows.push(row!["built by", "a program other than nodegraft"]),
        Identity::Manifest(manifest) => {
            let base = &manifest.base;
            let release = base.release.as_deref().unwrap_or_default();
            rows.extend([
                row!["built by", format!("nodegraft {}", manifest.nodegraft)],
                row!["architectures", text::list(&manifest.architectures)],
                row!["base", format!("{} {release}", base.distro)],
            ]);
        }
    }
    rows.push(row!["accepted by", inspection.accepted_by]);
    if let Some(sysext) = &inspection.sysext {
        rows.extend(image_rows(&sysext.image, with_digests));
    }
    rows
}

fn image_rows(image: &RawFileFacts, with_digests: bool) -> Vec<Row> {
    let size = text::size(image.checksum.size);
    let mut rows = vec![
        row![
            "image",
            text::list([image.format, image.compression, &size])
        ],
        row!["install as", image.install_as],
    ];
    match &image.verity {
        Some(verity) if verity.signed => rows.push(row!["dm-verity", "signed"]),
        Some(_) => rows.push(row!["dm-verity", "not signed"]),
        None => {}
    }
    if with_digests {
        rows.push(row!["sha256", image.checksum.sha256]);
        if let Some(verity) = &image.verity {
            rows.push(row!["root hash", verity.root_hash]);
            if let Some(certificate) = verity.certificate {
                rows.push(row!["certificate", format!("sha256:{certificate}")]);
            }
        }
    }
    rows
}

/// Returns a row for the source, and below it one for each package, or for each address where no
/// version says what the source is.
fn source_rows(source: &Source, with_digests: bool) -> Vec<Row> {
    let version = source.version.as_deref().unwrap_or_default();
    let mut rows = vec![row![source.name, format!("{} {version}", source.kind)]];
    let names = source
        .names
        .iter()
        .filter(|name| with_digests || !name.contains('@'));
    rows.extend(names.map(|name| row!["", name]));
    if let Some(image) = source.image.as_ref().filter(|_| rows.len() == 1) {
        rows.push(row!["", image_name(image, with_digests)]);
    }
    let is_anonymous = source.version.is_none() && source.image.is_none();
    let mut input_rows = BTreeSet::new();
    for input in &source.inputs {
        let name = match &input.package {
            Some(package) => format!("{} {}", package.name, package.version),
            None => input.address.clone(),
        };
        if with_digests {
            input_rows.insert(row!["", name, input.sha256]);
        } else if input.package.is_some() || is_anonymous {
            input_rows.insert(row!["", name]);
        }
    }
    rows.extend(input_rows);
    if !source.left_out.is_empty() {
        let count = source.left_out.len();
        rows.push(row!["", format!("paths left out: {count}")]);
    }
    rows
}

fn handler_row(handler: &Handler) -> Row {
    let class = format!("RuntimeClass {}", handler.runtime_class);
    let mut row = row![handler.name, handler.runtime_type, class];
    row.extend(handler.version.clone());
    row
}

/// Returns what a node must be, and then what each handler requires of it.
fn need_rows(manifest: &Manifest) -> Vec<Row> {
    let base = &manifest.base;
    let mut rows = Vec::new();
    match manifest.roles.as_slice() {
        [Role::Worker] => rows.push(row!["role", "worker"]),
        [Role::ControlPlane] => rows.push(row!["role", "control plane"]),
        _ => {}
    }
    if base.kubernetes != Kubernetes::default() {
        rows.push(row![
            "Kubernetes",
            json!(base.kubernetes).as_str().unwrap_or_default()
        ]);
    }
    if !manifest.handlers.is_empty() {
        rows.push(row!["runtime", base.runtime]);
    }
    match base.cgroup_driver {
        Some(CgroupDriver::Systemd) => rows.push(row!["cgroup driver", "systemd"]),
        Some(CgroupDriver::Cgroupfs) => rows.push(row!["cgroup driver", "cgroupfs"]),
        None => {}
    }
    for handler in &manifest.handlers {
        for need in requirements(&handler.requires) {
            rows.push(row![format!("for {}", handler.name), need]);
        }
    }
    rows
}

fn requirements(requires: &Requires) -> Vec<String> {
    let mut needs = Vec::new();
    if let Some(version) = &requires.kernel {
        needs.push(format!("Linux {version} or later"));
    }
    if let Some(version) = &requires.containerd {
        needs.push(format!("containerd {version} or later"));
    }
    for [first, last] in &requires.containerd_except {
        needs.push(format!("not containerd {first} to {last}"));
    }
    for device in &requires.devices {
        needs.push(format!("the device {device}"));
    }
    for (sysctl, least) in &requires.sysctls {
        needs.push(format!("the sysctl {sysctl} at {least} or more"));
    }
    if requires.no_selinux_labels {
        needs.push("no SELinux labels on its pods".to_owned());
    }
    needs
}

/// Without digests, only the sysexts get a row each, and a directory stands for its files.
fn artifact_rows(manifest: &Manifest, with_digests: bool) -> Vec<Row> {
    let (mut rows, mut others) = (Vec::new(), BTreeSet::new());
    for artifact in &manifest.artifacts {
        let size = text::size(artifact.size);
        if with_digests {
            rows.push(row![artifact.path, size, artifact.sha256]);
        } else if artifact.kind == ArtifactKind::Sysext {
            rows.push(row![format!("{} ({size})", artifact.path)]);
        } else {
            others.extend(artifact.path.split_inclusive('/').next());
        }
    }
    if !others.is_empty() {
        rows.push(row![text::list(others)]);
    }
    rows
}

fn file_row(file: &ListedFile, with_digests: bool) -> Row {
    let ListedFile { path, mode, .. } = file;
    match &file.kind {
        FileKind::Directory => row![mode, "", format!("{path}/")],
        FileKind::File(checksum) if with_digests => {
            row![mode, text::size(checksum.size), path, checksum.sha256]
        }
        FileKind::File(checksum) => row![mode, text::size(checksum.size), path],
        FileKind::Symlink { target } => row![mode, "", format!("{path} -> {target}")],
        FileKind::Special => row![mode, "special", path],
    }
}

/// Aligns the columns. An image may come from anyone, so its control characters are escaped.
pub(super) fn table(indent: &str, rows: &[Row]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or_default()
    };
    let widths: Vec<_> = (0..columns).map(width).collect();
    let mut text = String::new();
    for row in rows {
        let mut line = indent.to_owned();
        for (cell, width) in row.iter().zip(&widths) {
            line += &text::printable(cell);
            line += &" ".repeat(width + 2 - cell.chars().count());
        }
        text += line.trim_end();
        text.push('\n');
    }
    text
}
