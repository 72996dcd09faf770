//! Makes seeds for each fuzz target in the target's own format, and runs the targets on them.
//!
//! With `NODEGRAFT_SEEDS` naming a directory, the seeds are also written there, for `fuzz/run`.

use std::path::{Path, PathBuf};

use testkit::Item;

use super::*;
use crate::image::format::{erofs, squashfs};
use crate::support::digest::Sha256;
use crate::support::disk;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn files_in(directory: &str, ending: &str) -> Vec<Vec<u8>> {
    let mut paths = disk::list(&repository(directory)).unwrap();
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect()
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    let digest = Sha256::of("").to_string();
    texts
        .iter()
        .map(|text| text.replace("DIGEST", &digest).into())
        .collect()
}

fn tar_seeds() -> Vec<Vec<u8>> {
    let long_name = format!("usr/{}", "long".repeat(40));
    let items = [
        Item::directory("usr/"),
        Item::file("usr/file", "text"),
        Item::hard_link("usr/hard", "usr/file"),
        Item::symlink("usr/link", "file"),
        Item::file(&long_name, "text"),
    ];
    let sparse = |records: &[(&str, &str)], data: &[u8]| {
        let mut builder = tar::Builder::new(Vec::new());
        let records = records.iter().map(|(key, value)| (*key, value.as_bytes()));
        builder.append_pax_extensions(records).unwrap();
        let mut header = tar::Header::new_ustar();
        header.set_mode(0o644);
        header.set_size(data.len() as u64);
        builder
            .append_data(&mut header, "usr/sparse", data)
            .unwrap();
        builder.into_inner().unwrap()
    };
    let map_and_data = format!("{:\0<512}text", "1\n4096\n4\n");
    vec![
        testkit::tar(&items),
        sparse(
            &[("GNU.sparse.size", "4100"), ("GNU.sparse.map", "4096,4")],
            b"text",
        ),
        sparse(
            &[
                ("GNU.sparse.major", "1"),
                ("GNU.sparse.minor", "0"),
                ("GNU.sparse.realsize", "4100"),
            ],
            map_and_data.as_bytes(),
        ),
    ]
}

fn image_seeds() -> Vec<Vec<u8>> {
    let mut tree = Tree::new();
    for (path, size) in [("/usr/small", 100), ("/usr/lib/large", 300 << 10)] {
        let content = Content::from_bytes(vec![b'x'; size]);
        tree.insert(
            ImagePath::fixed(path),
            TreeNode::file(content, Mode::FILE, Origin::Wiring),
        );
    }
    let link = TreeNode::symlink("small".parse().unwrap(), Origin::Wiring);
    tree.insert(ImagePath::fixed("/usr/link"), link);
    let image = |write: &dyn Fn(&std::fs::File) -> io::Result<()>| {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(file.as_file()).unwrap();
        std::fs::read(file.path()).unwrap()
    };
    vec![
        image(&|file| squashfs::write(&tree, squashfs::Compressor::None, 0, None, file, &Silent)),
        image(&|file| squashfs::write(&tree, squashfs::Compressor::Zstd, 0, None, file, &Silent)),
        image(&|file| erofs::write(&tree, erofs::Compressor::None, 0, file, &Silent)),
        image(&|file| erofs::write(&tree, erofs::Compressor::Lz4, 0, file, &Silent)),
    ]
}

fn seeds(target: &str) -> Vec<Vec<u8>> {
    match target {
        "recipe" => [
            files_in("recipes", ".yaml"),
            files_in("src/recipe/tests", ".yaml"),
        ]
        .concat(),
        "dropin" => [
            files_in("overlays/dropins", ".toml"),
            files_in("tests/lab/wiring", ".toml"),
        ]
        .concat(),
        "words" => texts(&[
            "DIGEST *./tool",
            "SHA256 (tool) = DIGEST",
            "a.b/c=d:NoSchedule",
            "1.5e3",
            "30Mi",
            "https://a/b=c",
            "example.org:5000/a/b:1@sha256:DIGEST",
            r#"ID="a\"b""#,
        ]),
        "apt" => texts(&[
            "deb [arch=amd64 signed-by=/k] https://a/b c main",
            "a (>= 1:2-3) | b:any [amd64] <!c>, d",
            "Types: deb\nURIs: https://a\nSuites: b\nComponents: main\nSigned-By:\n .\n a",
            "machine a/b login c password d",
            "Acquire { http::Proxy \"a\"; /* b */ };\n#clear c;",
            "Package: a\nVersion: 1\nProvides: b (= 1)",
            "if [ \"$1\" = configure ]; then\n update-alternatives --install /usr/bin/a a /usr/bin/b 1\nfi",
            "Suite: a\nDate: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n DIGEST 1 a",
        ]),
        "tar" => tar_seeds(),
        "image" => image_seeds(),
        "program" => vec![
            testkit::static_elf("amd64", "text"),
            testkit::static_elf("arm64", "text"),
            testkit::elf::Elf::program(&[("libc.so.6", Some("GLIBC_2.36"))]).bytes(),
        ],
        _ => panic!("the target `{target}` has no seeds"),
    }
}

/// The inputs that once broke a target. `fuzz/run` makes their directory for the first one.
fn findings(target: &str) -> Vec<Vec<u8>> {
    let mut paths = disk::list(&repository("fuzz/findings")).unwrap_or_default();
    paths.retain(|path| {
        path.file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with(target)
    });
    paths
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect()
}

#[test]
fn each_target_accepts_a_seed_and_survives_every_seed_cut_short() {
    for (name, target) in TARGETS {
        let seeds = seeds(name);
        assert!(seeds.iter().any(|seed| target(seed).is_ok()), "{name}");
        findings(name).iter().for_each(|bytes| run(name, bytes));
        for (number, seed) in seeds.iter().enumerate() {
            for sixteenths in 0..=16 {
                run(name, &seed[..seed.len() * sixteenths / 16]);
            }
            if let Some(corpus) = std::env::var_os("NODEGRAFT_SEEDS") {
                let directory = Path::new(&corpus).join(name);
                std::fs::create_dir_all(&directory).unwrap();
                std::fs::write(directory.join(format!("seed-{number}")), seed).unwrap();
            }
        }
    }
}
