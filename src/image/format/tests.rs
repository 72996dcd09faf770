//! What no recipe can ask for: extended attributes, huge files, and images with chosen faults.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::layer::{Encoding, Layer};
use super::squashfs::{self, Compressor};
use super::verity::{self, Hashed, Signature};
use super::{Raw, erofs, walk};
use crate::image::tree::content::{Extent, Traits, compress_frame};
use crate::image::tree::{
    BLOCK_SIZE, Content, ImagePath, MemberKind, Mode, Origin, Tree, TreeNode, Xattrs,
};
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::Result;
use crate::support::progress::Silent;

const TIME: u32 = 1_700_000_000;

fn add_file(tree: &mut Tree, path: &str, content: Content) {
    tree.insert(
        path.parse().unwrap(),
        TreeNode::file(content, Mode::FILE, Origin::Wiring),
    );
}

/// One of everything. Every node but the large file has attributes.
fn sample() -> Tree {
    let mut tree = Tree::new();
    let lines = |count| {
        (0..count)
            .map(|line| format!("line {line}\n"))
            .collect::<String>()
    };
    let linked = Content::from_bytes(lines(100));
    add_file(&mut tree, "/usr/bin/first", linked.clone());
    add_file(&mut tree, "/usr/bin/second", linked);
    add_file(&mut tree, "/usr/lib/copy", Content::from_bytes(lines(100)));
    add_file(&mut tree, "/usr/lib/empty", Content::from_bytes(""));
    let sparse = [vec![0; BLOCK_SIZE], lines(300).into_bytes()].concat();
    add_file(&mut tree, "/usr/lib/large", Content::from_bytes(sparse));
    add_file(
        &mut tree,
        &format!("/usr/{}", "long".repeat(60)),
        Content::from_bytes("long"),
    );
    let link = TreeNode::symlink("../bin/first".parse().unwrap(), Origin::Wiring);
    tree.insert(ImagePath::fixed("/usr/lib/link"), link);
    tree.set_xattrs(|path, _| {
        let kind = if path.is_within("/usr/bin") {
            "bin_t"
        } else {
            "usr_t"
        };
        let label = format!("system_u:object_r:{kind}:s0\0");
        let pairs = [("security.selinux", &*label), ("trusted.note", "kept")];
        let xattrs = Xattrs::from(pairs.map(|(name, value)| (name.into(), value.into())));
        (path.name() != "large").then(|| Arc::new(xattrs))
    });
    tree
}

fn image_of(tree: &Tree, compressor: Compressor) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    squashfs::write(tree, compressor, TIME, None, file.as_file(), &Silent).unwrap();
    file
}

fn erofs_of(tree: &Tree, compressor: erofs::Compressor) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    erofs::write(tree, compressor, TIME, file.as_file(), &Silent).unwrap();
    file
}

fn disk_of(tree: &Tree) -> NamedTempFile {
    let disk = NamedTempFile::new().unwrap();
    let mut file = disk.as_file();
    file.seek(SeekFrom::Start(verity::DATA_START)).unwrap();
    erofs::write(tree, erofs::Compressor::Lz4, TIME, file, &Silent).unwrap();
    let signature = Signature {
        pkcs7: b"signature".into(),
        certificate: Some(Sha256::of("certificate")),
    };
    let hashed = Hashed::append_tree(file, super::seed(tree), &Silent).unwrap();
    hashed.finish(Arch::Arm64, Some(&signature)).unwrap();
    disk
}

fn layer_of(tree: &Tree, encoding: Encoding, out: impl io::Write) -> io::Result<Checksum> {
    let layer = &Layer::of_each_origin(tree, TIME)[&Origin::Wiring];
    layer.write(encoding, out, &Silent)
}

/// A changed digest changes every user's images, so its commit must say why.
#[test]
fn the_bytes_are_pinned() {
    let tree = sample();
    let mut digests = String::new();
    for compressor in [
        Compressor::Zstd,
        Compressor::Gzip,
        Compressor::Xz,
        Compressor::Lz4,
        Compressor::None,
    ] {
        let image = image_of(&tree, compressor);
        let sha256 = Checksum::of_file(image.path()).unwrap().sha256;
        digests += &format!("{sha256} squashfs {compressor:?}\n");
    }
    for (image, name) in [
        (erofs_of(&tree, erofs::Compressor::Lz4), "EROFS Lz4"),
        (erofs_of(&tree, erofs::Compressor::None), "EROFS None"),
        (disk_of(&tree), "disk"),
    ] {
        digests += &format!(
            "{} {name}\n",
            Checksum::of_file(image.path()).unwrap().sha256
        );
    }
    for encoding in [Encoding::Zstd, Encoding::Gzip, Encoding::Plain] {
        let sha256 = layer_of(&tree, encoding, io::sink()).unwrap().sha256;
        digests += &format!("{sha256} layer {encoding:?}\n");
    }
    insta::assert_snapshot!(digests, @"
    2a25ff34f62833f65e009950b4e7fd4426735656c5c60de5b5bd013eae8a83b7 squashfs Zstd
    ff0891121cb06bd5e72e6811efe213980856eafb432d67f697e1d97348d1acf9 squashfs Gzip
    72b10eeca241acd2f9507a503e650485623fd26c05c262d962554aa7622e04b6 squashfs Xz
    f49ac91b5aa87bec77ce36e9ad0bfc632186df217a39f97cfa4c40a224d35adb squashfs Lz4
    c4711dc4fa6f8a0495119c8664c01c567572ac060a85640bcdde1c535fdb5b26 squashfs None
    162740e700621e6dad7d3b3852031763afdf42177e835df29c07b03ed1f21aed EROFS Lz4
    05bcf198a1bba4d726bcb4863cbe9f1775e3b83bdd962c1aaa56b8e9dad59b58 EROFS None
    64a661ace5525fb9c9f237b7b0c5cc0dc1b991b1ab9d4cb8707d44d09bef4918 disk
    4f15522e9f73fad747654a99c9444e0c7b36d73d5a39c1d6bd6bc5f9597edc1e layer Zstd
    4cb90c7f0448308f868ed8a5bf07d189537b4d19e70dabd57ed962cfb71e5683 layer Gzip
    26422ea82b97effb4b8f12056b521e25c566c4f943baa20b328eb8a1866d8077 layer Plain
    ");
}

#[test]
fn an_attribute_that_an_image_cannot_hold_is_refused() {
    let mut tree = sample();
    let xattrs = Arc::new(Xattrs::from([("system.acl".into(), Vec::new())]));
    tree.set_xattrs(|_, _| Some(xattrs.clone()));
    let written = squashfs::write(
        &tree,
        Compressor::None,
        TIME,
        None,
        io::Cursor::new(Vec::new()),
        &Silent,
    );
    assert!(written.unwrap_err().to_string().contains("`system.acl`"));
    let out = io::Cursor::new(Vec::new());
    let written = erofs::write(&tree, erofs::Compressor::None, TIME, out, &Silent);
    assert!(written.unwrap_err().to_string().contains("`system.acl`"));
}

const HUGE_SIZE: u64 = (9 << 30) + 3;

/// Holds one file of zeros that ends in `end`, and is too large for the basic forms of both formats.
fn huge() -> Tree {
    let (data, frame) = (
        tempfile::tempfile().unwrap(),
        compress_frame(b"end").unwrap(),
    );
    data.write_all_at(&frame, 0).unwrap();
    let mut frames = vec![(0, 0); HUGE_SIZE as usize / BLOCK_SIZE];
    frames.push((0, frame.len() as u32));
    let checksum = Checksum {
        size: HUGE_SIZE,
        sha256: Sha256::of("huge"),
    };
    let mut tree = Tree::new();
    add_file(
        &mut tree,
        "/huge",
        Content::stored(
            checksum,
            Traits::of(&[], false),
            Arc::new(data),
            Extent::Frames(frames),
        ),
    );
    tree
}

#[test]
fn a_huge_file_keeps_its_size_in_an_image() {
    let image = image_of(&huge(), Compressor::Zstd);
    let other = backhand::FilesystemReader::from_reader(BufReader::new(image.reopen().unwrap()));
    match &other.unwrap().files().last().unwrap().inner {
        backhand::InnerNode::File(file) => assert_eq!(file.file_len() as u64, HUGE_SIZE),
        other => panic!("{other:?}"),
    }
    let raw = Raw::open(image.path()).unwrap();
    let mut file = raw.view().open_file(&ImagePath::fixed("/huge")).unwrap();
    assert_eq!(file.seek(SeekFrom::End(-5)).unwrap(), HUGE_SIZE - 5);
    assert_eq!(io::read_to_string(file).unwrap(), "\0\0end");
}

#[test]
fn a_huge_file_keeps_its_size_in_a_layer() {
    let mut start = [0; 4096];
    layer_of(&huge(), Encoding::Plain, &mut start[..]).unwrap_err();
    let mut archive = tar::Archive::new(&start[..]);
    let mut entry = archive.entries().unwrap().next().unwrap().unwrap();
    let record = entry
        .pax_extensions()
        .unwrap()
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(
        (record.key(), record.value()),
        (Ok("size"), Ok(&*HUGE_SIZE.to_string()))
    );
    assert_eq!(entry.size(), HUGE_SIZE);
}

#[test]
fn a_fingerprint_follows_all_that_is_in_the_tar() {
    let fingerprint = |path, text: &str, mode, time| {
        let mut tree = Tree::new();
        tree.insert(
            ImagePath::fixed(path),
            TreeNode::file(Content::from_bytes(text), mode, Origin::Wiring),
        );
        Layer::of_each_origin(&tree, time)[&Origin::Wiring].fingerprint()
    };
    let first = fingerprint("/a", "x", Mode::FILE, 0);
    assert_eq!(first, fingerprint("/a", "x", Mode::FILE, 0));
    assert_ne!(first, fingerprint("/b", "x", Mode::FILE, 0));
    assert_ne!(first, fingerprint("/a", "y", Mode::FILE, 0));
    assert_ne!(first, fingerprint("/a", "x", Mode::EXECUTABLE, 0));
    assert_ne!(first, fingerprint("/a", "x", Mode::FILE, 1));
}

#[test]
fn a_trees_fingerprint_follows_all_that_is_in_the_image() {
    let file = |text: &str, mode| TreeNode::file(Content::from_bytes(text), mode, Origin::Wiring);
    let link = |target: &str| TreeNode::symlink(target.parse().unwrap(), Origin::Wiring);
    let first = file("x", Mode::FILE);
    let labelled = |label: &str| TreeNode {
        xattrs: Some(Arc::new([("security.selinux".into(), label.into())].into())),
        ..file("x", Mode::FILE)
    };
    let fingerprint = |(path, second): (&'static str, TreeNode)| {
        let mut tree = Tree::new();
        tree.insert(ImagePath::fixed("/a"), first.clone());
        tree.insert(ImagePath::fixed(path), second);
        super::fingerprint(tree.iter(), TIME)
    };
    let cases = [
        ("/b", file("x", Mode::FILE)),
        ("/c", file("x", Mode::FILE)),
        ("/b", file("y", Mode::FILE)),
        ("/b", file("x", Mode::EXECUTABLE)),
        ("/b", first.clone()),
        ("/b", labelled("bin_t")),
        ("/b", labelled("usr_t")),
        ("/b", link("a")),
        ("/b", link("c")),
        ("/b", TreeNode::directory(Origin::Wiring)),
    ]
    .map(fingerprint);
    assert_eq!(cases[0], fingerprint(("/b", file("x", Mode::FILE))));
    assert_eq!(std::collections::BTreeSet::from(cases).len(), cases.len());
}

fn read_all(image: &NamedTempFile) -> Result<()> {
    Raw::open(image.path())?
        .view()
        .list(&ImagePath::fixed("/usr/lib"))?;
    walk(image.path(), &mut |member| {
        if let MemberKind::File(file) = member.kind {
            io::copy(&mut file.take(2 * BLOCK_SIZE as u64), &mut io::sink())?;
        }
        Ok(())
    })
}

/// Without compression each byte of each table is within reach.
#[test]
fn no_damaged_byte_makes_the_reader_panic() {
    for compressor in [Compressor::None, Compressor::Zstd] {
        let image = image_of(&sample(), compressor);
        let bytes = std::fs::read(image.path()).unwrap();
        let field = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
        let (size, inodes_at) = (field(40), field(64));
        let mut refused = 0;
        for at in (0..96).chain(inodes_at..size) {
            let sound = bytes[at as usize];
            for byte in [0, 0xff, sound ^ 1, sound] {
                image.as_file().write_all_at(&[byte], at).unwrap();
                refused += usize::from(read_all(&image).is_err());
            }
        }
        read_all(&image).unwrap();
        assert!(refused > 300, "only {refused} faults were noticed");
    }
}

/// Calls `observe` with each of these bytes changed in turn.
fn with_damage(
    image: &NamedTempFile,
    places: impl Iterator<Item = u64>,
    mut observe: impl FnMut(u64),
) {
    let bytes = std::fs::read(image.path()).unwrap();
    for at in places {
        let sound = bytes[at as usize];
        for byte in [!sound, sound ^ 1] {
            image.as_file().write_all_at(&[byte], at).unwrap();
            observe(at);
        }
        image.as_file().write_all_at(&[sound], at).unwrap();
    }
}

#[test]
fn no_damaged_byte_makes_the_erofs_reader_panic() {
    let image = erofs_of(&sample(), erofs::Compressor::Lz4);
    // The byte between says whether there is a checksum.
    with_damage(&image, (1024..1032).chain(1033..1152), |at| {
        assert!(read_all(&image).is_err(), "the superblock's byte {at}");
    });
    let bytes = std::fs::read(image.path()).unwrap();
    let inodes_at = 4096 * u64::from(bytes[1024 + 40]);
    let end = bytes.iter().rposition(|byte| *byte != 0).unwrap() as u64;
    let mut refused = 0;
    with_damage(&image, inodes_at..end, |_| {
        refused += usize::from(read_all(&image).is_err());
    });
    read_all(&image).unwrap();
    assert!(refused > 300, "only {refused} faults were noticed");
}

#[test]
fn a_changed_byte_in_a_disk_image_is_noticed() {
    let disk = disk_of(&sample());
    let check = || Raw::open(disk.path())?.verity().unwrap().check(&Silent);
    let end = disk.as_file().metadata().unwrap().len() - verity::DATA_START;
    // A block each for the hash tree's superblock, its one level and the signature.
    let [superblock, level, signature] = [3, 2, 1].map(|blocks| end - blocks * 4096);
    let places = (512..604)
        .chain((1024..1024 + 3 * 128).step_by(5))
        .chain((verity::DATA_START..superblock).step_by(509))
        .chain(superblock..superblock + 16)
        .chain(superblock + 32..superblock + 39)
        .chain(superblock + 64..superblock + 82)
        .chain(superblock + 88..superblock + 120)
        .chain((level..signature).step_by(61))
        .chain(signature..signature + 78);
    with_damage(&disk, places, |at| assert!(check().is_err(), "byte {at}"));
    check().unwrap();
    disk.as_file().set_len(end).unwrap();
    assert!(check().unwrap_err().to_string().contains("cut short"));
}
