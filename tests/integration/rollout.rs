//! The DaemonSet's image and manifests, as `publish --image` writes them.

use std::collections::BTreeMap;
use std::io::Read;

use serde::Deserialize;
use serde_json::{Value, json};
use testkit::mock_registry::{Registry, refusal};
use testkit::{Project, Run, sha256};

const IMAGE: &str = "example.org/nodes/demo";
const ARCHIVE: &str = "site/demo_1.0+a.daemonset.oci.tar";
const INSTALL: &str = "site/demo_1.0+a.daemonset.yaml";
const REMOVE: &str = "site/demo_1.0+a.daemonset-remove.yaml";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn built(nodes: &str) -> Project {
    let project = Project::new();
    let head = "schema: 1\nname: demo\nversion: 1.0+a\narch: [amd64, arm64]\nbase: {distro: any}";
    let rest = format!("handlers: {{extra: {{type: runc}}}}\nnodes: {{{nodes}}}");
    project.write("demo.yaml", format!("{head}\n{rest}\n"));
    project.build(&[]).succeeds();
    project
}

fn publish(project: &Project, flags: &[&str]) -> Run {
    let command = [
        "publish",
        "output/demo",
        "site",
        "--url",
        "https://example.org/",
    ];
    project.run(&[&command, flags].concat())
}

/// A file's objects, by kind.
fn objects(project: &Project, file: &str) -> BTreeMap<String, Value> {
    serde_yaml::Deserializer::from_str(&project.text(file))
        .map(|document| Value::deserialize(document).unwrap())
        .map(|object| (object["kind"].as_str().unwrap().to_owned(), object))
        .collect()
}

fn pod(project: &Project, file: &str) -> Value {
    objects(project, file)["DaemonSet"]["spec"]["template"]["spec"].clone()
}

fn regular_files(tar: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(tar).entries().unwrap() {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        if entry.header().entry_type().is_file() {
            files.insert(entry.path().unwrap().display().to_string(), bytes);
        }
    }
    files
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

/// Whether the scheduler would put the pod on a node with these labels.
fn accepts(pod: &Value, labels: &Value) -> bool {
    let meets = |rule: &Value| {
        let value = labels.get(rule["key"].as_str().unwrap());
        match rule["operator"].as_str().unwrap() {
            "In" => value.is_some_and(|value| rule["values"].as_array().unwrap().contains(value)),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            other => panic!("{other}"),
        }
    };
    let required =
        &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    required["nodeSelectorTerms"]
        .as_array()
        .unwrap()
        .iter()
        .any(|term| {
            term["matchExpressions"]
                .as_array()
                .unwrap()
                .iter()
                .all(meets)
        })
}

#[test]
fn the_pinned_image_has_each_sysext_and_two_scripts() {
    let project = built("");
    publish(&project, &["--image", IMAGE]).succeeds();
    let layout = regular_files(&project.bytes(ARCHIVE));
    let blob = |descriptor: &Value| {
        let digest = descriptor["digest"].as_str().unwrap();
        let bytes = &layout[&format!("blobs/{}", digest.replace(':', "/"))];
        assert_eq!(format!("sha256:{}", sha256(bytes)), digest);
        assert_eq!(descriptor["size"], bytes.len());
        bytes
    };
    let top = &parse(&layout["index.json"])["manifests"][0];
    let pinned = format!(
        "{IMAGE}:1.0_a-daemonset@{}",
        top["digest"].as_str().unwrap()
    );
    for (file, action) in [(INSTALL, "install"), (REMOVE, "remove")] {
        let container = &pod(&project, file)["containers"][0];
        assert_eq!(container["image"], pinned);
        assert_eq!(container["args"], json!([action]));
    }
    for (number, arch) in ["amd64", "arm64"].into_iter().enumerate() {
        let entry = &parse(blob(top))["manifests"][number];
        assert_eq!(entry["platform"]["architecture"], arch);
        let manifest = parse(blob(entry));
        let (config, layer) = (parse(blob(&manifest["config"])), &manifest["layers"][0]);
        assert_eq!(config["architecture"], arch);
        assert_eq!(config["rootfs"]["diff_ids"], json!([layer["digest"]]));
        let files = regular_files(blob(layer));
        let names =
            ["image.raw", "install.sh", "rollout.sh"].map(|name| format!("nodegraft/{name}"));
        assert!(files.keys().eq(&names));
        assert!(files[&names[0]] == project.bytes(&format!("output/demo/{arch}/demo.raw")));
        assert!(files[&names[1]] == project.bytes("output/demo/install/install.sh"));
    }
    let listed = format!(
        "{}  demo_1.0+a.daemonset.oci.tar",
        sha256(project.bytes(ARCHIVE))
    );
    assert!(project.text("site/SHA256SUMS").contains(&listed));
}

#[test]
fn two_builds_give_the_same_files() {
    let [first, second] = [built(""), built("")].map(|project| {
        publish(&project, &["--image", IMAGE]).succeeds();
        [ARCHIVE, INSTALL, REMOVE].map(|file| sha256(project.bytes(file)))
    });
    assert_eq!(first, second);
}

#[test]
fn without_an_image_there_is_no_daemonset() {
    let project = built("");
    publish(&project, &[]).succeeds();
    assert!(!project.text("site/SHA256SUMS").contains("daemonset"));
    for flag in [
        "--pool=a=b",
        "--at-once=3",
        "--push-image",
        "--instance=a",
        "--namespace=a",
        "--evict-all",
    ] {
        publish(&project, &[flag]).exits(2).says(&["--image"]);
    }
}

#[test]
fn it_keeps_to_the_recipes_roles_and_architectures() {
    for (roles, on_workers, on_control_planes) in [
        ("", true, false),
        ("roles: [control-plane]", false, true),
        ("roles: [worker, control-plane]", true, true),
    ] {
        let project = built(roles);
        publish(&project, &["--image", IMAGE]).succeeds();
        let pod = pod(&project, INSTALL);
        let node = |arch, label: &str| json!({"kubernetes.io/arch": arch, label: ""});
        assert_eq!(accepts(&pod, &node("arm64", "plain")), on_workers);
        assert_eq!(
            accepts(&pod, &node("amd64", CONTROL_PLANE)),
            on_control_planes
        );
        assert!(!accepts(&pod, &node("s390x", "plain")));
        let tolerations = pod["tolerations"].to_string();
        assert_eq!(tolerations.contains(CONTROL_PLANE), on_control_planes);
    }
}

#[test]
fn the_pool_the_pace_and_the_taints_reach_both_files_as_text() {
    let project = built("taints: ['a=no:NoSchedule', 'example.org/b:NoExecute']");
    let flags = [
        "--pool",
        "size=1_0,spot=",
        "--pool",
        "on=true",
        "--at-once",
        "7",
    ];
    publish(&project, &[&["--image", IMAGE], &flags[..]].concat()).succeeds();
    for file in [INSTALL, REMOVE] {
        let pod = pod(&project, file);
        assert_eq!(
            pod["nodeSelector"],
            json!({"kubernetes.io/os": "linux", "size": "1_0", "spot": "", "on": "true"})
        );
        assert_eq!(
            pod["tolerations"],
            json!([
                {"key": "a", "operator": "Equal", "value": "no", "effect": "NoSchedule"},
                {"key": "example.org/b", "operator": "Exists", "effect": "NoExecute"},
            ])
        );
        let variables = pod["containers"][0]["env"].as_array().unwrap();
        assert!(variables.contains(&json!({"name": "AT_ONCE", "value": "7"})));
        let strategy = &objects(&project, file)["DaemonSet"]["spec"]["updateStrategy"];
        assert_eq!(strategy["rollingUpdate"]["maxUnavailable"], 7);
    }
}

#[test]
fn a_bad_pool_name_or_pace_is_a_wrong_command_line() {
    let project = Project::new();
    for (flag, message) in [
        ("--pool=sandbox", "no `=`"),
        ("--pool=a b=c", "label key"),
        ("--pool=a=b/c", "label value"),
        ("--at-once=0", "--at-once"),
        ("--instance=../a", "instance name"),
        ("--namespace=a.b", "namespace"),
    ] {
        let run = publish(&project, &["--image", IMAGE, flag]);
        run.exits(2).says(&[message]);
    }
}

#[test]
fn a_label_with_two_values_is_refused() {
    publish(&built(""), &["--image", IMAGE, "--pool=a=b", "--pool=a=c"]).fails(&["`a` two values"]);
}

#[test]
fn a_second_pool_is_refused_until_it_has_an_instance() {
    let project = built("");
    publish(&project, &["--image", IMAGE, "--pool=pool=a"]).succeeds();
    let first = project.text(INSTALL);
    let second = ["--image", IMAGE, "--pool=pool=b"];
    publish(&project, &second).fails(&["`pool=a`", "`pool=b`", "--instance"]);
    publish(&project, &["--image", IMAGE]).fails(&["`pool=a`", "all nodes"]);

    publish(&project, &[&second[..], &["--instance=b"]].concat()).succeeds();
    assert_eq!(project.text(INSTALL), first);
    let of_first = objects(&project, INSTALL);
    for stem in ["daemonset", "daemonset-remove"] {
        let file = format!("site/demo_1.0+a.{stem}.b.yaml");
        assert_eq!(pod(&project, &file)["nodeSelector"]["pool"], "b");
        let of_second = objects(&project, &file);
        for (kind, object) in &of_second {
            assert_eq!(object["metadata"]["name"], "nodegraft-demo.b", "{kind}");
        }
        assert_ne!(
            of_second["DaemonSet"]["spec"]["selector"],
            of_first["DaemonSet"]["spec"]["selector"]
        );
    }
    let too_long = format!("--instance={}", "b".repeat(59));
    publish(&project, &["--image", IMAGE, &too_long]).fails(&["shorter `--instance`"]);
}

#[test]
fn the_daemonset_loses_no_architecture_by_accident() {
    let project = built("");
    publish(&project, &["--image", IMAGE]).succeeds();
    let published = [INSTALL, ARCHIVE].map(|file| project.bytes(file));
    project.build(&["--arch", "amd64"]).succeeds();
    publish(&project, &["--image", IMAGE]).fails(&["would lose arm64", "--force"]);
    assert!(published == [INSTALL, ARCHIVE].map(|file| project.bytes(file)));
}

#[test]
fn the_namespace_and_evict_all_reach_both_files_as_text() {
    let project = built("");
    let evicts_all = |file, value: &str| {
        let variable = json!({"name": "EVICT_ALL", "value": value});
        let pod = pod(&project, file);
        pod["containers"][0]["env"]
            .as_array()
            .unwrap()
            .contains(&variable)
    };
    publish(&project, &["--image", IMAGE]).succeeds();
    assert!(evicts_all(INSTALL, "false") && evicts_all(REMOVE, "false"));
    publish(
        &project,
        &["--image", IMAGE, "--namespace=007", "--evict-all"],
    )
    .succeeds();
    for file in [INSTALL, REMOVE] {
        assert!(evicts_all(file, "true"));
        assert!(!project.text(file).contains("kube-system"));
        let objects = objects(&project, file);
        assert_eq!(objects["DaemonSet"]["metadata"]["namespace"], "007");
        assert_eq!(objects["RoleBinding"]["subjects"][0]["namespace"], "007");
    }
}

#[test]
fn a_push_leaves_the_overlay_images_tag_alone() {
    let (project, registry) = (built(""), Registry::start());
    let reference = registry.reference("demo:stable");
    project.run(&["push", "output/demo", &reference]).succeeds();
    let overlay = registry.manifest("demo", "stable").unwrap();
    registry.take_requests();
    publish(&project, &["--image", &reference]).succeeds();
    assert_eq!(registry.take_requests(), [""; 0]);

    publish(&project, &["--image", &reference, "--push-image"]).succeeds();
    assert_eq!(registry.manifest("demo", "stable").unwrap(), overlay);
    let index = registry.manifest("demo", "stable-daemonset").unwrap();
    let pinned = format!("{reference}-daemonset@sha256:{}", sha256(&index));
    assert_eq!(pod(&project, INSTALL)["containers"][0]["image"], pinned);
    for entry in parse(&index)["manifests"].as_array().unwrap() {
        let image = registry.manifest("demo", entry["digest"].as_str().unwrap());
        let layer = &parse(&image.unwrap())["layers"][0]["digest"];
        let key = ("demo".to_owned(), layer.as_str().unwrap().to_owned());
        assert!(registry.state().blobs.contains_key(&key));
    }
}

#[test]
fn a_refused_push_publishes_nothing() {
    let (project, registry) = (built(""), Registry::start());
    registry.misbehave(|request| (request.method == "POST").then(|| refusal(403, "read-only")));
    let flags = ["--image", &registry.reference("demo"), "--push-image"];
    publish(&project, &flags).fails(&["cannot push"]);
    registry.assert_misbehaved();
    assert!(!project.path(INSTALL).exists());
}
