//! Archives and packages, made from a list of entries.

use std::io::Write;

/// The name is stored as it is, so it may be one that no archiver would write.
#[derive(Clone, Debug)]
pub struct Item {
    pub name: String,
    pub kind: tar::EntryType,
    pub mode: u32,
    /// A file's bytes, or a link's target.
    pub data: Vec<u8>,
}

impl Item {
    pub fn new(name: &str, kind: tar::EntryType, mode: u32, data: impl AsRef<[u8]>) -> Self {
        let (name, data) = (name.to_owned(), data.as_ref().to_vec());
        Self {
            name,
            kind,
            mode,
            data,
        }
    }

    pub fn file(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self::new(name, tar::EntryType::Regular, 0o644, bytes)
    }

    pub fn executable(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self::file(name, bytes).mode(0o755)
    }

    pub fn directory(name: &str) -> Self {
        Self::new(name, tar::EntryType::Directory, 0o755, "")
    }

    pub fn symlink(name: &str, target: &str) -> Self {
        Self::new(name, tar::EntryType::Symlink, 0o777, target)
    }

    pub fn hard_link(name: &str, target: &str) -> Self {
        Self::new(name, tar::EntryType::Link, 0o644, target)
    }

    pub fn mode(self, mode: u32) -> Self {
        Self { mode, ..self }
    }
}

/// A GNU tar whose members belong to an ordinary user.
pub fn tar(items: &[Item]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    let mut append = |name: &[u8], kind, mode, link: &[u8], data: &[u8]| {
        let mut header = tar::Header::new_gnu();
        let fields = header.as_old_mut();
        fields
            .name
            .iter_mut()
            .zip(name)
            .for_each(|(to, from)| *to = *from);
        fields
            .linkname
            .iter_mut()
            .zip(link)
            .for_each(|(to, from)| *to = *from);
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(1000);
        header.set_gid(1000);
        header.set_mtime(1_700_000_000);
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data).unwrap();
    };
    for Item {
        name,
        kind,
        mode,
        data,
    } in items
    {
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (link, data): (&[u8], &[u8]) = if is_link { (data, &[]) } else { (&[], data) };
        for (long, text) in [
            (tar::EntryType::GNULongName, name.as_bytes()),
            (tar::EntryType::GNULongLink, link),
        ] {
            if text.len() > 100 {
                append(b"././@LongLink", long, 0, &[], &[text, b"\0"].concat());
            }
        }
        append(name.as_bytes(), *kind, *mode, link, data);
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

pub fn xz(bytes: &[u8]) -> Vec<u8> {
    liblzma::encode_all(bytes, 0).unwrap()
}

pub fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(items: &[Item]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for Item {
        name,
        kind,
        mode,
        data,
    } in items
    {
        let options = zip::write::SimpleFileOptions::default().unix_permissions(*mode);
        match kind {
            tar::EntryType::Directory => writer.add_directory(name, options).unwrap(),
            tar::EntryType::Symlink => writer
                .add_symlink(name, str::from_utf8(data).unwrap(), options)
                .unwrap(),
            _ => {
                writer.start_file(name, options).unwrap();
                writer.write_all(data).unwrap();
            }
        }
    }
    writer.finish().unwrap().into_inner()
}

/// A Debian package with this `control` file, and an install script that must never run.
/// As for `dpkg-deb`, the items in `DEBIAN/` go into the control archive.
pub fn deb(control: &str, items: &[Item]) -> Vec<u8> {
    let mut control = vec![
        Item::file("./control", control),
        Item::executable("./postinst", "#!/bin/sh\nexit 1\n"),
    ];
    let mut data = Vec::new();
    for item in items {
        match item.name.strip_prefix("DEBIAN/") {
            Some(name) => control.push(Item::executable(name, &item.data)),
            None => data.push(item.clone()),
        }
    }
    let mut builder = ar::Builder::new(Vec::new());
    for (name, bytes) in [
        ("debian-binary", b"2.0\n".to_vec()),
        ("control.tar.gz", gzip(&tar(&control))),
        ("data.tar.xz", xz(&tar(&data))),
    ] {
        builder
            .append(&ar::Header::new(name.into(), bytes.len() as u64), &*bytes)
            .unwrap();
    }
    builder.into_inner().unwrap()
}

/// The start of a static executable for `amd64` or `arm64`, followed by `text`.
pub fn static_elf(arch: &str, text: &str) -> Vec<u8> {
    let mut bytes = vec![0; 64];
    bytes[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    bytes[16] = 2;
    bytes[18] = if arch == "arm64" { 183 } else { 62 };
    bytes[20] = 1;
    bytes[52] = 64;
    bytes.extend(text.bytes());
    bytes
}

/// What a gVisor release's archive holds. The programs are stand-ins that name their release.
pub fn gvisor_items(arch: &str, release: &str) -> Vec<Item> {
    [
        "runsc",
        "containerd-shim-runsc-v1",
        "gvisor-bin/gvisor_sentry",
    ]
    .map(|name| Item::executable(name, static_elf(arch, &format!("{name} {release}"))))
    .into()
}

pub const GVISOR_BUCKET: &str = "https://storage.googleapis.com/gvisor/releases";

impl super::Project {
    /// Puts a release for both architectures into `bucket/`, and returns the value for `--mirror`.
    pub fn gvisor_mirror(&self, release: &str) -> String {
        for (arch, directory) in [("amd64", "x86_64"), ("arm64", "aarch64")] {
            let archive = zstd(&tar(&gvisor_items(arch, release)));
            let name = format!("bucket/release/{release}/{directory}/gvisor.tar.zstd");
            self.write(
                &format!("{name}.sha512"),
                format!("{}  gvisor.tar.zstd\n", super::sha512(&archive)),
            );
            self.write(&name, archive);
        }
        format!("{GVISOR_BUCKET}={}", self.path("bucket").display())
    }
}
