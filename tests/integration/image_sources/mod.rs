//! Container images as sources and as bases.

mod carried;
mod producers;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use testkit::*;

/// An image's blobs, with OCI's or Docker's media types.
#[derive(Clone, Default)]
struct Blobs {
    bytes: BTreeMap<String, Vec<u8>>,
    is_docker: bool,
}

impl Blobs {
    fn add(&mut self, oci: &str, docker: &str, bytes: Vec<u8>) -> Value {
        let media_type = if self.is_docker {
            format!("application/vnd.docker.{docker}")
        } else {
            format!("application/vnd.oci.image.{oci}")
        };
        let (digest, size) = (sha256(&bytes), bytes.len());
        self.bytes.insert(digest.clone(), bytes);
        json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": size})
    }

    fn layer(&mut self, items: &[Item]) -> Value {
        self.add(
            "layer.v1.tar+gzip",
            "image.rootfs.diff.tar.gzip",
            gzip(&tar(items)),
        )
    }

    /// `platform` is such as `amd64` or `amd64/v3`.
    fn image(&mut self, platform: &str, layers: Vec<Value>) -> Value {
        let mut parts = platform.split('/');
        let platform =
            json!({"os": "linux", "architecture": parts.next(), "variant": parts.next()});
        let config = self.add(
            "config.v1+json",
            "container.image.v1+json",
            platform.to_string().into(),
        );
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
        let mut descriptor = self.add(
            "manifest.v1+json",
            "distribution.manifest.v2+json",
            manifest.to_string().into(),
        );
        descriptor["platform"] = platform;
        descriptor
    }

    /// An index whose images each say which they are.
    fn index(&mut self, platforms: &[&str], text: &str) -> Value {
        let mut image = |platform: &&str| {
            let layer = self.layer(&[Item::file("usr/share/which", format!("{platform} {text}"))]);
            self.image(platform, vec![layer])
        };
        let index = json!({"schemaVersion": 2, "manifests": platforms.iter().map(&mut image).collect::<Vec<_>>()});
        self.add(
            "index.v1+json",
            "distribution.manifest.list.v2+json",
            index.to_string().into(),
        )
    }

    fn layout(&self, tags: &[(&str, &Value)]) -> Vec<Item> {
        let tagged = |(tag, descriptor): &(&str, &Value)| {
            let mut descriptor = Value::clone(descriptor);
            descriptor["annotations"] = json!({"org.opencontainers.image.ref.name": tag});
            descriptor.as_object_mut().unwrap().remove("platform");
            descriptor
        };
        let index =
            json!({"schemaVersion": 2, "manifests": tags.iter().map(tagged).collect::<Vec<_>>()});
        let blobs = self
            .bytes
            .iter()
            .map(|(digest, bytes)| Item::file(&format!("blobs/sha256/{digest}"), bytes));
        blobs
            .chain([Item::file("index.json", index.to_string())])
            .collect()
    }

    fn write_layout(&self, project: &Project, tags: &[(&str, &Value)]) {
        for item in self.layout(tags) {
            project.write(&format!("layout/{}", item.name), item.data);
        }
    }
}

fn with_layers(layers: &[&[Item]]) -> Project {
    let (project, mut blobs) = (Project::new(), Blobs::default());
    let layers = layers.iter().map(|items| blobs.layer(items)).collect();
    let image = blobs.image("amd64", layers);
    blobs.write_layout(&project, &[("1.0", &image)]);
    project.recipe("sources: {a: {image: 'oci:layout'}}");
    project
}

fn which(project: &Project, source: &str) -> String {
    project
        .recipe(&format!("sources: {{a: {source}}}"))
        .build(&[])
        .succeeds();
    project.image().text("/usr/share/which").to_owned()
}

#[test]
fn whiteouts_act_on_lower_layers_only() {
    let file = |name: &str| Item::file(&format!("usr/share/{name}"), "");
    let project = with_layers(&[
        &[
            file("gone"),
            file("gone-too/a"),
            file("emptied/a"),
            file("kept"),
            file("was-file"),
            file("was-directory/a"),
            file("real/a"),
            Item::symlink("usr/share/link", "real"),
        ],
        &[],
        &[
            file("emptied/-new"),
            file("emptied/.wh..wh..opq"),
            file(".wh.gone"),
            file(".wh.gone-too"),
            file("own"),
            file(".wh.own"),
            file("was-file/a"),
            file("was-directory"),
            file("link/b"),
        ],
    ]);
    project.build(&[]).succeeds();
    let expected = [
        "emptied/-new",
        "kept",
        "link -> real",
        "own",
        "real/a",
        "real/b",
        "was-directory",
        "was-file/a",
    ];
    assert_eq!(
        project.image().payload(),
        expected.map(|name| format!("/usr/share/{name}"))
    );
}

#[test]
fn the_platform_the_variant_and_the_tag_are_chosen_and_never_guessed() {
    let (project, mut blobs) = (Project::new(), Blobs::default());
    let all = blobs.index(&["arm64/v8", "amd64/v3", "amd64/v1"], "all");
    let (only_v3, layer) = (blobs.index(&["amd64/v3"], "new"), blobs.layer(&[]));
    let arm = blobs.image("arm64", vec![layer]);
    let tags = [("all", &all), ("v3", &only_v3), ("arm", &arm)];
    blobs.write_layout(&project, &tags);
    project.write("saved.tgz", gzip(&tar(&blobs.layout(&tags))));
    assert_eq!(which(&project, "{image: 'oci:layout:all'}"), "amd64/v1 all");
    assert_eq!(
        which(&project, "{image: './saved.tgz:all', variant: v3}"),
        "amd64/v3 all"
    );
    for (image, words) in [
        ("layout", ["several images", "all, arm, v3"]),
        ("oci:layout:none", ["no image `none`", "all, arm, v3"]),
        ("oci:layout:v3", ["not for linux/amd64", "linux/amd64/v3"]),
        ("oci:layout:arm", ["not for linux/amd64", "linux/arm64"]),
    ] {
        project
            .recipe(&format!("sources: {{a: {{image: '{image}'}}}}"))
            .build(&[])
            .fails(&words);
    }
}

#[test]
fn dockers_older_archive_is_read_and_verified() {
    let layer = tar(&[Item::file("usr/share/which", "saved")]);
    let project = Project::new();
    let save = |layer_file: &[u8]| {
        let rootfs = json!({"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]});
        let list = json!([{"Config": "c.json", "RepoTags": ["example.org/tool:2"], "Layers": ["1/layer.tar"]}]);
        let config = json!({"os": "linux", "architecture": "amd64", "rootfs": rootfs});
        let items = [
            ("manifest.json", list.to_string().into()),
            ("c.json", config.to_string().into()),
            ("1/layer.tar", layer_file.to_vec()),
        ];
        project.write(
            "saved.tar",
            tar(&items.map(|(name, bytes): (_, Vec<u8>)| Item::file(name, bytes))),
        );
    };
    save(&layer);
    assert_eq!(
        which(
            &project,
            "{image: 'docker-archive:saved.tar:example.org/tool:2'}"
        ),
        "saved"
    );
    assert_eq!(
        project.json("output/demo/manifest.json")["sources"][0]["version"],
        "2"
    );
    save(&tar(&[Item::file("usr/share/which", "other")]));
    project.build(&[]).fails(&["`1/layer.tar` is damaged"]);
}

#[test]
fn a_layer_that_is_no_tar_is_a_named_file_or_an_error() {
    let (project, mut blobs) = (Project::new(), Blobs::default());
    let claims_tar = blobs.add("layer.v1.tar", "", noise(1, 2000));
    let mut wasm = claims_tar.clone();
    wasm["mediaType"] = json!("application/wasm");
    let mut titled = wasm.clone();
    titled["annotations"] = json!({"org.opencontainers.image.title": "app.wasm"});
    let [claims_tar, wasm, titled] =
        [claims_tar, wasm, titled].map(|layer| blobs.image("amd64", vec![layer]));
    blobs.write_layout(
        &project,
        &[
            ("claims", &claims_tar),
            ("wasm", &wasm),
            ("titled", &titled),
        ],
    );
    let build = |tag| {
        project
            .recipe(&format!(
                "sources: {{a: {{image: 'oci:layout:{tag}', files: [{{to: /usr/share/}}]}}}}"
            ))
            .build(&[])
    };
    build("claims").fails(&[&sha256(noise(1, 2000)), "tar"]);
    build("wasm").fails(&["application/wasm"]);
    build("titled").succeeds();
    assert_eq!(project.image().bytes("/usr/share/app.wasm"), noise(1, 2000));
}

#[test]
fn a_damaged_layer_is_refused_and_a_changed_layout_makes_the_lock_stale() {
    let (project, mut blobs) = (Project::new(), Blobs::default());
    let first = blobs.index(&["amd64"], "one");
    blobs.write_layout(&project, &[("1", &first)]);
    which(&project, "{image: ./layout}");
    assert_eq!(
        project.json("demo.lock")["sources"][0]["image"],
        format!("./layout@{}", first["digest"].as_str().unwrap())
    );

    let layer = project.json("demo.lock")["sources"][0]["files"][0]["sha256"]
        .as_str()
        .unwrap()
        .to_owned();
    project.write(&format!("layout/blobs/sha256/{layer}"), "damaged");
    project
        .build(&["--cache-dir", "empty"])
        .fails(&[&layer, &sha256("damaged")]);

    let second = blobs.index(&["amd64"], "two");
    blobs.write_layout(&project, &[("1", &second)]);
    project.build(&["--locked"]).fails(&["stale"]);
    assert_eq!(which(&project, "{image: ./layout}"), "amd64 two");
}

#[test]
fn a_registrys_tag_is_pinned_by_digest() {
    let mut blobs = Blobs {
        is_docker: true,
        ..Blobs::default()
    };
    let versions = ["one", "two"].map(|text| {
        blobs.index(&["arm64", "amd64"], text)["digest"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let tagged = Arc::new(Mutex::new(versions[0].clone()));
    let server = Server::new({
        let tagged = tagged.clone();
        move |request| {
            let name = request
                .path
                .rsplit('/')
                .next()
                .unwrap()
                .replace("stable", &tagged.lock().unwrap());
            let Some(bytes) = blobs.bytes.get(name.trim_start_matches("sha256:")) else {
                return Reply::status(if request.path == "/v2/" { 200 } else { 404 });
            };
            let kind = if bytes.starts_with(b"{\"manifests") {
                "manifest.list"
            } else {
                "manifest"
            };
            Reply::ok(bytes).header(
                "Content-Type",
                &format!("application/vnd.docker.distribution.{kind}.v2+json"),
            )
        }
    });
    let (project, name) = (
        Project::new(),
        format!("{}/tools/a", server.url.trim_start_matches("http://")),
    );
    project
        .recipe(&format!("sources: {{a: {{image: '{name}:stable'}}}}"))
        .build(&["--plain-http"])
        .succeeds();
    assert_eq!(
        project.json("demo.lock")["sources"][0]["image"],
        format!("{name}@{}", versions[0])
    );

    *tagged.lock().unwrap() = versions[1].clone();
    server.take_paths();
    project
        .build(&["--plain-http", "--locked", "--cache-dir", "empty"])
        .succeeds();
    assert_eq!(project.image().text("/usr/share/which"), "amd64 one");
    assert!(
        server
            .take_paths()
            .iter()
            .all(|path| !path.contains("/manifests/"))
    );
    project
        .run(&["lock", "demo.yaml", "--update", "--plain-http"])
        .succeeds();
    project.build(&["--plain-http"]).succeeds();
    assert_eq!(project.image().text("/usr/share/which"), "amd64 two");
}

#[test]
fn an_image_is_a_base_and_both_kinds_go_into_a_bundle() {
    let project = with_layers(&[
        &[
            Item::file("usr/lib/os-release", "ID=old\n"),
            Item::file("usr/share/taken", "base"),
            Item::file("usr/share/freed", "base"),
        ],
        &[
            Item::file("usr/lib/os-release", "ID=fedora\nVERSION_ID=42\n"),
            Item::file("usr/share/.wh.freed", ""),
        ],
    ]);
    let recipe = |to: &str| {
        let source = format!(
            "{{image: ./layout, files: [{{from: usr/lib/os-release, to: /usr/share/{to}}}]}}"
        );
        project.write("demo.yaml", format!("schema: 1\nname: demo\narch: amd64\nbase: {{image: ./layout}}\nsources: {{a: {source}}}\n"))
    };
    recipe("taken")
        .build(&[])
        .fails(&["shadows-base-file", "/usr/share/taken"]);
    recipe("freed").build(&[]).succeeds();
    assert_contains(
        project
            .image()
            .text("/usr/lib/extension-release.d/extension-release.demo"),
        &["ID=fedora", "VERSION_ID=42"],
    );
    assert_contains(&project.text("demo.lock"), &["base.image"]);

    project
        .run(&["bundle", "demo.yaml", "--locked", "-o", "b.tar"])
        .succeeds();
    let elsewhere = Project::new();
    elsewhere
        .write("b.tar", project.bytes("b.tar"))
        .run(&["build", "--bundle", "b.tar"])
        .succeeds();
    assert_eq!(elsewhere.digests("output"), project.digests("output"));
}
