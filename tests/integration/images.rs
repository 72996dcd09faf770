//! The sysext and the OCI layout hold exactly the tree that went in, as other implementations read them.

use std::io::Read;

use serde_json::{Value, json};
use testkit::generated::{
    BLOCK, Model, Modeller, Seen, Shape, assert_same, prepare, without_hard_links,
};
use testkit::{Found, Project, Run, noise, sha256, static_elf};

const RAW: &str = "output/demo/amd64/demo.raw";

/// Returns a blob of the layout, verified against its descriptor.
fn blob(project: &Project, descriptor: &Value) -> Vec<u8> {
    let digest = descriptor["digest"].as_str().unwrap();
    let bytes = project.bytes(&format!(
        "output/demo/oci/blobs/{}",
        digest.replace(':', "/")
    ));
    assert_eq!(format!("sha256:{}", sha256(&bytes)), digest);
    assert_eq!(descriptor["size"], bytes.len());
    bytes
}

fn document(project: &Project, descriptor: &Value) -> Value {
    let bytes = blob(project, descriptor);
    let mut value: Value = serde_json::from_slice(&bytes).unwrap();
    value.sort_all_objects();
    assert_eq!(
        str::from_utf8(&bytes).unwrap(),
        value.to_string(),
        "not canonical"
    );
    value
}

fn tag(project: &Project) -> Value {
    let tags = project.json("output/demo/oci/index.json");
    assert_eq!(tags["manifests"].as_array().unwrap().len(), 1);
    tags["manifests"][0].clone()
}

/// The manifest of the index's image with this number.
fn image(project: &Project, number: usize) -> Value {
    document(
        project,
        &document(project, &tag(project))["manifests"][number],
    )
}

/// Returns each layer's tar, verified against its `diff_id`.
fn tars(project: &Project, image: &Value) -> Vec<Vec<u8>> {
    let unpack = |layer: &Value| {
        let (packed, mut tar) = (blob(project, layer), Vec::new());
        match layer["mediaType"]
            .as_str()
            .unwrap()
            .strip_prefix("application/vnd.oci.image.layer.v1.")
        {
            Some("tar") => tar = packed,
            Some("tar+zstd") => tar = zstd::decode_all(&*packed).unwrap(),
            // This decoder stops after one gzip member, so a layer of several would fail its `diff_id`.
            Some("tar+gzip") => drop(
                flate2::read::GzDecoder::new(&*packed)
                    .read_to_end(&mut tar)
                    .unwrap(),
            ),
            other => panic!("{other:?}"),
        }
        tar
    };
    let tars: Vec<_> = image["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(unpack)
        .collect();
    let diff_ids: Vec<_> = tars
        .iter()
        .map(|tar| format!("sha256:{}", sha256(tar)))
        .collect();
    assert_eq!(
        document(project, &image["config"])["rootfs"]["diff_ids"],
        json!(diff_ids)
    );
    tars
}

fn names(tar: &[u8]) -> Vec<String> {
    let mut archive = tar::Archive::new(tar);
    let entries = archive.entries().unwrap();
    entries
        .map(|entry| String::from_utf8(entry.unwrap().path_bytes().into()).unwrap())
        .collect()
}

fn model_of_tar(tar: &[u8]) -> Model {
    let mut modeller = Modeller::default();
    for entry in tar::Archive::new(tar).entries().unwrap() {
        let mut entry = entry.unwrap();
        let header = entry.header().clone();
        assert_eq!(
            [header.uid(), header.gid(), header.mtime()].map(Result::unwrap),
            [0; 3]
        );
        let path = String::from_utf8(entry.path_bytes().into()).unwrap();
        let link = String::from_utf8(entry.link_name_bytes().unwrap_or_default().into()).unwrap();
        match header.entry_type() {
            tar::EntryType::Directory => modeller.add(&path, Seen::Directory),
            tar::EntryType::Symlink => modeller.add(&path, Seen::Symlink(link)),
            tar::EntryType::Link => modeller.hard_link(&path, &link),
            tar::EntryType::Regular => {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).unwrap();
                modeller.file(&path, header.mode().unwrap(), sha256(bytes), &path);
            }
            other => panic!("{other:?} at {path}"),
        }
    }
    modeller.finish()
}

fn model_of_sysext(project: &Project) -> Model {
    let mut modeller = Modeller::default();
    for (path, found) in project.image().0 {
        match found {
            Found::Directory => modeller.add(&path, Seen::Directory),
            Found::Symlink(target) => modeller.add(&path, Seen::Symlink(target)),
            Found::File { mode, bytes } => modeller.file(&path, mode.into(), sha256(bytes), &path),
        }
    }
    modeller.finish()
}

fn model_of_inspect(project: &Project) -> Model {
    let report = project
        .run(&["inspect", RAW, "--files", "--json"])
        .succeeds()
        .json();
    let mut modeller = Modeller::default();
    for file in report["files"].as_array().unwrap() {
        let text = |key: &str| file[key].as_str().unwrap();
        let (path, mode) = (text("path"), u32::from_str_radix(text("mode"), 8).unwrap());
        match text("type") {
            "directory" => modeller.add(path, Seen::Directory),
            "symlink" => modeller.add(path, Seen::Symlink(text("target").into())),
            _ => modeller.file(path, mode, text("sha256").into(), path),
        }
    }
    modeller.finish()
}

/// backhand refuses a link's target of more than 255 bytes, which Linux allows.
const FOR_BACKHAND: Shape = Shape {
    longest_link_target: 255,
    ..Shape::USUAL
};

fn generated_trees_come_back(seeds: std::ops::Range<u64>, sysext: &str, oci: &str) {
    for seed in seeds {
        let project = Project::new();
        let outputs = format!("{{sysext: {{compression: {sysext}}}, oci: {{compression: {oci}}}}}");
        let expected = prepare(&project, seed, FOR_BACKHAND, &outputs);
        project.build(&[]).succeeds();
        let layer = &tars(&project, &image(&project, 0))[0];
        assert_same(
            &model_of_tar(layer),
            &expected,
            &format!("tar, seed {seed}"),
        );
        let expected = without_hard_links(expected);
        assert_same(
            &model_of_sysext(&project),
            &expected,
            &format!("backhand, seed {seed}"),
        );
        assert_same(
            &model_of_inspect(&project),
            &expected,
            &format!("inspect, seed {seed}"),
        );
        assert_eq!(project.bytes(RAW).len() % 4096, 0);
    }
}

#[test]
fn generated_trees_come_back_from_zstd() {
    generated_trees_come_back(0..3, "zstd", "zstd");
}

#[test]
fn generated_trees_come_back_from_gzip() {
    generated_trees_come_back(3..5, "gzip", "gzip");
}

#[test]
fn generated_trees_come_back_from_xz_and_from_no_compression() {
    generated_trees_come_back(5..6, "xz", "none");
    generated_trees_come_back(6..7, "none", "none");
}

#[test]
fn long_link_targets_come_back() {
    let project = Project::new();
    let expected = prepare(&project, 8, Shape::USUAL, "{sysext: {}, oci: {}}");
    project.build(&[]).succeeds();
    assert_same(
        &model_of_tar(&tars(&project, &image(&project, 0))[0]),
        &expected,
        "tar",
    );
    assert_same(
        &model_of_inspect(&project),
        &without_hard_links(expected),
        "inspect",
    );
}

/// Only our own reader opens these formats here. In the lab, the kernel reads them.
#[test]
fn generated_trees_come_back_from_erofs_lz4_and_disk_images() {
    for (seed, (settings, format, compression)) in (9..).zip([
        ("format: erofs", "erofs", "lz4"),
        ("format: erofs, verity: true", "erofs", "lz4"),
        ("format: erofs, compression: none", "erofs", "none"),
        ("compression: lz4, verity: true", "squashfs", "lz4"),
    ]) {
        let project = Project::new();
        let outputs = format!("{{sysext: {{{settings}}}}}");
        let expected = without_hard_links(prepare(&project, seed, Shape::USUAL, &outputs));
        project.build(&[]).succeeds();
        assert_same(&model_of_inspect(&project), &expected, settings);
        let report = project.run(&["inspect", RAW, "--json"]).succeeds().json();
        assert_eq!(report["image"]["format"], format);
        assert_eq!(report["image"]["compression"], compression);
        assert_eq!(project.bytes(RAW).len() % 4096, 0);
    }
}

#[test]
fn erofs_shrinks_text_and_stores_copies_once() {
    let project = Project::new();
    let size = |compression| {
        project.recipe(&format!(
            "sources: {{tree: {{path: tree}}}}\noutputs: {{sysext: {{format: erofs, compression: {compression}}}}}"
        ));
        project.build(&[]).succeeds();
        project.bytes(RAW).len()
    };
    for number in 0..4 {
        project.write(&format!("tree/usr/share/noise-{number}"), noise(1, BLOCK));
    }
    let before = size("lz4");
    assert!(before < BLOCK * 3 / 2);
    assert_eq!(size("none"), before);
    let text: String = (0..40_000)
        .map(|n| format!("this is line {n} of the text\n"))
        .collect();
    project.write("tree/usr/share/text", &text);
    assert!(size("none") >= before + text.len());
    assert!(size("lz4") < before + text.len() / 3);
}

#[test]
fn neither_threads_nor_the_cache_change_a_byte() {
    for outputs in [
        "{sysext: {}, oci: {}}",
        "{sysext: {compression: gzip}, oci: {compression: gzip}}",
        "{sysext: {format: erofs, verity: true}}",
    ] {
        let project = Project::new();
        prepare(&project, 7, Shape::USUAL, outputs);
        project.build(&["--jobs", "1", "-o", "one"]).succeeds();
        project.build(&["--jobs", "3", "-o", "warm"]).succeeds();
        project
            .build(&["--jobs", "9", "-o", "nine", "--cache-dir", "other"])
            .succeeds();
        assert_eq!(project.digests("warm"), project.digests("one"));
        assert_eq!(project.digests("nine"), project.digests("one"));
    }
}

#[test]
fn copies_and_zeros_take_no_room_in_the_sysext() {
    let project = Project::new();
    let (large, small) = (noise(1, 2 * BLOCK), noise(2, BLOCK / 2));
    for number in 0..4 {
        project.write(&format!("tree/usr/share/large-{number}"), &large);
        project.write(&format!("tree/usr/share/small-{number}"), &small);
    }
    project.write("tree/usr/share/zeros", vec![0; 8 * BLOCK]);
    project.recipe("sources: {tree: {path: tree}}\noutputs: {sysext: {compression: none}}");
    project.build(&[]).succeeds();
    assert!(project.bytes(RAW).len() < 3 * BLOCK);
    assert_eq!(project.image().bytes("/usr/share/large-3"), large);
    assert!(!project.path("output/demo/oci").exists());
}

#[test]
fn each_source_is_a_layer_that_only_its_own_files_change() {
    let project = Project::new();
    project
        .write("a/usr/share/demo/a", "a")
        .write("b/usr/share/demo/b", "b");
    project.recipe("sources: {a: {path: a}, b: {path: b}}\noutputs: {oci: {}}");
    project.build(&[]).succeeds();
    assert!(!project.path("output/demo/amd64").exists());
    let before = image(&project, 0);
    let layers: Vec<_> = tars(&project, &before)
        .iter()
        .map(|tar| names(tar))
        .collect();
    assert_eq!(layers.len(), 3);
    assert_eq!(
        layers[0],
        ["usr/", "usr/share/", "usr/share/demo/", "usr/share/demo/a"]
    );
    assert_eq!(
        layers[1],
        ["usr/", "usr/share/", "usr/share/demo/", "usr/share/demo/b"]
    );
    assert!(layers[2].contains(&"usr/lib/extension-release.d/extension-release.demo".into()));
    let history = &document(&project, &before["config"])["history"];
    assert_eq!(history[1]["created_by"], "nodegraft: source b (path)");
    assert_eq!(history[2]["created_by"], "nodegraft: wiring");

    // The file keeps its size and name, so a `diff_id` that was cached by those would be wrong.
    project
        .write("a/usr/share/demo/a", "A")
        .build(&[])
        .succeeds();
    let after = image(&project, 0);
    tars(&project, &after);
    assert_ne!(after["layers"][0], before["layers"][0]);
    assert_eq!(after["layers"][1], before["layers"][1]);
}

#[test]
fn one_tag_names_an_index_over_the_architectures() {
    let project = Project::new();
    for arch in ["amd64", "arm64"] {
        project.write_executable(&format!("{arch}/usr/bin/tool"), static_elf(arch, ""));
    }
    project.write("common/usr/share/text", "text");
    let recipe = "schema: 1\nname: demo\nversion: 1.0+site\narch: [arm64, amd64]\nbase: {distro: any}\n\
                  sources: {common: {path: common}, tool: {path: '{arch}'}}\n";
    project.write("demo.yaml", recipe);
    let mut build = project.command(&["build", "demo.yaml"]);
    Run::of(build.env("SOURCE_DATE_EPOCH", "1700000000")).succeeds();

    assert_eq!(
        project.json("output/demo/oci/oci-layout"),
        json!({"imageLayoutVersion": "1.0.0"})
    );
    let tag = tag(&project);
    assert_eq!(
        tag["annotations"],
        json!({"org.opencontainers.image.ref.name": "1.0_site"})
    );
    let index = document(&project, &tag);
    assert_eq!(
        index["annotations"]["org.opencontainers.image.version"],
        "1.0+site"
    );
    for (number, arch) in ["amd64", "arm64"].into_iter().enumerate() {
        assert_eq!(
            index["manifests"][number]["platform"],
            json!({"os": "linux", "architecture": arch})
        );
        let config = document(&project, &image(&project, number)["config"]);
        assert_eq!(config["architecture"], arch);
        assert_eq!(config["created"], "2023-11-14T22:13:20Z");
    }
    let [amd64, arm64] = [0, 1].map(|number| image(&project, number)["layers"].clone());
    assert_eq!(amd64[0], arm64[0]);
    assert_ne!(amd64[1], arm64[1]);
    // Five layers, two configs, two manifests and the index, and nothing half written.
    assert_eq!(project.digests("output/demo/oci").len(), 10 + 2);
}

#[test]
fn a_format_that_cannot_be_written_is_refused_at_its_line() {
    let project = Project::new();
    project.write("tree/usr/share/text", "text");
    for (outputs, word) in [
        ("{sysext: {format: erofs, compression: zstd}}", "`lz4`"),
        ("{sysext: {format: erofs, compression: gzip}}", "`lz4`"),
        ("{sysext: {format: erofs, compression: xz}}", "`lz4`"),
        ("{oci: {compression: xz}}", "gzip"),
    ] {
        project.recipe(&format!(
            "sources: {{tree: {{path: tree}}}}\noutputs: {outputs}"
        ));
        project.build(&[]).fails(&[word, "demo.yaml:6"]);
        assert!(!project.path("output/demo").exists());
    }
}
