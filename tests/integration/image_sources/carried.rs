//! `host.images`: container images that an extension carries whole.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::Value;
use testkit::mock_registry::Registry;
use testkit::*;

/// The config that each name leads to, in the archives of one architecture's sysext.
fn carried(project: &Project, arch: &str) -> BTreeMap<String, Vec<u8>> {
    let image = Image::read(&project.path(&format!("output/demo/{arch}/demo.raw")));
    let mut configs = BTreeMap::new();
    for path in image.0.keys().filter(|path| path.ends_with(".tar")) {
        assert_eq!(image.mode(path), 0o600);
        let mut members = BTreeMap::new();
        for entry in tar::Archive::new(image.bytes(path)).entries().unwrap() {
            let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
            entry.read_to_end(&mut bytes).unwrap();
            members.insert(entry.path().unwrap().display().to_string(), bytes);
        }
        let blob = |descriptor: &Value| {
            let digest = &descriptor["digest"].as_str().unwrap()["sha256:".len()..];
            let bytes = &members[&format!("blobs/sha256/{digest}")];
            assert_eq!(sha256(bytes), digest);
            bytes
        };
        let index: Value = serde_json::from_slice(&members["index.json"]).unwrap();
        for entry in index["manifests"].as_array().unwrap() {
            let manifest: Value = serde_json::from_slice(blob(entry)).unwrap();
            blob(&manifest["layers"][0]);
            let name = entry["annotations"]["io.containerd.image.name"].as_str();
            configs.insert(name.unwrap().to_owned(), blob(&manifest["config"]).clone());
        }
    }
    configs
}

fn names(project: &Project) -> Vec<String> {
    carried(project, "amd64").into_keys().collect()
}

fn with_images<'a>(project: &'a Project, images: &str) -> &'a Project {
    project.recipe(&format!("host: {{images: [{images}]}}"))
}

#[test]
fn a_registrys_image_is_locked_for_each_architecture_and_goes_into_the_sbom_and_a_bundle() {
    let (project, registry) = (Project::new(), Registry::start());
    let (first, second) = (ContainerImage::marked("1"), ContainerImage::marked("2"));
    let index = first.push(&registry, "pause", "3.10");
    let mirror = registry.as_kubernetes_mirror();
    with_images(&project, "registry.k8s.io/pause:3.10").replace(
        "demo.yaml",
        "arch: amd64",
        "arch: [amd64, arm64]",
    );
    project.build(&["--mirror", &mirror]).succeeds();
    for arch in ["amd64", "arm64"] {
        let names = [
            "registry.k8s.io/pause:3.10".to_owned(),
            format!("registry.k8s.io/pause@{index}"),
        ];
        let expected = BTreeMap::from(names.map(|name| (name, first.config(arch))));
        assert_eq!(carried(&project, arch), expected);
    }
    assert_contains(
        &project.text("output/demo/sbom.spdx.json"),
        &[&format!("pkg:oci/pause@{index}")],
    );
    let inspected = project.run(&["inspect", "output/demo"]);
    inspected.succeeds().prints(&["registry.k8s.io/pause:3.10"]);
    project.run(&["verify", "output/demo"]).succeeds();
    let expected = project.digests("output");

    second.push(&registry, "pause", "3.10");
    let locked = ["--locked", "--cache-dir", "empty", "--mirror", &mirror];
    project.build(&locked).succeeds();
    assert_eq!(project.digests("output"), expected);

    let bundle = ["bundle", "demo.yaml", "--offline", "-o", "b.tar"];
    project.run(&bundle).succeeds();
    let far = Project::new();
    far.write("b.tar", project.bytes("b.tar"));
    far.run(&["build", "--bundle", "b.tar"]).succeeds();
    assert_eq!(far.digests("output"), expected);

    let update = ["lock", "demo.yaml", "--update", "host.images.pause"];
    let update = [&update[..], &["--mirror", &mirror]].concat();
    project.run(&update).succeeds();
    project.build(&["--mirror", &mirror]).succeeds();
    let configs = carried(&project, "arm64");
    assert_eq!(
        configs["registry.k8s.io/pause:3.10"],
        second.config("arm64")
    );
}

#[test]
fn an_image_has_the_names_that_cri_looks_up() {
    let (project, registry) = (Project::new(), Registry::start());
    let index = ContainerImage::marked("").push(&registry, "library/tool", "latest");
    let mirror = registry.as_kubernetes_mirror();
    let mirror = mirror.replace("registry.k8s.io", "docker.io");
    let by_digest = format!("docker.io/library/tool@{index}");
    for (images, tags) in [
        ("tool".to_owned(), &["latest"][..]),
        (format!("'tool@{index}'"), &[]),
        (format!("'tool:2@{index}', 'tool:latest'"), &["2", "latest"]),
    ] {
        let built = with_images(&project, &images).build(&["--mirror", &mirror]);
        built.succeeds();
        let tagged = tags
            .iter()
            .map(|tag| format!("docker.io/library/tool:{tag}"));
        let expected = Vec::from_iter(tagged.chain([by_digest.clone()]));
        assert_eq!(names(&project), expected, "{images}");
    }
}

#[test]
fn a_saved_image_keeps_its_names_also_through_a_bundle() {
    let (project, image) = (Project::new(), ContainerImage::marked("saved"));
    project.write("a.tar", image.saved(&["agent:1", "example.org/agent:new"]));
    with_images(&project, "a.tar").build(&[]).succeeds();
    let both = ["docker.io/library/agent:1", "example.org/agent:new"];
    assert_eq!(names(&project), both);
    assert_eq!(carried(&project, "amd64")[both[0]], image.config("amd64"));

    let bundle = ["bundle", "demo.yaml", "-o", "b.tar", "--cache-dir", "empty"];
    project.run(&bundle).succeeds();
    let far = Project::new();
    far.write("b.tar", project.bytes("b.tar"));
    far.run(&["build", "--bundle", "b.tar"]).succeeds();
    assert_eq!(far.digests("output"), project.digests("output"));

    project.write("a.tar", image.saved(&["agent:1", "example.org/agent:2"]));
    project.build(&["--locked"]).fails(&["stale"]);
    with_images(&project, "'a.tar:2'").build(&[]).succeeds();
    assert_eq!(names(&project), ["example.org/agent:2"]);
}

#[test]
fn what_no_pod_could_run_by_name_is_refused() {
    let (project, registry) = (Project::new(), Registry::start());
    let (one, two) = (ContainerImage::marked("1"), ContainerImage::marked("2"));
    project
        .write("nameless.tar", one.saved(&[]))
        .write("one.tar", one.saved(&["agent:1"]))
        .write("two.tar", two.saved(&["agent:1"]));
    let empty = registry.add_blob("chart", "application/vnd.oci.empty.v1+json", b"{}");
    let chart = serde_json::json!({"schemaVersion": 2, "config": empty, "layers": []});
    registry.add_manifest("chart", Some("1"), &chart);
    for (images, words) in [
        ("nameless.tar", "saved without its name"),
        (
            "one.tar, two.tar",
            "have the name docker.io/library/agent:1",
        ),
        ("absent.tar", "missing-local-file"),
        (&registry.reference("chart:1"), "is not a container image"),
    ] {
        let built = with_images(&project, images).build(&[]);
        built.fails(&[words, "demo.yaml:5"]);
    }
    with_images(&project, "one.tar").replace("demo.yaml", "arch: amd64", "arch: arm64");
    project.build(&[]).fails(&["not for linux/arm64"]);
    assert!(!project.path("output/demo").exists());
}

#[test]
fn a_target_that_cannot_import_refuses_the_key_before_any_download() {
    let project = Project::new();
    for (base, words) in [
        (
            "distro: any, kubernetes: k3s",
            "/var/lib/rancher/k3s/agent/images",
        ),
        (
            "distro: any, kubernetes: rke2",
            "/var/lib/rancher/rke2/agent/images",
        ),
        ("distro: any, kubernetes: k0s", "/var/lib/k0s/images"),
        ("distro: any, runtime: cri-o", "CRI-O"),
        ("distro: talos", "Talos"),
    ] {
        with_images(&project, "registry.k8s.io/pause:3.10").replace(
            "demo.yaml",
            "distro: any",
            base,
        );
        let checked = project.run(&["check", "demo.yaml"]);
        checked.fails(&["unsupported-setting", "`host.images`", words]);
    }
}

#[test]
fn an_image_source_that_asks_for_an_archive_is_pointed_to_host_images() {
    let project = Project::new();
    project.write(
        "saved.tar",
        ContainerImage::marked("").saved(&["pause:3.8"]),
    );
    let build = |keys: &str| {
        let source = format!("sources: {{pause: {{image: saved.tar, {keys}}}}}");
        project.recipe(&source).build(&[])
    };
    for keys in [
        "unpack: false, files: [{to: /usr/share/images/pause.tar}]",
        "files: [{to: /usr/share/images/, unpack: false}]",
        "files: [{to: /usr/share/images/pause.tar}]",
    ] {
        build(keys).fails(&["`host.images`", "demo.yaml:5"]);
    }
    build("files: [{from: mark, to: /usr/share/mark.tar}]").succeeds();
}
