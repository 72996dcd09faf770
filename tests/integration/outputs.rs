//! The output directory: its manifest, its sums and what it tells Kubernetes.

use serde::Deserialize;
use serde_json::json;
use testkit::*;

const RECIPE: &str = "
version: 1.10
sources:
  runsc: {gvisor: 20261116.0}
handlers:
  runsc:
    type: gvisor
    runtime_class: {name: gvisor, overhead: {cpu: 0.5, memory: 30Mi}}
  'no': {type: runc}
nodes:
  labels: {example.org/pool: 1e3}
  taints: ['example.org/pool=on:NoSchedule', 'spot:NoExecute']
";

fn built() -> (Project, Ended) {
    let project = Project::new();
    let ended = project
        .recipe(RECIPE)
        .build(&["--mirror", &project.gvisor_mirror("20261116.0")])
        .succeeds();
    (project, ended)
}

#[test]
fn the_sums_list_every_other_file_and_the_manifest_agrees() {
    let (project, ended) = built();
    let mut files = project.digests("output/demo");
    files.remove("SHA256SUMS");
    let sums: String = files
        .iter()
        .map(|(name, digest)| format!("{digest}  {name}\n"))
        .collect();
    assert_eq!(project.text("output/demo/SHA256SUMS"), sums);

    let manifest = project.json("output/demo/manifest.json");
    assert_eq!(
        (&manifest["schema"], &manifest["name"], &manifest["version"]),
        (&json!(1), &json!("demo"), &json!("1.10"))
    );
    for artifact in manifest["artifacts"].as_array().unwrap() {
        let path = artifact["path"].as_str().unwrap();
        assert_eq!(artifact["sha256"], files[path]);
        assert_eq!(
            artifact["size"],
            project.bytes(&format!("output/demo/{path}")).len()
        );
    }
    let sysext = &manifest["artifacts"][0];
    assert_eq!(
        (&sysext["kind"], &sysext["platform"]),
        (&json!("sysext"), &json!("linux/amd64"))
    );
    ended.prints(&[
        "amd64/demo.raw",
        &files["amd64/demo.raw"],
        "Next: nodegraft ",
    ]);
}

#[test]
fn runtime_classes_select_the_handlers_label_and_tolerate_the_taints() {
    let (project, _) = built();
    let text = project.text("output/demo/kubernetes/runtimeclasses.yaml");
    let read = |document| serde_json::Value::deserialize(document).unwrap();
    let classes: Vec<_> = serde_yaml::Deserializer::from_str(&text)
        .map(read)
        .collect();
    assert_eq!(classes.len(), 2);
    assert_eq!(
        classes[1],
        json!({
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "gvisor"},
            "handler": "runsc",
            "overhead": {"podFixed": {"cpu": "0.5", "memory": "30Mi"}},
            "scheduling": {
                "nodeSelector": {"kubernetes.io/os": "linux", "runtime.feature.node.kubernetes.io/runsc": "true"},
                "tolerations": [
                    {"key": "example.org/pool", "operator": "Equal", "value": "on", "effect": "NoSchedule"},
                    {"key": "spot", "operator": "Exists", "effect": "NoExecute"},
                ],
            },
        })
    );
    // Kubernetes reads YAML 1.1, in which these words are booleans.
    assert_contains(&text, &["handler: \"no\"", "value: \"on\""]);
}

#[test]
fn node_labels_are_one_line() {
    let domain = "runtime.feature.node.kubernetes.io";
    assert_eq!(
        built().0.text("output/demo/kubernetes/node-labels"),
        format!(
            "example.org/pool=1e3,{domain}/no=true,{domain}/runsc=true,{domain}/runsc.version=20261116.0\n"
        )
    );
}

#[test]
fn the_same_inputs_give_the_same_bytes_and_only_the_epoch_is_a_time() {
    let (first, second) = (built().0, Project::new());
    second.gvisor_mirror("20261116.0");
    let mirror = format!(
        "{GVISOR_BUCKET}={}",
        Server::directory(second.path("bucket")).url
    );
    let build = |epoch: &str| {
        let mut command = second.recipe(RECIPE).command(&[
            "build",
            "demo.yaml",
            "--jobs",
            "5",
            "--mirror",
            &mirror,
        ]);
        Run::of(
            command
                .env("SOURCE_DATE_EPOCH", epoch)
                .env("TZ", "Asia/Tokyo"),
        )
    };
    build("1700000000").succeeds();
    assert_ne!(first.digests("output"), second.digests("output"));
    build("0").succeeds();
    assert_eq!(first.digests("output"), second.digests("output"));
    assert_eq!(first.text("demo.lock"), second.text("demo.lock"));
    build("yesterday").fails(&["SOURCE_DATE_EPOCH"]);
}

#[test]
fn a_rebuild_replaces_its_own_directory_whole_and_no_other() {
    let (project, _) = built();
    assert!(project.path("output/demo/oci").exists());
    project
        .recipe(&format!("{RECIPE}outputs: {{sysext: {{}}}}"))
        .build(&["--offline"])
        .succeeds();
    assert!(!project.path("output/demo/oci").exists());
    project
        .write("mine/demo/notes", "")
        .build(&["--offline", "-o", "mine"])
        .fails(&["not an output directory"]);
    project
        .write("mine/demo/SHA256SUMS", "00  notes\n")
        .write("mine/demo/manifest.json", "{}");
    project
        .build(&["--offline", "-o", "mine"])
        .fails(&["not an output directory"]);
    assert_eq!(project.digests("mine").len(), 3);

    project
        .write("output/demo/manifest.json", "damaged")
        .write("output/.rsync.partial/theirs", "");
    project.build(&["--offline"]).succeeds();
    assert!(project.path("output/.rsync.partial/theirs").exists());
}

#[test]
fn json_and_quiet_keep_the_streams_apart() {
    let (project, _) = built();
    let ended = project.build(&["--offline", "--json", "-q"]).succeeds();
    assert_eq!(
        ended.json()["builds"][0]["manifest"],
        project.json("output/demo/manifest.json")
    );
    assert_eq!(ended.stderr, "");
    let failure = project
        .recipe("sauces: {}")
        .build(&["--json"])
        .fails(&["sources"])
        .json();
    assert_eq!(failure["error"]["line"], 5);
}
