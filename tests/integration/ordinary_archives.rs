//! Odd archives that GNU tar and unzip extract, and the real cause for those that are refused.

use tar::{EntryType, Header};
use testkit::*;

use crate::archives::{pax, project_with};

fn last_file() -> Item {
    Item::file("usr/share/last", "last")
}

#[track_caller]
fn image_of(archive: &[u8]) -> Image {
    let project = project_with(archive);
    project.build(&[]).succeeds();
    project.image()
}

#[track_caller]
fn assert_refused_as_sound(archive: &[u8], words: &[&str]) {
    let said = project_with(archive).build(&[]).fails(words).stderr;
    assert!(!said.contains("damaged"), "{said}");
}

/// The blocks of one member, with `change` made to its header.
fn member(item: Item, change: impl FnOnce(&mut Header)) -> Vec<u8> {
    let mut blocks = tar(&[item]);
    blocks.truncate(blocks.len() - 1024);
    let mut header = Header::from_byte_slice(&blocks[..512]).clone();
    change(&mut header);
    header.set_cksum();
    blocks[..512].copy_from_slice(header.as_bytes());
    blocks
}

#[test]
fn directories_and_links_have_no_data_whatever_their_size() {
    let with_size = |item| member(item, |header| header.set_size(1024));
    let archive = [
        with_size(Item::directory("usr/share/")),
        member(Item::file("usr/share/first", "first"), |_| {}),
        with_size(Item::hard_link("usr/share/hard", "usr/share/first")),
        with_size(Item::symlink("usr/share/soft", "first")),
        tar(&[last_file()]),
    ];
    let image = image_of(&archive.concat());
    let names = ["first", "hard", "last", "soft -> first"];
    assert_eq!(
        image.payload(),
        names.map(|name| format!("/usr/share/{name}"))
    );
    assert_eq!(image.text("/usr/share/hard"), "first");
}

#[test]
fn an_incremental_archive_and_a_member_of_an_unknown_type_are_read() {
    let image = image_of(&tar(&[
        Item::new("usr/share/", EntryType::new(b'D'), 0o755, "Ylast\0\0"),
        Item::new("usr/share/odd", EntryType::new(b'Z'), 0o644, "odd"),
        last_file(),
    ]));
    assert_eq!(image.payload(), ["/usr/share/last", "/usr/share/odd"]);
}

#[test]
fn a_binary_attribute_hides_no_later_pax_record() {
    let records = [
        ("SCHILY.xattr.user.a", "\n\n"),
        ("path", "usr/share/whole name"),
        ("size", "4"),
    ];
    let archive = [
        member(pax(&records), |_| {}),
        member(Item::file("usr/share/who", "text"), |header| {
            header.set_size(0)
        }),
        tar(&[]),
    ];
    assert_eq!(
        image_of(&archive.concat()).text("/usr/share/whole name"),
        "text"
    );
}

#[test]
fn other_data_may_follow_the_end_marker_unless_members_do_too() {
    let (archive, signature) = (tar(&[last_file()]), noise(1, 1024));
    for signed in [
        [&archive[..], &signature[..700]].concat(),
        [&bzip2(&archive)[..], b"signature"].concat(),
    ] {
        assert_eq!(image_of(&signed).payload(), ["/usr/share/last"]);
    }
    project_with(&[&archive[..], &signature, &archive].concat())
        .build(&[])
        .fails(&["damaged"]);
}

#[test]
fn a_deb_that_is_cut_between_two_files_is_refused() {
    let data = tar(&[Item::file("./usr/share/first", "first"), last_file()]);
    let mut builder = ar::Builder::new(Vec::new());
    for (name, bytes) in [("debian-binary", &b"2.0\n"[..]), ("data.tar", &data)] {
        let header = ar::Header::new(name.into(), bytes.len() as u64);
        builder.append(&header, bytes).unwrap();
    }
    let package = builder.into_inner().unwrap();
    assert_eq!(image_of(&package).payload().len(), 2);
    project_with(&package[..package.len() - 2048])
        .build(&[])
        .fails(&["the deb is cut short"]);
}

#[test]
fn a_later_volume_is_refused_as_one() {
    let continued = Item::new("usr/share/a", EntryType::new(b'M'), 0o644, "rest");
    let mut global = pax(&[("GNU.volume.filename", "usr/share/a")]);
    global.kind = EntryType::XGlobalHeader;
    for first in [continued, global] {
        assert_refused_as_sound(&tar(&[first, last_file()]), &["one volume", "tar -M"]);
    }
}

#[test]
fn a_window_past_the_limit_is_named_with_the_way_out() {
    let archive = tar(&[last_file()]);
    // One zstd frame with a window of 2^30 bytes, and one block that is stored as it is.
    let block_header = (archive.len() as u32) << 3 | 1;
    let frame = |window_log: u8| {
        let header = [0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3];
        [&header[..], &block_header.to_le_bytes()[..3], &archive].concat()
    };
    assert_eq!(image_of(&frame(27)).text("/usr/share/last"), "last");
    assert_refused_as_sound(&frame(30), &["limit of 128 MiB", "zstd --long=27"]);

    let with_dictionary = |size_log: u8| {
        let mut stream = xz(&archive);
        let size = (usize::from(stream[12]) + 1) * 4;
        let (header, checksum) = stream[12..][..size].split_at_mut(size - 4);
        let filter = header.windows(2).position(|bytes| bytes == [0x21, 1]);
        header[filter.unwrap() + 2] = (size_log - 12) * 2;
        checksum.copy_from_slice(&crc32(header));
        stream
    };
    assert_eq!(
        image_of(&with_dictionary(27)).text("/usr/share/last"),
        "last"
    );
    assert_refused_as_sound(&with_dictionary(28), &["limit of 128 MiB", "xz -9"]);
}

fn crc32(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

#[test]
fn a_format_that_is_not_read_is_named() {
    for (start, name) in [
        (&b"LZIP\x01"[..], "lzip"),
        (b"\x04\x22\x4d\x18", "lz4"),
        (b"7z\xbc\xaf\x27\x1c", "7z"),
    ] {
        assert_refused_as_sound(start, &[name, "does not read"]);
    }
}

#[test]
fn a_zip_after_other_bytes_is_opened_unless_it_is_part_of_a_program() {
    let archive = zip(&[Item::file("member", "member")]);
    let script = [b"#!/usr/bin/env python3\n", &archive[..]].concat();
    let project = Project::new();
    project
        .write("prefixed", [b"other bytes\n", &archive[..]].concat())
        .write("tool", &script)
        .write("tool.zip", &script)
        .recipe(
            "sources:
  a: {path: prefixed, files: [{to: /usr/share/a/}]}
  b: {path: tool, files: [{to: /usr/share/b/}]}
  c: {path: tool.zip, files: [{to: /usr/share/c/}]}
  d: {path: tool, files: [{to: /usr/share/d/, unpack: true}]}",
        );
    project.build(&[]).succeeds();
    let names = ["a/member", "b/tool", "c/member", "d/member"];
    let expected = names.map(|name| format!("/usr/share/{name}"));
    assert_eq!(project.image().payload(), expected);
}

/// Where the fields that both of a zip member's headers have lie in its local header.
const FLAGS: usize = 6;
const METHOD: usize = 8;
const CRC: usize = 14;
const SIZE: usize = 22;

fn central_header(archive: &[u8]) -> usize {
    let start = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02");
    start.unwrap()
}

/// A zip whose one member has `data` as its stored bytes, and these other values in its headers.
fn zip_with_fields(data: &[u8], fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut writer = ::zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = ::zip::write::SimpleFileOptions::default()
        .compression_method(::zip::CompressionMethod::Stored);
    writer.start_file("usr/share/a", options).unwrap();
    std::io::Write::write_all(&mut writer, data).unwrap();
    let mut archive = writer.finish().unwrap().into_inner();
    for start in [0, central_header(&archive) + 2] {
        for (offset, value) in fields {
            archive[start + offset..][..value.len()].copy_from_slice(value);
        }
    }
    archive
}

#[test]
fn a_deflate64_zip_is_read() {
    // A last block with fixed codes: `a`, then a match of 3 + 32,768 bytes, which plain deflate
    // cannot express, at distance 1, and then the end of the block.
    let bits = [
        "110",
        "10010001",
        "11000101",
        "0000000000000001",
        "00000",
        "0000000",
    ]
    .concat();
    let byte = |bits: &[u8]| {
        bits.iter()
            .rev()
            .fold(0, |byte, bit| byte << 1 | (bit - b'0'))
    };
    let stream: Vec<u8> = bits.as_bytes().chunks(8).map(byte).collect();
    let text = "a".repeat(32_772);
    let size = (text.len() as u32).to_le_bytes();
    let fields = [
        (METHOD, &[9][..]),
        (CRC, &crc32(text.as_bytes())),
        (SIZE, &size),
    ];
    assert!(image_of(&zip_with_fields(&stream, &fields)).text("/usr/share/a") == text);
}

#[test]
fn a_zip_that_is_encrypted_or_has_another_method_is_refused_as_such() {
    let data = noise(1, 100);
    assert_refused_as_sound(&zip_with_fields(&data, &[(FLAGS, &[1])]), &["encrypted"]);
    assert_refused_as_sound(
        &zip_with_fields(&data, &[(METHOD, &[98])]),
        &["compression method", "does not read"],
    );
}

#[test]
fn a_backslash_in_a_zip_separates_directories_only_on_windows() {
    let name = "usr/share/a\\x2db";
    let mut archive = zip(&[Item::file(name, "")]);
    assert_eq!(image_of(&archive).payload(), [format!("/{name}")]);

    let header = central_header(&archive);
    let (system, attributes) = (header + 5, header + 38);
    archive[system] = 0;
    archive[attributes..][..4].copy_from_slice(&[0x20, 0, 0, 0]);
    assert_eq!(image_of(&archive).mode("/usr/share/a/x2db"), 0o644);
}

#[test]
fn a_file_that_would_lose_its_capabilities_is_refused_where_it_lands() {
    let project = project_with(&tar(&[
        pax(&[("SCHILY.xattr.security.capability", "\x01\0\0\x02\0\x20")]),
        Item::executable("usr/bin/ping", "#!/bin/sh\n"),
        Item::hard_link("usr/bin/ping6", "usr/bin/ping"),
        last_file(),
    ]));
    let mut package = rpm::PackageBuilder::new("demo", "1", "MIT", "noarch", "demo");
    package.using_config(rpm::BuildConfig::v4().compression(rpm::CompressionType::None));
    let options = rpm::FileOptions::new("/usr/bin/arping").caps("cap_net_raw=p");
    package
        .with_file_contents("#!/bin/sh\n", options.unwrap())
        .unwrap();
    package
        .build()
        .unwrap()
        .write_file(project.path("a.rpm"))
        .unwrap();
    let build = |source: &str, rest: &str| {
        let recipe = format!("sources: {{a: {{{source}}}}}\n{rest}");
        project.recipe(&recipe).build(&[])
    };
    let check = "dropped-capabilities";
    build("path: a.rpm", "").fails(&[check, "/usr/bin/arping"]);
    build("path: payload.bin", "").fails(&[check, "/usr/bin/ping ", "/usr/bin/ping6"]);
    let moved = "path: payload.bin, files: [{from: usr/bin/ping, to: /usr/bin/moved}]";
    build(moved, "").fails(&[check, "/usr/bin/moved"]);
    build(moved, "allow: [dropped-capabilities=/usr/bin/moved]").succeeds();
    build("path: payload.bin, exclude: [usr/bin]", "").succeeds();
}
