//! The files that tell each kind of node where the image is.

use serde_json::{Value, json};

use super::{build, built, publish, publish_at, yaml};
use testkit::{Project, assert_contains, sha256};

const LABELS: &str = "example.org/pool=on,runtime.feature.node.kubernetes.io/extra=true";

#[test]
fn butane_and_ignition_have_the_address_and_the_digest() {
    let project = Project::new();
    build(
        &project,
        "name: demo\nversion: 1+2\narch: arm64\nbase: {distro: flatcar}",
    );
    publish_at(
        &project,
        "https://example.org/a b/$x'",
        &["--unsigned-updates"],
    )
    .succeeds();
    let mut ignition = project.json("site/demo_1+2_arm64.ign");
    let stored = "/opt/extensions/demo/demo_1+2_arm64.raw";
    assert_eq!(
        ignition["storage"]["files"][0],
        json!({"path": stored, "mode": 384, "overwrite": true, "contents": {
            "source": "https://example.org/a%20b/$x'/demo_1%2B2_arm64.raw",
            "verification": {"hash": format!("sha256-{}", sha256(project.bytes("site/demo_1+2_arm64.raw")))},
        }})
    );
    assert_eq!(
        ignition["storage"]["links"],
        json!([{"path": "/etc/extensions/demo.raw", "target": stored, "overwrite": true}])
    );
    assert_eq!(ignition["ignition"].take(), json!({"version": "3.3.0"}));

    let butane = yaml(&project, "demo_1+2_arm64.flatcar.bu");
    assert_eq!(
        [&butane["variant"], &butane["version"]],
        ["flatcar", "1.0.0"]
    );
    assert_contains(
        &butane.to_string(),
        &[
            LABELS,
            "--register-with-taints=example.org/pool=on:NoSchedule",
        ],
    );
    assert_eq!(
        butane["storage"]["files"][0],
        ignition["storage"]["files"][0]
    );
    assert_contains(
        &project.text("site/demo.transfer"),
        &["Path=https://example.org/a%%20b/$x'/\n"],
    );
}

#[test]
fn eks_user_data_carries_the_handler_and_the_labels() {
    let project = built();
    publish_at(&project, "s3://bucket", &[]).succeeds();
    let text = project.text("site/demo_1.0_x86-64.eks-user-data.txt");
    assert!(text.len() < 4 << 10, "EC2 takes 16 KiB in all");
    let parts: Vec<_> = text.split("\n--==nodegraft==").collect();
    let digest = sha256(project.bytes("output/demo/amd64/demo.raw"));
    let fetch = format!("fetch s3://bucket/demo_1.0_x86-64.raw {digest}");
    assert_contains(parts[1], &["text/x-shellscript", "aws s3 cp", &fetch]);

    let config: Value = serde_yaml::from_str(parts[2].split_once("\n\n").unwrap().1).unwrap();
    assert_eq!(
        config["spec"]["kubelet"]["flags"],
        json!([format!("--node-labels={LABELS}")])
    );
    let containerd: Value =
        toml::from_str(config["spec"]["containerd"]["config"].as_str().unwrap()).unwrap();
    assert_eq!(
        containerd["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"],
        json!({"extra": {"runtime_type": "io.containerd.runc.v2", "options": {"NoNewKeyring": true, "SystemdCgroup": true}}})
    );
}

#[test]
fn the_distribution_chooses_the_files_and_kubernetes_adds_and_removes_some() {
    for (base, local, published) in [
        (
            "distro: any",
            "install.sh butane kops packer containerfile",
            "install.sh butane ignition cloud-init eks kops sysupdate",
        ),
        (
            "distro: any, kubernetes: k3s",
            "install.sh butane packer containerfile",
            "install.sh butane ignition cloud-init sysupdate",
        ),
        (
            "distro: flatcar, kubernetes: kops",
            "install.sh butane kops",
            "install.sh butane ignition kops sysupdate",
        ),
        ("distro: kairos", "kairos", "kairos"),
    ] {
        let project = Project::new();
        build(
            &project,
            &format!("name: demo\nversion: 1\narch: amd64\nbase: {{{base}}}"),
        );
        let kinds = |files: &Value, is_wanted: fn(&Value) -> bool| {
            let files = files
                .as_array()
                .unwrap()
                .iter()
                .filter(|file| is_wanted(file));
            let mut kinds: Vec<_> = files.map(|file| file["kind"].as_str().unwrap()).collect();
            kinds.dedup();
            kinds.retain(|kind| !["sysext", "runtimeclasses", "node-labels"].contains(kind));
            kinds.retain(|kind| !kind.starts_with("daemonset"));
            kinds.join(" ")
        };
        let artifacts = &project.json("output/demo/manifest.json")["artifacts"];
        let is_local = |file: &Value| file["path"].as_str().unwrap().starts_with("install/");
        assert_eq!(kinds(artifacts, is_local), local, "{base}");
        let report = publish(&project, &["--json", "--unsigned-updates"])
            .succeeds()
            .json();
        assert_eq!(kinds(&report["files"], |_| true), published, "{base}");
    }
}

#[test]
fn the_overlay_images_reference_reaches_bootc_and_talos() {
    const IMAGE: &str = "registry.example.org/nodes/demo:1";
    for (distro, file) in [("bootc", "Containerfile"), ("talos", "talos-imager.sh")] {
        let project = Project::new();
        build(
            &project,
            &format!("name: demo\nversion: 1\narch: amd64\nbase: {{distro: {distro}}}"),
        );
        publish(&project, &["--image", IMAGE]).succeeds();
        assert_contains(
            &project.text(&format!("site/demo_1.{file}")),
            &[&format!("={IMAGE}\n")],
        );
    }
}

#[test]
fn a_bare_repository_gets_the_tag_that_push_gave() {
    let project = Project::new();
    build(&project, "name: demo\nversion: 1.0\nbase: {distro: bootc}");
    publish(&project, &["--image", "registry.example.org/demo"]).succeeds();
    let text = project.text("site/demo_1.0.Containerfile");
    assert!(
        text.contains("OVERLAY=registry.example.org/demo:1.0\n"),
        "{text}"
    );
}

#[test]
fn what_nodes_cannot_follow_or_others_could_read_is_pointed_out() {
    let project = Project::new();
    let head = "name: demo\nversion: 1.0\nbase: {distro: any}
containerd: {dropins: [login.toml]}\nallow: [credentials-in-image]\noutputs: {sysext: {verity: true}}";
    project.write(
        "login.toml",
        "plugins.cri.registry.configs.a.auth.password = 'b'",
    );
    build(&project, head);
    let words = [
        "a file for root alone",
        "without its dm-verity root hash",
        "no systemd-sysupdate file",
    ];
    publish(&project, &[]).succeeds().says(&words);
    let said = publish(&built(), &["--unsigned-updates"]).succeeds().stderr;
    assert!(words.iter().all(|word| !said.contains(word)), "{said}");
}

#[test]
fn labels_reach_kops_and_talos_in_their_own_forms() {
    let published = |base: &str, name: &str| {
        let project = Project::new();
        build(
            &project,
            &format!("name: demo\nversion: 1\narch: amd64\nbase: {{{base}}}"),
        );
        publish(&project, &[]).succeeds();
        yaml(&project, name)
    };
    let labels =
        json!({"example.org/pool": "on", "runtime.feature.node.kubernetes.io/extra": "true"});
    let taints = json!(["example.org/pool=on:NoSchedule"]);

    let kops = published(
        "distro: debian, kubernetes: kops",
        "demo_1_x86-64.kops.yaml",
    );
    assert_eq!(
        [&kops["spec"]["nodeLabels"], &kops["spec"]["taints"]],
        [&labels, &taints]
    );

    let talos = published("distro: talos", "demo_1.talos-patch.yaml");
    assert_eq!(talos["machine"]["nodeLabels"], labels);
    assert_eq!(
        talos["machine"]["kubelet"]["extraConfig"]["registerWithTaints"],
        json!([{"key": "example.org/pool", "value": "on", "effect": "NoSchedule"}])
    );
}

#[test]
fn both_forms_of_the_talos_patch_raise_the_sysctl_that_gvisor_needs() {
    let project = Project::new();
    let mirror = project.gvisor_mirror("20261116.0");
    project
        .recipe(
            "sources: {runsc: {gvisor: 20261116.0}}
handlers: {runsc: {type: gvisor}}
nodes: {taints: ['pool=on:NoSchedule']}",
        )
        .replace("demo.yaml", "distro: any", "distro: talos");
    project.build(&["--mirror", &mirror]).succeeds();
    let documents = |name: &str| -> Vec<Value> {
        let text = project.text(&format!("output/demo/install/{name}"));
        let parse = |document| serde_yaml::from_str(document).unwrap();
        text.split("---\n").map(parse).collect()
    };
    // Talos's documentation gives this value for gVisor, and Talos takes it only as a string.
    let sysctls = json!({"user.max_user_namespaces": "11255"});
    let labels = json!({
        "runtime.feature.node.kubernetes.io/runsc": "true",
        "runtime.feature.node.kubernetes.io/runsc.version": "20261116.0",
    });
    let kubelet =
        json!({"registerWithTaints": [{"key": "pool", "value": "on", "effect": "NoSchedule"}]});
    let machine =
        json!({"sysctls": sysctls, "nodeLabels": labels, "kubelet": {"extraConfig": kubelet}});
    assert_eq!(documents("talos-patch.yaml"), [json!({"machine": machine})]);
    assert_eq!(
        documents("talos-patch-1.14.yaml"),
        [
            json!({"machine": {"sysctls": sysctls}}),
            json!({"apiVersion": "v1alpha1", "kind": "KubeNodeConfig", "labels": labels}),
            json!({"apiVersion": "v1alpha1", "kind": "KubeletConfig", "config": kubelet}),
        ]
    );
}

#[test]
fn only_nodes_that_merge_the_image_get_a_file() {
    let names = |files: Vec<String>| {
        let known = ["fcos", "flatcar", "eks"].into_iter();
        Vec::from_iter(known.filter(|word| files.iter().any(|file| file.contains(word)))).join(" ")
    };
    for (base, os_release, local, published) in [
        ("distro: any", "", "fcos flatcar", "fcos flatcar eks"),
        (
            "distro: any, runtime: cri-o",
            "",
            "fcos flatcar",
            "fcos flatcar",
        ),
        ("distro: debian, release: 12", "", "", ""),
        ("rootfs: root", "ID=debian\nVERSION_ID=12", "", ""),
        ("rootfs: root", "ID=rocky\nVERSION_ID=9.5", "", ""),
        ("rootfs: root", "ID=fedora\nVERSION_ID=42", "fcos", "fcos"),
        ("rootfs: root", "ID=amzn\nVERSION_ID=2023", "", "eks"),
    ] {
        let project = Project::new();
        project.write("root/usr/lib/os-release", os_release);
        project.write_executable("root/usr/bin/systemd-sysext", "");
        project.write("payload/usr/share/demo/file", "");
        let sources = "sources: {payload: {path: payload}}";
        project.write(
            "demo.yaml",
            format!("schema: 1\nname: demo\narch: amd64\nbase: {{{base}}}\n{sources}"),
        );
        project.build(&[]).succeeds();
        publish(&project, &[]).succeeds();
        let files_in = |directory| names(project.digests(directory).into_keys().collect());
        assert_eq!(
            files_in("output/demo/install"),
            local,
            "{base} {os_release}"
        );
        assert_eq!(files_in("site"), published, "{base} {os_release}");
    }
}
