//! What each distribution, Kubernetes distribution and runtime gets, and what it is refused.

use std::collections::BTreeMap;
use std::io::Read;

use testkit::{Project, Run, assert_contains, static_elf};

const GVISOR: &str = "sources: {runsc: {gvisor: 20260817.0}}\nhandlers: {runsc: {type: gvisor}}\n";
const RUNC: &str = "handlers: {mine: {type: runc, binary: /usr/bin/runc}}\n";
const DATA: &str = "/usr/lib/nodegraft/v1/demo";

fn run(project: &Project, command: &str, base: &str, rest: &str) -> Run {
    let head = "schema: 1\nname: demo\nversion: 1.10\narch: amd64";
    project.write("demo.yaml", format!("{head}\nbase: {{{base}}}\n{rest}\n"));
    let mirror = project.gvisor_mirror("20260817.0");
    project.run(&[command, "demo.yaml", "--mirror", &mirror])
}

fn built(base: &str, rest: &str) -> Project {
    let project = Project::new();
    run(&project, "build", base, rest).succeeds();
    project
}

/// The files and links of the OCI image's layers, a link as `-> TARGET`.
fn oci_files(project: &Project) -> BTreeMap<String, String> {
    let blob = |descriptor: &serde_json::Value| {
        let digest = descriptor["digest"].as_str().unwrap().replace(':', "/");
        format!("output/demo/oci/blobs/{digest}")
    };
    let first = |index: serde_json::Value| project.json(&blob(&index["manifests"][0]));
    let manifest = first(first(project.json("output/demo/oci/index.json")));
    let mut files = BTreeMap::new();
    for layer in manifest["layers"].as_array().unwrap() {
        let bytes = zstd::decode_all(&*project.bytes(&blob(layer))).unwrap();
        for entry in tar::Archive::new(&*bytes).entries().unwrap() {
            let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
            assert!(entry.pax_extensions().unwrap().is_none());
            entry.read_to_end(&mut bytes).unwrap();
            let text = match entry.link_name().unwrap() {
                Some(target) => format!("-> {}", target.display()),
                None => String::from_utf8_lossy(&bytes).into_owned(),
            };
            if !entry.header().entry_type().is_dir() {
                files.insert(entry.path().unwrap().display().to_string(), text);
            }
        }
    }
    files
}

fn handler<'a>(config: &'a toml::Table, plugin: &str, name: &str) -> &'a toml::Value {
    &config["plugins"][format!("io.containerd.{plugin}")]["containerd"]["runtimes"][name]
}

#[test]
fn closed_systems_are_refused_with_a_way_out() {
    let project = Project::new();
    project.write("root/etc/os-release", "ID=bottlerocket\n");
    for (base, words) in [
        ("distro: bottlerocket", ["without sysext", "amazon-linux"]),
        ("rootfs: root", ["without sysext", "amazon-linux"]),
        ("distro: COS", ["noexec", "GKE Sandbox"]),
        ("distro: windows", ["no systemd", "Linux nodes"]),
    ] {
        run(&project, "check", base, RUNC).fails(&words);
    }
}

#[test]
fn a_root_file_system_finds_its_profile() {
    for (os_release, distro, is_labelled) in [
        (
            "ID=fedora\nVARIANT_ID=coreos\nVERSION_ID=42",
            "fedora-coreos",
            true,
        ),
        ("ID=fedora\nVERSION_ID=42", "fedora", false),
        ("ID=amzn\nVERSION_ID=2023", "amazon-linux", false),
    ] {
        let project = Project::new();
        project.write("root/etc/os-release", os_release);
        run(&project, "build", "rootfs: root", GVISOR).succeeds();
        assert_eq!(
            project.json("output/demo/manifest.json")["base"]["distro"],
            distro
        );
        // squashfs's superblock says where the table of extended attributes is, if there is one.
        let image = project.bytes("output/demo/amd64/demo.raw");
        assert_eq!(image[56..64] != [0xff; 8], is_labelled, "{distro}");
        assert!(oci_files(&project).contains_key("usr/bin/runsc"));
    }
}

#[test]
fn amazon_linux_gets_gzip_unless_the_recipe_insists() {
    let compressor = |project: &Project| project.bytes("output/demo/amd64/demo.raw")[20];
    let project = built("distro: al2023", RUNC);
    assert_eq!(compressor(&project), 1);
    let rest = format!("{RUNC}outputs: {{sysext: {{compression: zstd}}}}");
    run(&project, "build", "distro: amazon-linux", &rest)
        .succeeds()
        .says(&["not known to mount squashfs with zstd"]);
    assert_eq!(compressor(&project), 6);
}

#[test]
fn what_the_kernel_cannot_mount_is_refused_before_any_download() {
    let project = Project::new();
    project.write("root/etc/os-release", "ID=debian\nVERSION_ID=13\n");
    let config = "CONFIG_SQUASHFS=m\nCONFIG_SQUASHFS_ZLIB=y\n# CONFIG_SQUASHFS_ZSTD is not set\n";
    project.write("root/boot/config-6.1", config);
    for (base, sysext, fault) in [
        (
            "distro: flatcar",
            "format: erofs",
            Some("before release 4459"),
        ),
        (
            "distro: flatcar, release: 4081.3.6",
            "format: erofs",
            Some("before release 4459"),
        ),
        ("distro: flatcar, release: 4459.2.0", "format: erofs", None),
        (
            "distro: any",
            "format: erofs, compression: xz",
            Some("`lz4` or `none`"),
        ),
        ("distro: kairos", "verity: false", Some("without verity")),
        (
            "rootfs: root",
            "compression: zstd",
            Some("CONFIG_SQUASHFS_ZSTD"),
        ),
        ("rootfs: root", "format: erofs", Some("CONFIG_EROFS_FS")),
        (
            "rootfs: root",
            "compression: gzip, verity: true",
            Some("CONFIG_DM_VERITY"),
        ),
        ("rootfs: root", "compression: gzip", None),
    ] {
        let checked = run(
            &project,
            "check",
            base,
            &format!("{RUNC}outputs: {{sysext: {{{sysext}}}}}"),
        );
        match fault {
            Some(fault) => checked.fails(&["unmountable-image", fault]),
            None => checked.succeeds(),
        };
    }
}

#[test]
fn kairos_gets_verity_under_both_names_and_wiring_for_what_it_may_run() {
    let project = built("distro: kairos", GVISOR);
    let image = project.bytes("output/demo/amd64/demo.sysext.raw");
    assert_eq!(&image[512..520], b"EFI PART");
    assert!(image == project.bytes("output/demo/amd64/demo.raw"));
    assert_contains(
        &project.text("output/demo/manifest.json"),
        &["kairos-sysext"],
    );
    let files = oci_files(&project);
    for unit in ["k3s", "k3s-agent", "k0sworker", "containerd"] {
        assert!(files.contains_key(&format!(
            "usr/lib/systemd/system/{unit}.service.d/~nodegraft.conf"
        )));
    }
}

#[test]
fn a_file_that_the_system_would_not_take_is_refused() {
    let project = Project::new();
    project.write("file", "");
    for (distro, path, check) in [
        ("kairos", "/usr/libexec/a", Some("unsupported-path")),
        ("kairos", "/opt/a", Some("unsupported-path")),
        ("kairos", "/usr/local/bin/a", Some("unsupported-path")),
        ("kairos", "/usr/share/a", None),
        ("talos", "/usr/share/a", Some("unsupported-path")),
        ("talos", "/usr/localized/a", Some("unsupported-path")),
        ("talos", "/lib/firmware/a", None),
        ("bootc", "/usr/local/bin/a", Some("stray-file")),
        ("fedora-coreos", "/opt/a", Some("stray-file")),
    ] {
        let rest = format!("sources: {{file: {{path: file, files: [{{to: {path}}}]}}}}");
        let outcome = run(&project, "build", &format!("distro: {distro}"), &rest);
        match check {
            Some(check) => outcome.fails(&[check]),
            None => outcome.succeeds(),
        };
    }
}

#[test]
fn talos_gets_its_own_kind_of_extension() {
    let project = Project::new();
    project.write_executable("files/usr/bin/crun", static_elf("amd64", "crun"));
    project.symlink("files/usr/bin/other", "/usr/bin/crun");
    let rest = "sources: {runsc: {gvisor: 20260817.0}, files: {path: files}}\n\
        handlers: {runsc: {type: gvisor}, crun: {type: runc, binary: /usr/bin/crun}}";
    for (base, plugin, versions) in [
        ("distro: talos", "cri.v1.runtime", ">= v1.8.0"),
        (
            "distro: talos, release: v1.10.2",
            "cri.v1.runtime",
            ">= v1.8.0",
        ),
        ("distro: talos, release: 1.7", "grpc.v1.cri", "< v1.8.0"),
    ] {
        run(&project, "build", base, rest).succeeds();
        assert!(!project.path("output/demo/amd64").exists());
        let mut files = oci_files(&project);
        let manifest: serde_yaml::Value =
            serde_yaml::from_str(&files.remove("manifest.yaml").unwrap()).unwrap();
        assert_eq!(manifest["version"], "v1alpha1");
        assert_eq!(manifest["metadata"]["version"], "1.10");
        assert_eq!(
            manifest["metadata"]["compatibility"]["talos"]["version"],
            versions
        );
        let part = files
            .remove("rootfs/etc/cri/conf.d/10-nodegraft-demo.part")
            .unwrap();
        assert!(
            files
                .keys()
                .all(|path| path.starts_with("rootfs/usr/local/"))
        );
        assert_eq!(
            files["rootfs/usr/local/bin/other"],
            "-> /usr/local/bin/crun"
        );

        let part: toml::Table = part.parse().unwrap();
        assert_eq!(Vec::from_iter(part.keys()), ["plugins"]);
        let file = |path: &toml::Value| &files[&format!("rootfs{}", path.as_str().unwrap())];
        let (runsc, crun) = (
            handler(&part, plugin, "runsc"),
            handler(&part, plugin, "crun"),
        );
        assert_contains(file(&runsc["runtime_path"]), &["containerd-shim-runsc-v1"]);
        let wanted = ["\"/usr/local/bin/runsc\"", "systemd-cgroup = \"false\""];
        assert_contains(file(&runsc["options"]["ConfigPath"]), &wanted);
        assert_contains(file(&crun["options"]["BinaryName"]), &["crun"]);
        assert_eq!(crun["options"]["SystemdCgroup"], false.into());
    }
    project.write_executable("files/usr/bin/crun", "#!/bin/sh\n");
    run(&project, "build", "distro: talos", rest).fails(&["talos-program", "no shell"]);
}

#[test]
fn each_distribution_is_wired_through_its_own_units() {
    for (setting, recorded, units) in [
        ("", "kubeadm containerd", "containerd"),
        ("kubernetes: kops", "kops containerd", "containerd"),
        ("kubernetes: k3s", "k3s containerd", "k3s-agent k3s"),
        (
            "kubernetes: RKE2",
            "rke2 containerd",
            "rke2-agent rke2-server",
        ),
        (
            "kubernetes: k0s",
            "k0s containerd",
            "k0scontroller k0sworker",
        ),
        ("runtime: crio", "kubeadm cri-o", "crio"),
        ("runtime: CRI-O, kubernetes: k3s", "k3s cri-o", "crio"),
    ] {
        let project = built(&format!("distro: any, {setting}"), GVISOR);
        let base = &project.json("output/demo/manifest.json")["base"];
        let words = ["kubernetes", "runtime"].map(|key| base[key].as_str().unwrap());
        assert_eq!(words.join(" "), recorded);
        let image = project.image();
        let hooked = image.0.keys().filter_map(|path| {
            let unit = path.strip_prefix("/usr/lib/systemd/system/")?;
            unit.strip_suffix(".service.d/~nodegraft.conf")
        });
        assert_eq!(Vec::from_iter(hooked).join(" "), units);
    }
}

#[test]
fn an_import_has_the_settings_in_each_schema_and_a_forced_driver() {
    let project = Project::new();
    project.write("pause.toml", "[plugins.cri]\nsandbox_image = 'pause:9'\n");
    let rest = format!("{RUNC}containerd: {{dropins: [pause.toml]}}");
    run(
        &project,
        "build",
        "distro: any, kubernetes: k0s, cgroup_driver: systemd",
        &rest,
    )
    .succeeds();
    let image = project.image();
    let file = |schema| -> toml::Table {
        image
            .text(&format!("{DATA}/containerd.{schema}.cgroupfs.toml"))
            .parse()
            .unwrap()
    };
    let (two, three) = (file(2), file(3));
    assert_eq!(
        two["plugins"]["io.containerd.grpc.v1.cri"]["sandbox_image"],
        "pause:9".into()
    );
    let images = &three["plugins"]["io.containerd.cri.v1.images"];
    assert_eq!(images["pinned_images"]["sandbox"], "pause:9".into());
    let options = &handler(&three, "cri.v1.runtime", "mine")["options"];
    assert_eq!(options["SystemdCgroup"], true.into());
}

#[test]
fn cri_o_gets_a_drop_in_of_its_own() {
    let project = Project::new();
    project.write_executable("crun", static_elf("amd64", "crun"));
    let base = "distro: fedora-coreos, runtime: cri-o";
    let rest = "sources: {runsc: {gvisor: 20260817.0}, crun: {path: crun, files: [{to: /usr/bin/}]}}\n\
        handlers: {runsc: {type: gvisor}, crun: {type: runc, source: crun}}\n";
    run(&project, "check", base, rest).fails(&["CRI-O on fedora-coreos gives pods SELinux labels"]);
    run(
        &project,
        "build",
        base,
        &format!("{rest}containerd: {{enable_selinux: false}}"),
    )
    .succeeds();
    let image = project.image();
    let wanted = toml::toml! {
        [crio.runtime]
        selinux = false
        [crio.runtime.runtimes.crun]
        runtime_type = "oci"
        runtime_path = "/usr/bin/crun"
        runtime_root = "/run/crio-crun"
        monitor_path = ""
        [crio.runtime.runtimes.runsc]
        runtime_type = "vm"
        runtime_path = "/usr/bin/containerd-shim-runsc-v1"
        runtime_root = "/run/crio-runsc"
        runtime_config_path = "/usr/lib/nodegraft/v1/demo/runsc.systemd.toml"
    };
    assert_eq!(
        image
            .text(&format!("{DATA}/crio.conf.systemd.toml"))
            .parse(),
        Ok(wanted)
    );
    assert_contains(
        image.text(&format!("{DATA}/runsc.systemd.toml")),
        &["grouping = true"],
    );
}

#[test]
fn what_cannot_work_there_is_refused_with_the_reason() {
    let project = Project::new();
    project.write("cni.toml", "[plugins.cri.cni]\nbin_dir = '/opt/cni'\n");
    project.write(
        "hosts.toml",
        include_str!("../../overlays/dropins/registries.toml"),
    );
    project.write(
        "mirror.toml",
        "plugins.cri.registry.mirrors.a.endpoint = ['https://b']",
    );
    let (crio, talos) = ("distro: any, runtime: cri-o", "distro: talos");
    let with = |more: &str| format!("{RUNC}{more}");
    let runc = |keys: &str| format!("handlers: {{a: {{type: runc, {keys}}}}}");
    for (base, rest, reason) in [
        (
            crio,
            with("containerd: {dropins: [cni.toml]}"),
            "the nodes run CRI-O",
        ),
        (crio, runc(""), "CRI-O needs the path"),
        (
            crio,
            runc("options: {NoNewKeyring: true}"),
            "nothing for containerd's `NoNewKeyring`",
        ),
        (
            crio,
            runc("containerd: {snapshotter: native}"),
            "nothing for containerd's `snapshotter`",
        ),
        (
            "distro: any, runtime: crio, kubernetes: kops",
            with(""),
            "kops runs containerd",
        ),
        (
            "distro: any, kubernetes: k3s",
            with("containerd: {dropins: [cni.toml]}"),
            "CNI plug-ins itself",
        ),
        (
            "distro: any, kubernetes: rke2",
            with("containerd: {dropins: [mirror.toml]}"),
            "certificates itself",
        ),
        (
            talos,
            with("containerd: {dropins: [hosts.toml]}"),
            "certificates itself",
        ),
        (
            crio,
            "handlers: {a: {type: io.containerd.wasmtime.v1}}".to_owned(),
            "does not end in `-v2`",
        ),
        ("distro: any, kubernetes: talos", with(""), "kubeadm"),
        (
            talos,
            with("units: [a.service]"),
            "no systemd to start units",
        ),
        (talos, with("outputs: {sysext: true}"), "takes no sysext"),
        (talos, with("outputs: {oci: false}"), "takes no sysext"),
        (
            talos,
            runc("options: {SystemdCgroup: true}"),
            "no systemd to manage cgroups",
        ),
        (
            "distro: talos, cgroup_driver: systemd",
            with(""),
            "no systemd to manage cgroups",
        ),
        (
            "distro: talos, kubernetes: k3s",
            with(""),
            "distribution of its own",
        ),
        ("distro: talos, runtime: crio", with(""), "containerd alone"),
    ] {
        run(&project, "check", base, &rest).fails(&[reason, "-->"]);
    }
}
