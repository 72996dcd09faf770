//! Every kind of archive, as tools really write them, and those that try to leave the image.

use tar::EntryType;
use testkit::*;

pub fn project_with(archive: &[u8]) -> Project {
    let project = Project::new();
    project
        .write("payload.bin", archive)
        .recipe("sources: {a: {path: payload.bin}}");
    project
}

fn items() -> Vec<Item> {
    vec![
        Item::executable("./usr/bin/tool", noise(1, 300_000)),
        Item::file(
            &format!("usr/share/{}/café au lait", "long".repeat(40)),
            "text",
        ),
        Item::symlink("usr/bin/alias", "tool"),
    ]
}

fn rpm(items: &[Item]) -> Vec<u8> {
    let mut builder = rpm::PackageBuilder::new("demo", "1", "MIT", "noarch", "demo");
    builder.using_config(rpm::BuildConfig::v4().compression(rpm::CompressionType::None));
    for item in items {
        let path = format!("/{}", item.name.trim_start_matches("./"));
        match item.kind {
            EntryType::Symlink => builder.with_symlink(rpm::FileOptions::symlink(
                path,
                str::from_utf8(&item.data).unwrap(),
            )),
            _ => builder.with_file_contents(
                item.data.clone(),
                rpm::FileOptions::new(path).permissions(item.mode as u16),
            ),
        }
        .unwrap();
    }
    let mut bytes = Vec::new();
    builder.build().unwrap().write(&mut bytes).unwrap();
    bytes
}

#[test]
fn every_kind_gives_the_same_files() {
    let plain = tar(&items());
    let (head, tail) = plain.split_at(200_000);
    let in_two =
        |compress: fn(&[u8]) -> Vec<u8>| [compress(head), compress(tail), vec![0; 512]].concat();
    let litter = [
        Item::file("./usr/bin/._tool", b"\0\x05\x16\x07fork"),
        Item::file(".DS_Store", "x"),
        Item::file("__MACOSX/usr/._bin", "x"),
    ];
    let expected = [
        "/usr/bin/alias -> tool".to_owned(),
        "/usr/bin/tool".to_owned(),
        format!("/{}", items()[1].name),
    ];
    for (kind, archive) in [
        ("tar", plain.clone()),
        ("gzip", gzip(&plain)),
        ("zstd", zstd(&plain)),
        ("xz", xz(&plain)),
        ("bzip2", bzip2(&plain)),
        ("gzip streams", in_two(gzip)),
        ("zstd streams", in_two(zstd)),
        ("xz streams", in_two(xz)),
        ("bzip2 streams", in_two(bzip2)),
        (
            "joined archives",
            [gzip(&tar(&items()[..1])), gzip(&tar(&items()[1..]))].concat(),
        ),
        ("from macOS", tar(&[items(), litter.to_vec()].concat())),
        ("zip", zip(&[items(), litter.to_vec()].concat())),
        ("deb", deb("Package: demo\n", &items())),
        ("rpm", rpm(&items())),
    ] {
        let project = project_with(&archive);
        project.build(&[]).succeeds();
        let image = project.image();
        assert_eq!(image.payload(), expected, "{kind}");
        assert!(image.bytes("/usr/bin/tool") == items()[0].data, "{kind}");
        assert_eq!(
            (image.mode("/usr/bin/tool"), image.mode(&expected[2])),
            (0o755, 0o644),
            "{kind}"
        );
    }
}

pub fn pax(records: &[(&str, &str)]) -> Item {
    let record = |(key, value): &(&str, &str)| {
        let rest = format!(" {key}={value}\n");
        let length = (1..5)
            .map(|digits| digits + rest.len())
            .find(|length| length.to_string().len() + rest.len() == *length);
        format!("{}{rest}", length.unwrap())
    };
    Item::new(
        "PaxHeaders/x",
        EntryType::XHeader,
        0o644,
        records.iter().map(record).collect::<String>(),
    )
}

#[test]
fn pax_names_and_sparse_files_are_read() {
    let mut map = b"2\n2\n3\n600000\n1\n".to_vec();
    map.resize(512, 0);
    let size = ("GNU.sparse.size", "700000");
    let project = project_with(&tar(&[
        Item::new(
            "pax_global_header",
            EntryType::XGlobalHeader,
            0o666,
            "13 comment=x\n",
        ),
        pax(&[
            ("path", "usr/share/pax name"),
            ("SCHILY.xattr.trusted.overlay.opaque", "y"),
        ]),
        Item::file("short", "pax"),
        pax(&[
            ("GNU.sparse.major", "1"),
            ("GNU.sparse.name", "usr/share/1.0"),
            ("GNU.sparse.realsize", "700000"),
        ]),
        Item::file(
            "usr/share/GNUSparseFile.0/1.0",
            [&map[..], b"abcd"].concat(),
        ),
        pax(&[
            size,
            ("GNU.sparse.name", "usr/share/0.1"),
            ("GNU.sparse.map", "2,3,600000,1"),
        ]),
        Item::file("usr/share/GNUSparseFile.0/0.1", "abcd"),
        pax(&[
            size,
            ("GNU.sparse.offset", "2"),
            ("GNU.sparse.numbytes", "3"),
            ("GNU.sparse.offset", "600000"),
            ("GNU.sparse.numbytes", "1"),
        ]),
        Item::file("usr/share/0.0", "abcd"),
    ]));
    project.build(&[]).succeeds();
    let image = project.image();
    assert_eq!(
        image.payload(),
        [
            "/usr/share/0.0",
            "/usr/share/0.1",
            "/usr/share/1.0",
            "/usr/share/pax name"
        ]
    );
    let mut expected = vec![0; 700_000];
    expected[2..5].copy_from_slice(b"abc");
    expected[600_000] = b'd';
    for format in ["0.0", "0.1", "1.0"] {
        assert!(
            image.bytes(&format!("/usr/share/{format}")) == expected,
            "{format}"
        );
    }
}

#[test]
fn a_later_member_replaces_an_earlier_one_but_not_its_hard_links() {
    let project = project_with(&tar(&[
        Item::executable("usr/bin/a", "old"),
        Item::hard_link("usr/bin/b", "./usr/bin/a"),
        Item::file("usr/bin/a", "new"),
    ]));
    project.build(&[]).succeeds();
    let image = project.image();
    assert_eq!(
        (
            image.text("/usr/bin/a"),
            image.text("/usr/bin/b"),
            image.mode("/usr/bin/b")
        ),
        ("new", "old", 0o755)
    );
}

#[test]
fn a_volume_label_is_passed_over() {
    let mut label = ::tar::Header::new_old();
    label.set_path("label").unwrap();
    label.set_entry_type(::tar::EntryType::new(b'V'));
    label.as_old_mut().size = [0; 12];
    label.set_cksum();
    let project =
        project_with(&[label.as_bytes(), &*tar(&[Item::file("usr/share/a", "a")])].concat());
    project.build(&[]).succeeds();
    assert_eq!(project.image().text("/usr/share/a"), "a");
}

#[test]
fn a_zip_from_windows_has_directories() {
    let project = project_with(&zip(&[Item::file("usr\\share\\a.txt", "a").mode(0)]));
    project.build(&[]).succeeds();
    assert_eq!(project.image().mode("/usr/share/a.txt"), 0o644);
}

#[test]
fn nothing_reaches_outside_the_image() {
    let outside = Project::new();
    outside.write("secret", "secret");
    let (directory, secret) = (
        outside.root().to_str().unwrap(),
        outside.path("secret").display().to_string(),
    );
    let long = format!("usr/{}", "n".repeat(256));
    let deep = format!("usr/{}x", "nested/".repeat(600));
    for (items, words) in [
        (vec![Item::file("usr/../../escape", "x")], "has a `..`"),
        (
            vec![Item::file(&format!("{directory}/escape"), "x")],
            "/escape",
        ),
        (
            vec![
                Item::symlink("usr/out", directory),
                Item::file("usr/out/escape", "x"),
            ],
            "/escape",
        ),
        (
            vec![
                Item::symlink("usr/up", "../../../etc"),
                Item::file("usr/up/passwd", "x"),
            ],
            "/etc/passwd",
        ),
        (
            vec![Item::hard_link("usr/stolen", &secret)],
            "no earlier file",
        ),
        (
            vec![
                Item::symlink("usr/a", "b"),
                Item::symlink("usr/b", "a"),
                Item::file("usr/b/x", ""),
            ],
            "loop",
        ),
        (
            vec![Item::new("usr/lib/null", EntryType::Char, 0o666, "")],
            "/usr/lib/null",
        ),
        (
            vec![Item::file("usr/bin/.wh.containerd", "")],
            ".wh.containerd",
        ),
        (
            vec![Item::file("usr/lib/os-release", "ID=x")],
            "/usr/lib/os-release",
        ),
        (vec![Item::file(&long, "")], "longer than 255 bytes"),
        (vec![Item::file(&deep, "")], "longer than 4095 bytes"),
    ] {
        let project = project_with(&tar(&items));
        project.build(&[]).fails(&[words]);
        assert!(!project.path("output/demo").exists());
    }
    project_with(&zip(&[Item::file("../escape", "x")]))
        .build(&[])
        .fails(&["has a `..`"]);
    assert_eq!(outside.digests("").len(), 1);
}

#[test]
fn a_damaged_archive_is_never_half_read() {
    let plain = tar(&items());
    let cut = |bytes: Vec<u8>| bytes[..bytes.len() * 2 / 3].to_vec();
    let mut bad_checksum = gzip(&plain);
    let at = bad_checksum.len() - 6;
    bad_checksum[at] ^= 1;
    let archives = [
        plain.clone(),
        gzip(&plain),
        zstd(&plain),
        xz(&plain),
        bzip2(&plain),
        zip(&items()),
        deb("", &items()),
        rpm(&items()),
    ];
    for archive in archives.into_iter().map(cut).chain([bad_checksum]) {
        project_with(&archive)
            .build(&[])
            .fails(&["cannot read", "payload.bin", "demo.yaml:5"]);
    }
}

#[test]
fn a_bomb_stops_at_the_limit() {
    let project = project_with(&zstd(&tar(&[Item::file(
        "usr/share/zeros",
        vec![0; 3 << 20],
    )])));
    let refused = || {
        project
            .build(&["--max-unpacked", "2MiB"])
            .fails(&["limit of 2 MiB", "--max-unpacked"])
    };
    refused();
    project.build(&["--max-unpacked", "3MiB"]).succeeds();
    // The limit holds for what the cache has, too.
    refused();

    let name = Item::new(
        "././@LongLink",
        EntryType::GNULongName,
        0,
        vec![b'a'; 17 << 20],
    );
    project_with(&zstd(&tar(&[name, Item::file("a", "")])))
        .build(&[])
        .fails(&["limit of 16 MiB"]);
}

#[test]
fn more_than_a_million_entries_are_refused() {
    let thousand = zstd(&tar(&[Item::directory("usr/a/")])[..512].repeat(1000));
    project_with(&thousand.repeat(1001))
        .build(&[])
        .fails(&["1000000 entries"]);
}
