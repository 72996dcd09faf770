//! The image's one layer: two scripts, the sysext, and links to the node's programs.
//!
//! It is not compressed: the sysext is already, and the digest then rests on no compressor.

use std::fs;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

use crate::extension::manifest::{Artifact, Manifest};
use crate::support::digest::{Checksum, Hashing};
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::names::LABEL_DOMAIN;
use crate::support::text::shell_word;

pub const ENTRYPOINT: [&str; 2] = ["/bin/sh", "/nodegraft/rollout.sh"];

const JSON_READER: &str = include_str!("../../../overlays/install/json.awk");
const PROGRAM: [&str; 6] = [
    include_str!("../../../overlays/rollout/pod.sh"),
    include_str!("../../../overlays/rollout/api.sh"),
    include_str!("../../../overlays/rollout/labels.sh"),
    include_str!("../../../overlays/rollout/drain.sh"),
    include_str!("../../../overlays/rollout/turn.sh"),
    include_str!("../../../overlays/rollout/main.sh"),
];

const DIRECTORIES: [&str; 4] = ["etc/", "host/", "nodegraft/", "run/"];
/// Each link leads to the same path below `/host`, where the pod has the node's root.
const LINKS: [&str; 7] = [
    "bin",
    "etc/alternatives",
    "etc/ld.so.cache",
    "lib",
    "lib64",
    "sbin",
    "usr",
];

pub struct Layer {
    rollout: String,
    installer: Vec<u8>,
    sysext: PathBuf,
    expected: Checksum,
    time: u32,
}

impl Layer {
    pub fn new(
        directory: &Path,
        manifest: &Manifest,
        installer: &Artifact,
        sysext: &Artifact,
    ) -> Result<Self> {
        let installer = directory.join(&installer.path);
        Ok(Self {
            rollout: script(manifest)?,
            installer: fs::read(&installer)
                .map_err(|cause| disk::failure("read", &installer, cause))?,
            sysext: directory.join(&sysext.path),
            expected: Checksum {
                size: sysext.size,
                sha256: sysext.sha256,
            },
            time: manifest.epoch,
        })
    }

    /// Returns the checksum of what it wrote.
    pub fn write(&self, out: impl Write) -> Result<Checksum> {
        let mut sysext = Hashing::new(disk::open(&self.sysext)?.take(self.expected.size));
        let written = self
            .write_tar(&mut sysext, out)
            .context(|| format!("cannot copy {}", self.sysext.display()))?;
        if sysext.checksum() != self.expected {
            let path = self.sysext.display();
            return Err(error!("{path} does not match the manifest").hint("build it again"));
        }
        Ok(written)
    }

    fn write_tar(&self, sysext: impl Read, out: impl Write) -> io::Result<Checksum> {
        let mut tar = Builder::new(Hashing::new(BufWriter::with_capacity(128 << 10, out)));
        let header = |kind, size| header(kind, size, self.time);
        for name in DIRECTORIES {
            tar.append_data(&mut header(EntryType::Directory, 0), name, io::empty())?;
        }
        for name in LINKS {
            let target = format!("/host/{name}");
            tar.append_link(&mut header(EntryType::Symlink, 0), name, target)?;
        }
        for (name, bytes) in [
            ("nodegraft/install.sh", &*self.installer),
            ("nodegraft/rollout.sh", self.rollout.as_bytes()),
        ] {
            let size = bytes.len() as u64;
            tar.append_data(&mut header(EntryType::Regular, size), name, bytes)?;
        }
        let mut image = header(EntryType::Regular, self.expected.size);
        tar.append_data(&mut image, "nodegraft/image.raw", sysext)?;
        let mut out = tar.into_inner()?;
        out.flush()?;
        Ok(out.checksum())
    }
}

/// Returns the header of an entry that root owns, without a name yet.
pub fn header(kind: EntryType, size: u64, time: u32) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mode(if kind.is_file() { 0o644 } else { 0o755 });
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(size);
    header.set_mtime(time.into());
    header
}

/// Returns `rollout.sh`: the facts of one build, and then the program in `overlays/rollout/`.
fn script(manifest: &Manifest) -> Result<String> {
    let labels = manifest.labels.iter();
    let labels: Vec<_> = labels
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let mut text = "#!/bin/sh\n# Runs in the DaemonSet's pod. Written by nodegraft.\n\n".to_owned();
    for (variable, value) in [
        ("name", &*manifest.name),
        ("data", manifest.data_directory()?.as_str()),
        ("label_domain", LABEL_DOMAIN),
        ("labels", &labels.join(" ")),
    ] {
        text += &format!("{variable}={}\n", shell_word(value));
    }
    text += "# shellcheck disable=SC1003,SC2016,SC2089 # the text is awk's\n";
    text += &format!("json_reader={}\n", shell_word(JSON_READER));
    Ok(format!("{text}\n{}", PROGRAM.join("\n")))
}
