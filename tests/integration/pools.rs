//! Several recipes in one command, as the pools of one cluster.

use serde::Deserialize;
use serde_json::json;
use testkit::*;

fn build(pools: [(&str, &str); 2]) -> (Project, Run) {
    let project = Project::new();
    for (file, (name, rest)) in ["a.yaml", "b.yaml"].into_iter().zip(pools) {
        project.write(file, format!("{}{rest}\n", HEAD.replace("demo", name)));
    }
    let run = project.run(&["build", "a.yaml", "b.yaml"]);
    (project, run)
}

#[test]
fn a_shared_class_appears_once_and_tolerates_every_pool() {
    let (project, run) = build([
        (
            "spot",
            "handlers: {shared: {type: runc}, own: {type: runc}}\nnodes: {taints: ['spot:NoSchedule', 'both:NoSchedule']}",
        ),
        (
            "big",
            "handlers: {shared: {type: runc}}\nnodes: {taints: ['both:NoSchedule', 'big:NoSchedule']}",
        ),
    ]);
    run.succeeds().prints(&["output/runtimeclasses.yaml"]);
    project
        .run(&["build", "a.yaml"])
        .succeeds()
        .says(&["runtimeclasses.yaml is from an earlier"]);
    let text = project.text("output/runtimeclasses.yaml");
    let summary = |document| {
        let class = serde_json::Value::deserialize(document).unwrap();
        let tolerations = class["scheduling"]["tolerations"].as_array().unwrap();
        json!([
            class["metadata"]["name"],
            tolerations
                .iter()
                .map(|toleration| &toleration["key"])
                .collect::<Vec<_>>()
        ])
    };
    let classes: Vec<_> = serde_yaml::Deserializer::from_str(&text)
        .map(summary)
        .collect();
    assert_eq!(
        classes,
        [
            json!(["shared", ["both", "big", "spot"]]),
            json!(["own", ["spot", "both"]])
        ]
    );
}

#[test]
fn pools_that_clash_are_refused_before_anything_is_built() {
    let first = ("one", "handlers: {a: {type: runc, runtime_class: fast}}");
    for (second, words) in [
        (first, &["share the name `one`", "a.yaml, b.yaml"][..]),
        (
            ("two", "handlers: {b: {type: runc, runtime_class: fast}}"),
            &[
                "RuntimeClass `fast`",
                "`a` in one and `b`",
                "a.yaml:5",
                "b.yaml:5",
            ],
        ),
        (
            ("two", "handlers: {a: {type: io.containerd.kata.v2}}"),
            &["io.containerd.runc.v2 in one"],
        ),
        (
            (
                "two",
                "handlers: {a: {type: runc, runtime_class: {name: fast, overhead: {cpu: 1}}}}",
            ),
            &["its overhead differs"],
        ),
    ] {
        let (project, run) = build([first, second]);
        run.fails(words);
        assert!(!project.path("output").exists());
    }
}
