//! `publish`: the flat folder, its sums and their signature, and the files that name its address.

#![allow(clippy::unwrap_used)]

mod common;

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use common::{Project, Run, assert_contains, sha256};
use pgp::composed::{
    Deserializable, DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedPublicKey,
};
use pgp::ser::Serialize;
use serde_json::{Value, json};

const URL: &str = "https://files.example.org/nodes";
const REST: &str = "
handlers: {extra: {type: runc, options: {NoNewKeyring: true}}}
nodes: {labels: {example.org/pool: 'on'}, taints: ['example.org/pool=on:NoSchedule']}
";
const LABELS: &str = "example.org/pool=on,runtime.feature.node.kubernetes.io/extra=true";

/// Builds `output/demo` from the keys in `head`.
fn build(project: &Project, head: &str) {
    project.write("demo.yaml", format!("schema: 1\n{head}{REST}"));
    project.build(&[]).succeeds();
}

fn build_version(project: &Project, version: &str) {
    let rest = "arch: [amd64, arm64]\nbase: {distro: any}";
    build(project, &format!("name: demo\nversion: {version}\n{rest}"));
}

fn built() -> Project {
    let project = Project::new();
    build_version(&project, "1.0");
    project
}

fn publish_at(project: &Project, url: &str, more: &[&str]) -> Run {
    project.run(&[&["publish", "output/demo", "site", "--url", url], more].concat())
}

fn publish(project: &Project, more: &[&str]) -> Run {
    publish_at(project, URL, more)
}

fn yaml(project: &Project, name: &str) -> Value {
    serde_yaml::from_str(&project.text(&format!("site/{name}"))).unwrap()
}

#[track_caller]
fn assert_sums_cover_the_folder(project: &Project) {
    let mut digests = project.digests("site");
    digests.retain(|name, _| !name.starts_with("SHA256SUMS"));
    let lines = digests.iter().map(|(name, it)| format!("{it}  {name}\n"));
    assert_eq!(project.text("site/SHA256SUMS"), String::from_iter(lines));
}

fn write_key(project: &Project, name: &str, passphrase: Option<&str>) {
    let mut key = SecretKeyParamsBuilder::default();
    key.key_type(KeyType::Ed25519Legacy)
        .can_sign(true)
        .can_certify(true)
        .passphrase(passphrase.map(String::from))
        .primary_user_id("Example".into());
    let key = key.build().unwrap().generate(rand::thread_rng()).unwrap();
    project.write(name, key.to_bytes().unwrap());
    project.write(
        &format!("{name}.pub"),
        key.to_public_key().to_bytes().unwrap(),
    );
}

#[track_caller]
fn assert_signed_by(project: &Project, key: &str) {
    let key = SignedPublicKey::from_bytes(&*project.bytes(&format!("{key}.pub"))).unwrap();
    let signature = DetachedSignature::from_bytes(&*project.bytes("site/SHA256SUMS.gpg")).unwrap();
    signature
        .verify(&key, &project.bytes("site/SHA256SUMS"))
        .unwrap();
}

#[test]
fn versions_and_extensions_share_a_flat_folder() {
    let project = built();
    publish(&project, &[])
        .succeeds()
        .says(&["updates go unverified"]);
    let first = project.digests("site");
    build_version(&project, "1.1");
    publish(&project, &[]).succeeds();
    build(
        &project,
        "name: demo-kvm\nversion: 3\narch: amd64\nbase: {distro: any}",
    );
    (project.run(&["publish", "output/demo-kvm", "site", "--url", URL])).succeeds();

    let all = project.digests("site");
    let changed = first.iter().filter(|(name, digest)| all[*name] != **digest);
    assert_eq!(
        Vec::from_iter(changed.map(|(name, _)| name)),
        ["SHA256SUMS"]
    );
    assert_eq!(
        Vec::from_iter(all.keys().filter(|name| name.ends_with(".raw"))),
        [
            "demo-kvm_3_x86-64.raw",
            "demo_1.0_arm64.raw",
            "demo_1.0_x86-64.raw",
            "demo_1.1_arm64.raw",
            "demo_1.1_x86-64.raw"
        ]
    );
    assert_eq!(
        all["demo_1.1_arm64.raw"],
        sha256(project.bytes("output/demo/arm64/demo.raw"))
    );
    assert_sums_cover_the_folder(&project);
    let transfer = project.text("site/demo.transfer");
    assert_contains(&transfer, &["Verify=no\n", "MatchPattern=demo_@v_%a.raw\n"]);
}

#[test]
fn a_second_run_touches_nothing() {
    use std::os::unix::fs::MetadataExt;
    let project = built();
    write_key(&project, "key", None);
    let inodes = || {
        let names = project.digests("site").into_keys();
        Vec::from_iter(names.map(|name| project.path("site").join(name).metadata().unwrap().ino()))
    };
    let run = || {
        publish(&project, &["--gpg-key", "key", "--json"])
            .succeeds()
            .json()
    };
    let (mut first, before) = (run(), inodes());
    let mut second = run();
    assert_eq!(inodes(), before);
    assert_eq!(
        [first["changed"].take(), second["changed"].take()],
        [true, false]
    );
    assert_eq!(first, second);
}

#[test]
fn a_version_keeps_its_bytes() {
    let project = built();
    publish(&project, &[]).succeeds();
    let before = project.digests("site");
    build(
        &project,
        "name: demo\nversion: 1.0\narch: amd64\nbase: {distro: debian}",
    );
    publish(&project, &[]).fails(&[
        "demo 1.0 is already published with other bytes",
        "new `version`",
    ]);
    assert_eq!(project.digests("site"), before);
}

#[test]
fn architectures_may_come_from_separate_builds() {
    let project = built();
    for arch in ["amd64", "arm64"] {
        project.build(&["--arch", arch]).succeeds();
        publish(&project, &[]).succeeds();
    }
    let apart = project.digests("site");
    project.build(&[]).succeeds();
    publish(&project, &[]).succeeds();
    assert_eq!(project.digests("site"), apart);
}

#[test]
fn damage_is_mended_and_deleted_versions_are_unlisted() {
    let project = built();
    publish(&project, &[]).succeeds();
    build_version(&project, "2");
    publish(&project, &[]).succeeds();
    fs::remove_file(project.path("site/demo_1.0_arm64.raw")).unwrap();
    fs::remove_file(project.path("site/demo_2_arm64.raw")).unwrap();
    project.write("site/demo_2_x86-64.raw", "cut short");
    project.write("site/demo_2_x86-64.install.sh", "exit 0");
    publish(&project, &[])
        .succeeds()
        .says(&["deleted: demo_1.0_arm64.raw\n"]);
    assert_sums_cover_the_folder(&project);
    assert_eq!(
        project.bytes("site/demo_2_x86-64.raw"),
        project.bytes("output/demo/amd64/demo.raw")
    );
    assert_ne!(project.text("site/demo_2_x86-64.install.sh"), "exit 0");
}

#[test]
fn what_sysupdate_cannot_follow_is_published_without_it() {
    for (version, url, reason) in [
        ("", URL, "no `version`"),
        ("version: 1~rc1", URL, "`~`"),
        ("version: 1", "s3://bucket/nodes", "`s3://`"),
    ] {
        let project = Project::new();
        build(
            &project,
            &format!("name: demo\n{version}\narch: amd64\nbase: {{distro: any}}"),
        );
        let run = publish_at(&project, url, &["--json"]).succeeds();
        let report = run.says(&["no systemd-sysupdate file", reason]).json();
        let files = report["files"].as_array().unwrap();
        assert!(files.iter().all(|file| file["kind"] != "sysupdate"));
        let of_kind = |kind| files.iter().find(|file| file["kind"] == kind).unwrap();
        let ignition = yaml(&project, of_kind("ignition")["name"].as_str().unwrap());
        let address = &of_kind("sysext")["url"];
        assert_eq!(
            ignition["storage"]["files"][0]["contents"]["source"],
            *address
        );
        assert!(
            address
                .as_str()
                .unwrap()
                .starts_with(&format!("{url}/demo"))
        );
    }
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let project = built();
    project.write("text", "no key and no certificate");
    write_key(&project, "key", None);
    for (url, more, words) in [
        ("https://me:hunter2@example.org/", &[][..], "password"),
        ("https://hunter2@example.org/", &[], "user name"),
        ("https://example.org/a?token=hunter2", &[], "`?`"),
        ("me:hunter2@example.org/a", &[], "https://HOST/PATH"),
        ("example.org/a", &[], "https://HOST/PATH"),
        ("s3://bucket/a b", &[], "key prefix"),
        (URL, &["--ca", "text"], "no certificate"),
        (URL, &["--gpg-key", "text"], "no OpenPGP secret key"),
        (URL, &["--gpg-key", "key.pub"], "--export-secret-keys"),
        (URL, &["--image", "me:hunter2@example.org/a"], "--image"),
    ] {
        let run = publish_at(&project, url, more).fails(&[words]);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
    let inside = ["publish", "output/demo", "output/demo/site", "--url", URL];
    project.run(&inside).fails(&["within the output folder"]);
    project.write("output/demo/arm64/demo.raw", "changed");
    publish(&project, &[]).fails(&["arm64/demo.raw"]);
    assert!(!project.path("site").exists());

    project.build(&[]).succeeds();
    project.write("site/SHA256SUMS", format!("{}  ./a\n", sha256("")));
    publish(&project, &[]).fails(&["line 1", "bare file name"]);
    assert_eq!(project.digests("site").len(), 1);
}

#[test]
fn signed_sums_stay_signed_and_by_the_same_key() {
    let project = built();
    write_key(&project, "key", None);
    write_key(&project, "other", None);
    let run = publish(&project, &["--gpg-key", "key"]).succeeds();
    assert!(!run.stderr.contains("unverified"));
    assert_signed_by(&project, "key");
    assert_contains(&project.text("site/demo.transfer"), &["Verify=yes\n"]);
    assert_eq!(
        project.bytes("site/demo.pubring.gpg"),
        project.bytes("key.pub")
    );

    build_version(&project, "2");
    publish(&project, &[]).fails(&["would stop updating", "--gpg-key"]);
    publish(&project, &["--gpg-key", "other"]).fails(&["does not vouch"]);
    let sums = project.text("site/SHA256SUMS");
    project.write("site/demo_9_x86-64.raw", "foreign");
    project.write(
        "site/SHA256SUMS",
        format!("{sums}{}  demo_9_x86-64.raw\n", sha256("foreign")),
    );
    publish(&project, &["--gpg-key", "key"]).fails(&["does not vouch"]);
    assert!(!project.path("site/demo_2_x86-64.raw").exists());

    // The second round is a run that was cut short before its last file.
    for _ in 0..2 {
        project.write("site/SHA256SUMS", &sums);
        publish(&project, &["--gpg-key", "key"]).succeeds();
        assert_signed_by(&project, "key");
    }
}

#[test]
fn a_locked_key_takes_its_passphrase_from_the_environment() {
    let project = built();
    write_key(&project, "key", Some("sesame"));
    publish(&project, &["--gpg-key", "key"]).fails(&["NODEGRAFT_GPG_PASSPHRASE"]);
    let arguments = [
        "publish",
        "output/demo",
        "site",
        "--url",
        URL,
        "--gpg-key",
        "key",
    ];
    Run::of(
        project
            .command(&arguments)
            .env("NODEGRAFT_GPG_PASSPHRASE", "sesame"),
    )
    .succeeds();
    assert_signed_by(&project, "key");
}

/// What Butane makes of its own spellings.
fn translate(butane: &mut Value) {
    match butane {
        Value::Array(items) => items.iter_mut().for_each(translate),
        Value::Object(keys) => {
            if let Some(Value::String(text)) = keys.remove("inline") {
                let source = format!("data:;base64,{}", BASE64_STANDARD.encode(text));
                keys.insert("source".into(), source.into());
            }
            keys.values_mut().for_each(translate);
        }
        _ => {}
    }
}

#[test]
fn butane_and_ignition_say_the_same_with_the_address_and_the_digest() {
    let project = Project::new();
    build(
        &project,
        "name: demo\nversion: 1+2\narch: arm64\nbase: {distro: flatcar}",
    );
    publish_at(&project, "https://example.org/a b/$x'", &[]).succeeds();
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

    let mut butane = yaml(&project, "demo_1+2_arm64.flatcar.bu");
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
    translate(&mut butane);
    assert_eq!(butane["storage"], ignition["storage"]);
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
        json!([
            format!("--node-labels={LABELS}"),
            "--register-with-taints=example.org/pool=on:NoSchedule"
        ])
    );
    let containerd: Value =
        toml::from_str(config["spec"]["containerd"]["config"].as_str().unwrap()).unwrap();
    assert_eq!(
        containerd["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"],
        json!({"extra": {"runtime_type": "io.containerd.runc.v2", "options": {"NoNewKeyring": true, "SystemdCgroup": true}}})
    );
}

#[test]
fn each_target_gets_the_files_that_it_takes() {
    for (base, local, published) in [
        (
            "distro: any",
            "install.sh butane kops packer containerfile",
            "install.sh butane ignition cloud-init eks kops sysupdate",
        ),
        (
            "distro: ubuntu, kubernetes: k3s",
            "install.sh butane packer containerfile",
            "install.sh butane ignition cloud-init sysupdate",
        ),
        (
            "distro: amazon-linux",
            "install.sh packer containerfile",
            "install.sh cloud-init eks sysupdate",
        ),
        (
            "distro: flatcar, kubernetes: kops",
            "install.sh butane kops",
            "install.sh butane ignition kops sysupdate",
        ),
        (
            "distro: fedora-coreos",
            "install.sh butane containerfile",
            "install.sh butane ignition sysupdate",
        ),
        ("distro: talos", "talos", "talos"),
        ("distro: kairos", "kairos", "kairos"),
    ] {
        let project = Project::new();
        build(
            &project,
            &format!("name: demo\nversion: 1\narch: amd64\nbase: {{{base}}}"),
        );
        let kinds = |files: &Value, is_wanted: fn(&Value) -> bool| {
            let files = files.as_array().unwrap().iter().filter(|it| is_wanted(it));
            let mut kinds: Vec<_> = files.map(|it| it["kind"].as_str().unwrap()).collect();
            kinds.dedup();
            kinds.retain(|kind| !["sysext", "runtimeclasses", "node-labels"].contains(kind));
            kinds.retain(|kind| !kind.starts_with("daemonset"));
            kinds.join(" ")
        };
        let artifacts = &project.json("output/demo/manifest.json")["artifacts"];
        let is_local = |it: &Value| it["path"].as_str().unwrap().starts_with("install/");
        assert_eq!(kinds(artifacts, is_local), local, "{base}");
        let report = publish(&project, &["--json"]).succeeds().json();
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
fn labels_reach_k3s_kops_and_talos_in_their_own_forms() {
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

    let k3s = published(
        "distro: flatcar, kubernetes: k3s",
        "demo_1_x86-64.flatcar.bu",
    );
    let file = &k3s["storage"]["files"][1];
    assert_eq!(
        file["path"],
        "/etc/rancher/k3s/config.yaml.d/90-nodegraft-demo.yaml"
    );
    let config: Value = serde_yaml::from_str(file["contents"]["inline"].as_str().unwrap()).unwrap();
    assert_eq!(
        config,
        json!({"node-label+": Vec::from_iter(LABELS.split(',')), "node-taint+": taints})
    );
}
