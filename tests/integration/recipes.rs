//! Every shipped recipe builds, from stand-ins that have upstream's addresses and layouts.

use std::sync::LazyLock;

use testkit::github::GitHub;
use testkit::mock_registry::Registry;
use testkit::{
    ContainerImage, Image, Item, Project, Run, assert_contains, deb, gzip, sha256, static_elf, tar,
    zstd,
};

static GITHUB: LazyLock<GitHub> = LazyLock::new(releases);

const KATA_CONFIG: &str =
    "share/defaults/kata-containers/runtime-rs/configuration-qemu-runtime-rs.toml";

/// GitHub, with the releases that the recipes name.
fn releases() -> GitHub {
    let github = GitHub::start();
    let publish = |repository: &str, tag: &str, name: &str, bytes: &[u8]| {
        github.upload(repository, tag, name, bytes);
        format!("{}  {name}\n", sha256(bytes))
    };
    let (runwasi, wasmtime) = ("containerd/runwasi", "containerd-shim-wasmtime/v0.6.1");
    let nvidia = "NVIDIA/nvidia-container-toolkit";
    let (mut wasmtime_sums, mut nvidia_sums) = (String::new(), String::new());
    for (arch, uname) in [("amd64", "x86_64"), ("arm64", "aarch64")] {
        let program = |name: &str| Item::executable(name, static_elf(arch, name));
        let archive = |name, other| gzip(&tar(&[program(name), Item::file(other, "")]));

        let name = format!("crun-1.29.1-linux-{arch}");
        publish(
            "containers/crun",
            "1.29.1",
            &name,
            &static_elf(arch, "crun"),
        );
        let name = format!("youki-0.7.0-{uname}-musl.tar.gz");
        publish(
            "youki-dev/youki",
            "v0.7.0",
            &name,
            &archive("youki", "LICENSE"),
        );
        let name = format!("containerd-shim-wasmtime-{uname}-linux-musl.tar.gz");
        let shim = archive(
            "./containerd-shim-wasmtime-v1",
            "./containerd-shim-wasmtime-v1.sig",
        );
        wasmtime_sums += &publish(runwasi, wasmtime, &name, &shim);
        let name = format!("containerd-shim-spin-v2-linux-{uname}.tar.gz");
        let shim = gzip(&tar(&[program("containerd-shim-spin-v2")]));
        publish(
            "spinframework/containerd-shim-spin",
            "v0.25.1",
            &name,
            &shim,
        );

        let config = format!(
            "path = \"/opt/kata/bin/qemu-system-{uname}\"\n\
             kernel = \"/opt/kata/share/kata-containers/vmlinux.container\"\n"
        );
        let kata = tar(&[
            program("./opt/kata/runtime-rs/bin/containerd-shim-kata-v2"),
            program(&format!("./opt/kata/bin/qemu-system-{uname}")),
            Item::file("./opt/kata/share/kata-containers/vmlinux-6", "\0/opt/kata/"),
            Item::symlink(
                "./opt/kata/share/kata-containers/vmlinux.container",
                "vmlinux-6",
            ),
            Item::file(&format!("./opt/kata/{KATA_CONFIG}"), config),
            Item::symlink(
                "./opt/kata/share/defaults/kata-containers/configuration.toml",
                "configuration-qemu.toml",
            ),
            program("./opt/kata/libexec/virtiofsd"),
            program(&format!(
                "./opt/kata/bin/qemu-system-{uname}-unused-experimental"
            )),
            Item::file(
                "./opt/kata/share/kata-qemu-unused-experimental/qemu/bios.bin",
                "",
            ),
            Item::file(
                "./opt/kata/share/kata-containers/kata-unused-confidential.image",
                "",
            ),
            Item::file(
                "./opt/kata/share/kata-containers/vmlinux-unused-nvidia-gpu",
                "",
            ),
        ]);
        let name = format!("kata-static-4.1.0-{arch}.tar.zst");
        publish(
            "kata-containers/kata-containers",
            "4.1.0",
            &name,
            &zstd(&kata),
        );

        let library = format!("usr/lib/{uname}-linux-gnu/libnvidia-container.so.1");
        let packages = [
            ("libnvidia-container1", &*library),
            ("libnvidia-container1-dbg", "usr/lib/debug/unwanted"),
            ("libnvidia-container-tools", "usr/bin/nvidia-container-cli"),
            (
                "nvidia-container-toolkit",
                "usr/bin/nvidia-container-runtime-hook",
            ),
            (
                "nvidia-container-toolkit-base",
                "usr/bin/nvidia-container-runtime",
            ),
            (
                "nvidia-container-toolkit-operator-extensions",
                "usr/bin/unwanted",
            ),
        ]
        .map(|(package, file)| {
            let files = [program(file), Item::file(&format!("etc/{package}"), "")];
            let directory = format!("release-v1.19.1-stable/packages/ubuntu18.04/{arch}");
            let bytes = deb(&format!("Package: {package}\n"), &files);
            Item::file(&format!("{directory}/{package}_1.19.1-1_{arch}.deb"), bytes)
        });
        let name = format!("nvidia-container-toolkit_1.19.1_deb_{arch}.tar.gz");
        let line = publish(nvidia, "v1.19.1", &name, &gzip(&tar(&packages)));
        nvidia_sums += &line.replace("  ", "  release-v1.19.1-stable/");
    }
    publish(runwasi, wasmtime, "SHA256SUMS", wasmtime_sums.as_bytes());
    let name = "nvidia-container-toolkit_1.19.1_checksums.txt";
    publish(nvidia, "v1.19.1", name, nvidia_sums.as_bytes());
    github
}

/// A project with a copy of `recipes/`, and their names. Those that need apt are built in the lab.
fn shipped() -> (Project, Vec<String>) {
    let project = Project::new();
    let mut names = Vec::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/recipes")).unwrap() {
        let path = entry.unwrap().path();
        let file = path.file_name().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        if let Some(name) = file.strip_suffix(".yaml")
            && !text.contains(" apt: ")
        {
            project.write(file, text);
            names.push(name.to_owned());
        }
    }
    (project, names)
}

/// Returns the manifest.
fn build(project: &Project, name: &str) -> serde_json::Value {
    project.gvisor_mirror("20261109.0");
    let gvisor = project.gvisor_mirror("20261116.0");
    let recipe = format!("{name}.yaml");
    let registry = Registry::with_pause_images(&ContainerImage::marked("pause"));
    let mirrors = [gvisor, registry.as_kubernetes_mirror()];
    let mut command = project.command(&["build", &recipe]);
    command.args(GITHUB.mirrors());
    let built = Run::of(command.args(mirrors.map(|mirror| format!("--mirror={mirror}"))));
    let stderr = built.succeeds().stderr;
    assert!(!stderr.contains("warning"), "{name}: {stderr}");
    project.json(&format!("output/{name}/manifest.json"))
}

fn image(project: &Project, name: &str, arch: &str) -> Image {
    Image::read(&project.path(&format!("output/{name}/{arch}/{name}.raw")))
}

#[test]
fn every_recipe_builds_and_is_in_the_manual() {
    let (project, names) = shipped();
    assert!(names.len() > 20);
    for name in names {
        assert!(
            !project
                .text(&format!("{name}.yaml"))
                .contains("unpinned-source")
        );
        let manifest = build(&project, &name);
        assert_eq!(
            manifest["architectures"],
            serde_json::json!(["amd64", "arm64"])
        );
        let handlers = manifest["handlers"].as_array().unwrap();
        assert!(!handlers.is_empty(), "{name}");
        for handler in handlers {
            assert!(handler["version"].is_string(), "{name}: {handler}");
            assert!(handler["shim"].is_string() || handler["binary"].is_string());
        }
        project
            .run(&["verify", &format!("output/{name}")])
            .succeeds();
        assert_contains(
            include_str!("../../docs/targets.md"),
            &[&format!("{name}.yaml")],
        );
    }
}

#[test]
fn a_canary_has_its_own_programs_class_and_label() {
    let (project, _) = shipped();
    let manifest = build(&project, "gvisor-canary");
    let image = image(&project, "gvisor-canary", "amd64");
    let wanted = [("gvisor", "20261109.0"), ("gvisor-canary", "20261116.0")];
    for (index, (class, version)) in wanted.into_iter().enumerate() {
        let handler = &manifest["handlers"][index];
        assert_eq!(handler["runtime_class"], class);
        for program in ["shim", "binary"] {
            let path = handler[program].as_str().unwrap();
            assert!(image.bytes(path).ends_with(version.as_bytes()), "{path}");
        }
        let name = handler["name"].as_str().unwrap();
        let label = format!("runtime.feature.node.kubernetes.io/{name}.version");
        assert_eq!(manifest["labels"][label], version);
    }
}

#[test]
fn only_the_kvm_handler_needs_the_device() {
    let (project, _) = shipped();
    let manifest = build(&project, "gvisor-kvm");
    let devices = |index: usize| manifest["handlers"][index]["requires"]["devices"].to_string();
    assert_eq!([devices(0), devices(1)], ["[]", r#"["/dev/kvm"]"#]);
}

#[test]
fn kata_is_moved_and_its_configuration_follows() {
    let (project, _) = shipped();
    build(&project, "kata");
    for arch in ["amd64", "arm64"] {
        let image = image(&project, "kata", arch);
        assert!(!image.0.contains_key("/opt"));
        let config: toml::Table = image
            .text(&format!("/usr/lib/kata/{KATA_CONFIG}"))
            .parse()
            .unwrap();
        assert!(image.0.contains_key(config["kernel"].as_str().unwrap()));
        assert_contains(
            image.text(config["path"].as_str().unwrap()),
            &["-L /usr/lib/kata/"],
        );
        let kernel = image.bytes("/usr/lib/kata/share/kata-containers/vmlinux-6");
        assert_eq!(kernel, b"\0/opt/kata/");
        assert!(image.0.contains_key("/usr/lib/kata/libexec/virtiofsd"));
        let is_unwanted =
            |path: &&String| path.contains("unused") || path.ends_with("/configuration.toml");
        assert_eq!(image.0.keys().find(is_unwanted), None);
    }
    let classes = project.text("output/kata/kubernetes/runtimeclasses.yaml");
    assert_contains(&classes, &["memory: 320Mi", "cpu: 250m"]);
}

#[test]
fn nvidia_takes_the_four_packages_that_a_node_needs() {
    let (project, _) = shipped();
    build(&project, "nvidia");
    assert_eq!(
        image(&project, "nvidia", "arm64").payload(),
        [
            "/usr/bin/nvidia-container-cli",
            "/usr/bin/nvidia-container-runtime",
            "/usr/bin/nvidia-container-runtime-hook",
            "/usr/lib/aarch64-linux-gnu/libnvidia-container.so.1",
        ]
    );
}

#[test]
fn replace_makes_one_pass_over_text_and_links() {
    let project = Project::new();
    project.write("files/text", b"\xff a ab b\r\n");
    project.symlink("files/link", "ab").write("files/2", "");
    let recipe = |entry: &str| format!("sources: {{files: {{path: files, files: [{{{entry}}}]}}}}");
    project.recipe(&recipe("to: /usr/share/x/, replace: {a: b, ab: 2, b: ''}"));
    project.build(&[]).succeeds();
    let image = project.image();
    assert_eq!(image.bytes("/usr/share/x/text"), b"\xff b 2 \r\n");
    assert!(
        image
            .payload()
            .contains(&"/usr/share/x/link -> 2".to_owned())
    );

    for (entry, message) in [
        (
            "to: /usr/x/, replace: {c: d}",
            "no text file or link of this entry holds `c`",
        ),
        (
            "to: /usr/x/, replace: {'': d}",
            "the text to replace is empty",
        ),
        ("to: /usr/x/, replace: {a: }", "has no value"),
        ("to: /usr/x/, replace: {ab: ''}", "cannot rewrite `link`"),
        (
            "to: /usr/x, content: a, replace: {a: b}",
            "does not go with `content`",
        ),
        (
            "unpack: true, replace: {a: b}",
            "does not go with `unpack: true`",
        ),
    ] {
        project
            .recipe(&recipe(entry))
            .build(&[])
            .fails(&[message, "demo.yaml:5"]);
    }
}
