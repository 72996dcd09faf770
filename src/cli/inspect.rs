//! `nodegraft inspect`

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::extension::audit::{self, FileKind, Identity, Inspection, ListedFile};
use crate::extension::manifest::{Handler, Manifest, Source};
use crate::support::error::Result;
use crate::support::text;

/// Show what an output folder or a system extension holds
#[derive(clap::Args)]
pub struct Args {
    /// An output folder, a .raw file or a registry reference
    #[arg(value_name = "X")]
    subject: PathBuf,

    /// Also list every file in the image
    #[arg(long)]
    files: bool,
}

pub fn run(args: Args, cli: &super::Context) -> Result<()> {
    let subject = super::subject::open(&args.subject, args.files, cli)?;
    let inspection = audit::inspect(&subject, args.files)?;
    cli.result(&inspection, || describe(&inspection))
}

/// A line of a table. Rows may differ in length.
type Row = Vec<String>;

macro_rules! row {
    ($($cell:expr),*) => { vec![$($cell.to_string()),*] };
}

fn describe(inspection: &Inspection<'_>) -> String {
    let mut page = table("", &summary(inspection));
    let mut section = |title: &str, rows: Vec<Row>| {
        if !rows.is_empty() {
            page += &format!("\n{title}\n{}", table("  ", &rows));
        }
    };
    if let Identity::Manifest(manifest) = inspection.identity {
        section(
            "sources",
            manifest.sources.iter().flat_map(source_rows).collect(),
        );
        section(
            "handlers",
            manifest.handlers.iter().map(handler_row).collect(),
        );
        let labels = manifest.labels.iter();
        section(
            "labels",
            labels
                .map(|(key, value)| row![format!("{key}={value}")])
                .collect(),
        );
        section(
            "taints",
            manifest.taints.iter().map(|taint| row![taint]).collect(),
        );
        section("artifacts", artifact_rows(manifest));
    }
    if let Some(sysext) = &inspection.sysext {
        let fields = sysext.extension_release.iter();
        section(
            "extension-release",
            fields
                .map(|(key, value)| row![format!("{key}={value}")])
                .collect(),
        );
    }
    let files = inspection.files.as_deref().unwrap_or_default();
    for files in files.chunk_by(|a, b| a.arch == b.arch) {
        let title = match files.first().and_then(|file| file.arch) {
            Some(arch) => format!("files for {arch}"),
            None => "files".to_owned(),
        };
        section(&title, files.iter().map(file_row).collect());
    }
    page
}

fn summary(inspection: &Inspection<'_>) -> Vec<Row> {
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
        let image = &sysext.image;
        let size = text::size(image.checksum.size);
        rows.extend([
            row![
                "image",
                text::list([image.format, image.compression, &size])
            ],
            row!["sha256", image.checksum.sha256],
            row!["install as", image.install_as],
        ]);
        if let Some(verity) = &image.verity {
            let signature = match (verity.signed, verity.certificate) {
                (false, _) => "none".to_owned(),
                (true, None) => "by a certificate that it does not name".to_owned(),
                (true, Some(certificate)) => format!("by the certificate sha256:{certificate}"),
            };
            rows.extend([
                row!["root hash", verity.root_hash],
                row!["its signature", signature],
            ]);
        }
    }
    rows
}

/// The source, and below it each package or address once.
fn source_rows(source: &Source) -> Vec<Row> {
    let version = source.version.as_deref().unwrap_or_default();
    let mut rows = vec![row![source.name, format!("{} {version}", source.kind)]];
    let inputs = source.inputs.iter().map(|input| match &input.package {
        Some(package) => format!("{} {}", package.name, package.version),
        None => input.address.clone(),
    });
    rows.extend(
        BTreeSet::from_iter(inputs)
            .iter()
            .map(|input| row!["", input]),
    );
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

fn artifact_rows(manifest: &Manifest) -> Vec<Row> {
    let artifacts = manifest.artifacts.iter();
    artifacts
        .map(|artifact| row![artifact.path, text::size(artifact.size), artifact.sha256])
        .collect()
}

fn file_row(file: &ListedFile) -> Row {
    let ListedFile { path, mode, .. } = file;
    match &file.kind {
        FileKind::Directory => row![mode, "", format!("{path}/")],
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
