//! Images as oras, umoci, Docker and the tools for lazy pulling write them.

use serde_json::{Value, json};
use testkit::*;

use super::{Blobs, which, with_layers};

impl Blobs {
    fn manifest(&mut self, manifest: &Value) -> Value {
        self.add("manifest.v1+json", "", manifest.to_string().into())
    }

    fn titled(&mut self, title: &str, items: &[Item]) -> Value {
        let mut layer = self.add("layer.v1.tar", "", gzip(&tar(items)));
        layer["annotations"] = json!({"org.opencontainers.image.title": title});
        layer
    }

    /// What `oras push` writes, or `oras attach` if there is a subject.
    fn artifact(&mut self, layers: &[Value], subject: Option<&Value>) -> Value {
        let mut config = self.add("", "", "{}".into());
        config["mediaType"] = json!("application/vnd.oci.empty.v1+json");
        let manifest =
            json!({"schemaVersion": 2, "config": config, "layers": layers, "subject": subject});
        self.manifest(&manifest)
    }

    /// The config of a container image with these layers, which are not compressed.
    fn config(&mut self, layers: &[Value]) -> Value {
        let diff_ids: Vec<_> = layers.iter().map(|layer| &layer["digest"]).collect();
        let rootfs = json!({"type": "layers", "diff_ids": diff_ids});
        let config = json!({"os": "linux", "architecture": "amd64", "rootfs": rootfs});
        self.add("config.v1+json", "", config.to_string().into())
    }

    fn plain_layer(&mut self, text: &str) -> Value {
        self.add("layer.v1.tar", "", tar(&[says(text)]))
    }
}

fn says(text: &str) -> Item {
    Item::file("usr/share/which", text)
}

#[test]
fn archives_that_oras_pushed_stay_files_and_its_directories_are_unpacked() {
    let (project, mut blobs) = (Project::new(), Blobs::default());
    let mut directory = blobs.titled("docs", &[Item::file("docs/README", "read")]);
    directory["annotations"]["io.deis.oras.content.unpack"] = json!("true");
    let layers = [
        blobs.titled("tool-amd64.tar.gz", &[says("amd64")]),
        blobs.titled("tool-arm64.tar.gz", &[says("arm64")]),
        directory,
    ];
    let artifact = blobs.artifact(&layers, None);
    blobs.write_layout(&project, &[("1", &artifact)]);
    project.recipe("sources: {a: {image: ./layout, files: [{to: /usr/share/}]}}");
    project.build(&[]).succeeds();
    let image = project.image();
    let names = ["docs/README", "tool-amd64.tar.gz", "tool-arm64.tar.gz"];
    assert_eq!(
        image.payload(),
        names.map(|name| format!("/usr/share/{name}"))
    );
    assert_eq!(
        image.bytes("/usr/share/tool-arm64.tar.gz"),
        gzip(&tar(&[says("arm64")]))
    );

    let picked = "{image: ./layout, files: [{from: 'tool-{arch}.tar.gz', unpack: true}]}";
    assert_eq!(which(&project, picked), "amd64");
    project
        .recipe("sources: {a: {image: ./layout}}")
        .build(&[])
        .fails(&["`tool-amd64.tar.gz`", "needs a place", "unpack: true"]);

    // A lock from before the key `whole` still opens the archives, but no longer lets one win.
    let mut lock = project.json("demo.lock");
    for file in lock["sources"][0]["files"].as_array_mut().unwrap() {
        file.as_object_mut().unwrap().remove("whole");
    }
    project
        .write("demo.lock", lock.to_string())
        .build(&["--locked"])
        .fails(&["conflicting-files", "/usr/share/which"]);
}

#[test]
fn the_titles_of_a_container_images_layers_mean_nothing() {
    let (project, mut blobs) = (Project::new(), Blobs::default());
    let mut layers = ["lower", "upper"].map(|text| blobs.plain_layer(text));
    for layer in &mut layers {
        layer["annotations"] = json!({"org.opencontainers.image.title": "layer.tar"});
    }
    let config = blobs.config(&layers);
    let image = blobs.manifest(&json!({"schemaVersion": 2, "config": config, "layers": layers}));
    blobs.write_layout(&project, &[("1", &image)]);
    assert_eq!(which(&project, "{image: ./layout}"), "upper");
}

#[test]
fn a_layer_may_end_right_after_its_last_file_but_not_within_it() {
    let build = |length: usize| {
        let (project, mut blobs) = (Project::new(), Blobs::default());
        let bytes = gzip(&tar(&[says("umoci")])[..length]);
        let layer = blobs.add("layer.v1.tar+gzip", "", bytes);
        let image = blobs.image("amd64", vec![layer]);
        blobs.write_layout(&project, &[("1", &image)]);
        let run = project.recipe("sources: {a: {image: ./layout}}").build(&[]);
        (run, project)
    };
    let (run, project) = build(512 + 5);
    run.succeeds();
    assert_eq!(project.image().text("/usr/share/which"), "umoci");
    build(512 + 4).0.fails(&["cut short", "usr/share/which"]);
}

#[test]
fn a_hard_link_reaches_a_file_of_a_lower_layer() {
    let lower = [
        Item::executable("usr/lib/old", "lower"),
        Item::symlink("lib", "usr/lib"),
    ];
    let upper = [
        Item::hard_link("usr/lib/new", "lib/old"),
        Item::hard_link("usr/lib/newer", "usr/lib/new"),
        Item::file("usr/lib/.wh.old", ""),
    ];
    let project = with_layers(&[&lower, &upper]);
    project.build(&[]).succeeds();
    let image = project.image();
    assert_eq!(image.payload(), ["/usr/lib/new", "/usr/lib/newer"]);
    assert_eq!(
        (image.text("/usr/lib/newer"), image.mode("/usr/lib/newer")),
        ("lower", 0o755)
    );
    with_layers(&[&upper])
        .build(&[])
        .fails(&["/usr/lib/new is a hard link to /lib/old"]);
}

#[test]
fn the_tables_of_an_estargz_layer_are_no_files_of_the_image() {
    let project = with_layers(&[
        &[
            Item::file(".prefetch.landmark", "\x0f"),
            says("lazy"),
            Item::file("stargz.index.json", "{}"),
        ],
        &[
            Item::file(".no.prefetch.landmark", "\x0f"),
            Item::file("stargz.index.json", "{}"),
        ],
    ]);
    project.build(&[]).succeeds();
    assert_eq!(project.image().payload(), ["/usr/share/which"]);
}

#[test]
fn docker_25s_own_list_counts_where_its_oci_side_is_empty_or_differs() {
    let mut blobs = Blobs::default();
    let layers = ["lower", "upper"].map(|text| blobs.plain_layer(text));
    let config = blobs.config(&layers);
    let path = |blob: &Value| {
        blob["digest"]
            .as_str()
            .unwrap()
            .replace("sha256:", "blobs/sha256/")
    };
    let list =
        json!([{"Config": path(&config), "RepoTags": null, "Layers": layers.each_ref().map(path)}]);
    let list = Item::file("manifest.json", list.to_string());
    let mut layout_with = |layers: Value| {
        let image =
            blobs.manifest(&json!({"schemaVersion": 2, "config": config, "layers": layers}));
        blobs.layout(&[("1", &image)])
    };
    let mut without_manifests = layout_with(json!(layers));
    without_manifests.push(Item::file(
        "index.json",
        r#"{"schemaVersion":2,"manifests":null}"#,
    ));
    let without_layers = layout_with(Value::Null);
    for mut items in [
        without_manifests,
        without_layers.clone(),
        layout_with(json!([layers[0]])),
    ] {
        items.push(list.clone());
        let project = Project::new();
        project.write("saved.tar", tar(&items));
        assert_eq!(which(&project, "{image: saved.tar}"), "upper");
    }
    Project::new()
        .write("saved.tar", tar(&without_layers))
        .recipe("sources: {a: {image: saved.tar}}")
        .build(&[])
        .fails(&["no list of layers"]);
}

#[test]
fn attachments_other_forms_and_untagged_images_are_passed_over() {
    let (project, mut blobs) = (Project::new(), Blobs::default());
    let [image, mut nydus, untagged] = ["plain", "nydus", "untagged"].map(|text| {
        let layer = blobs.plain_layer(text);
        blobs.image("amd64", vec![layer])
    });
    nydus["platform"]["os.features"] = json!(["nydus.remoteimage.v1"]);
    let sbom = [blobs.titled("sbom.json", &[])];
    let (attached, loose) = (
        blobs.artifact(&sbom, Some(&image)),
        blobs.artifact(&sbom, None),
    );
    let index = json!({"schemaVersion": 2, "manifests": [loose, nydus, image]});
    let mut index = blobs.add("index.v1+json", "", index.to_string().into());
    index["annotations"] = json!({"org.opencontainers.image.ref.name": "1"});
    let mut without_platform = image.clone();
    without_platform.as_object_mut().unwrap().remove("platform");
    blobs.write_layout(&project, &[]);
    for manifests in [[untagged, index], [attached, without_platform]] {
        let listed = json!({"schemaVersion": 2, "manifests": manifests});
        project.write("layout/index.json", listed.to_string());
        assert_eq!(which(&project, "{image: ./layout}"), "plain");
    }
}
