//! `diff`

use serde_json::{Value, json};
use testkit::{Project, sha256};

const OLD: &str = "version: '1'
sources:
  runsc: {gvisor: 20260810.0}
  tree: {path: tree}
handlers:
  runsc: {type: gvisor, flags: {platform: systrap, debug: true}}
  gone: {type: runc}
containerd: {dropins: [site.toml]}
allow: [credentials-in-image]
nodes: {labels: {example.org/pool: old}}";

fn dropin(downloads: u32, password: &str) -> String {
    format!(
        "version = 2
[plugins.'io.containerd.grpc.v1.cri']
max_concurrent_downloads = {downloads}
[plugins.'io.containerd.grpc.v1.cri'.registry.configs.'example.org'.auth]
username = 'me'
password = '{password}'
"
    )
}

/// `old/demo` and `new/demo`.
fn upgrade() -> Project {
    let project = Project::new();
    project
        .write("tree/usr/share/text", "one")
        .write("tree/usr/share/gone", "");
    project
        .write("tree/usr/share/mode", "#!/bin/sh\n")
        .write("tree/usr/share/same", "");
    project.write("site.toml", dropin(3, "hunter2")).recipe(OLD);
    let mirror = project.gvisor_mirror("20260810.0");
    project
        .build(&["-o", "old", "--mirror", &mirror])
        .succeeds();

    std::fs::remove_file(project.path("tree/usr/share/gone")).unwrap();
    project
        .write("tree/usr/share/text", "two")
        .symlink("tree/usr/share/new", "text");
    project.write_executable("tree/usr/share/mode", "#!/bin/sh\n");
    let new = OLD
        .replace("'1'", "'2'")
        .replace("0810", "0817")
        .replace("systrap, debug: true", "kvm")
        .replace("gone:", "fresh:")
        .replace("pool: old", "pool: new");
    project
        .write("site.toml", dropin(9, "hunter3"))
        .recipe(&new);
    let mirror = project.gvisor_mirror("20260817.0");
    project
        .build(&["-o", "new", "--mirror", &mirror])
        .succeeds();
    project
}

#[track_caller]
fn change(diff: &Value, section: &str, name: &str) -> Value {
    let mut changes = diff[section].as_array().unwrap().iter();
    let found = changes.find(|change| change["name"].as_str().unwrap().ends_with(name));
    found.map_or(Value::Null, |change| {
        json!([change["change"], change["from"], change["to"]])
    })
}

#[test]
fn an_upgrade_shows_in_each_section() {
    let project = upgrade();
    let diff = project
        .run(&["diff", "old/demo", "new/demo", "--json"])
        .succeeds()
        .json();
    let file = |mode, text: &str| json!({"type": "file", "mode": mode, "size": text.len(), "sha256": sha256(text)});
    let script = "#!/bin/sh\n";
    for (section, name, expected) in [
        ("extension", "version", json!(["changed", "1", "2"])),
        (
            "sources",
            "runsc",
            json!(["changed", "gvisor 20260810.0", "gvisor 20260817.0"]),
        ),
        (
            "handlers",
            "gone",
            json!(["removed", "io.containerd.runc.v2", null]),
        ),
        (
            "handlers",
            "fresh",
            json!(["added", null, "io.containerd.runc.v2"]),
        ),
        ("handlers", "fresh.runtime_class", Value::Null),
        (
            "handlers",
            "runsc.version",
            json!(["changed", "20260810.0", "20260817.0"]),
        ),
        (
            "flags",
            "runsc.platform",
            json!(["changed", "systrap", "kvm"]),
        ),
        ("flags", "runsc.debug", json!(["removed", "true", null])),
        (
            "labels",
            "example.org/pool",
            json!(["changed", "old", "new"]),
        ),
        (
            "settings",
            "max_concurrent_downloads",
            json!(["changed", "3", "9"]),
        ),
        (
            "settings",
            "password",
            json!(["changed", "(hidden)", "(hidden)"]),
        ),
        (
            "files",
            "/text",
            json!(["changed", file("0644", "one"), file("0644", "two")]),
        ),
        (
            "files",
            "/mode",
            json!(["changed", file("0644", script), file("0755", script)]),
        ),
        ("files", "/gone", json!(["removed", file("0644", ""), null])),
        ("files", "/same", Value::Null),
    ] {
        assert_eq!(change(&diff, section, name), expected, "{section} {name}");
    }
    assert_eq!(diff["settings"].as_array().unwrap().len(), 2);
    assert_eq!(diff["identical"], false);

    let images = ["diff", "old/demo/amd64/demo.raw", "new/demo", "--json"];
    assert_eq!(project.run(&images).succeeds().json(), diff);
    let ended = project
        .run(&["diff", "old/demo", "new/demo"])
        .succeeds()
        .prints(&[
            "files for amd64\n",
            "~ runsc.platform  systrap -> kvm\n",
            "- /usr/share/gone",
            "+ /usr/share/new",
            "link to text\n",
        ]);
    assert!(!ended.stdout.contains("hunter"));
}

#[test]
fn the_same_tree_in_any_form_has_no_differences() {
    let project = Project::new();
    project.write("tree/usr/share/text", "one");
    project
        .recipe("sources: {tree: {path: tree}}")
        .build(&[])
        .succeeds();
    project.recipe("sources: {tree: {path: tree}}\noutputs: {oci: {compression: gzip}}");
    project.build(&["-o", "layers"]).succeeds();
    for other in ["output/demo", "output/demo/amd64/demo.raw", "layers/demo"] {
        let ended = project
            .run(&["diff", "output/demo/amd64/demo.raw", other])
            .succeeds();
        assert_eq!(ended.stdout, "No differences\n");
    }
    project
        .run(&["diff", "output/demo", "output/dmeo"])
        .fails(&["cannot read output/dmeo"]);
}

#[test]
fn only_shared_architectures_are_compared_file_by_file() {
    let project = Project::new();
    project.write("tree/usr/share/text", "one");
    let recipe = "sources: {tree: {path: tree}}";
    project.recipe(recipe);
    let both = project.text("demo.yaml").replace("amd64", "[amd64, arm64]");
    project.write("demo.yaml", both).build(&[]).succeeds();
    let diff = |old, new| project.run(&["diff", old, new, "--json"]).succeeds().json();
    let part = diff("output/demo", "output/demo/arm64/demo.raw");
    let expected = json!(["changed", ["amd64", "arm64"], ["arm64"]]);
    assert_eq!(change(&part, "extension", "architectures"), expected);
    assert_eq!((&part["files"], &part["sources"]), (&json!([]), &json!([])));
    let across = diff("output/demo/amd64/demo.raw", "output/demo/arm64/demo.raw");
    assert_eq!(
        change(&across, "files", "extension-release.demo")[0],
        "changed"
    );
}

#[test]
fn the_same_files_in_another_form_differ() {
    let project = Project::new();
    for (directory, outputs) in [
        ("old", "{sysext: {verity: true}, oci: true}"),
        ("new", "{sysext: {format: erofs}}"),
    ] {
        project.recipe(&format!(
            "handlers: {{extra: {{type: runc}}}}\noutputs: {outputs}"
        ));
        project.build(&["-o", directory]).succeeds();
    }
    let changes = [
        "[sysext, oci] -> [sysext]",
        "squashfs -> erofs",
        "zstd -> lz4",
        "unsigned -> none",
    ];
    project
        .run(&["diff", "old/demo", "new/demo"])
        .succeeds()
        .prints(&changes);
}

#[test]
fn markdown_has_a_table_for_each_part_of_each_pool() {
    let project = upgrade();
    let markdown = |old, new| project.run(&["diff", old, new, "--markdown"]).succeeds();
    let page = markdown("old", "new").prints(&[
        "### demo\n\n**extension**\n\n| | old | new |\n|---|---|---|\n",
        "| `runsc` | `gvisor 20260810.0` | `gvisor 20260817.0` |\n",
        "| `runsc.debug` | `true` |  |\n",
        "| `/usr/share/new` |  | `link to text` |\n",
    ]);
    assert!(!page.stdout.contains("hunter"));
    let one = markdown("old/demo", "new/demo").stdout;
    assert_eq!(page.stdout, format!("### demo\n\n{one}"));
    assert_eq!(
        markdown("new", "new").stdout,
        "### demo\n\nNo differences.\n"
    );
}

#[test]
fn markdown_fits_a_pull_request_and_keeps_names_as_text() {
    let project = Project::new();
    project.recipe("sources: {tree: {path: tree}}");
    project.write("tree/usr/share/same", "");
    project.build(&["-o", "old"]).succeeds();
    project.write("tree/usr/share/`a|@b`<img>", "");
    for number in 0..600 {
        project.write(&format!("tree/usr/share/z{number:0>150}"), "");
    }
    project.build(&["-o", "new"]).succeeds();
    let ended = project
        .run(&["diff", "old", "new", "--markdown"])
        .succeeds();
    let page = ended
        .prints(&[
            "| `` /usr/share/`a\\|@b`<img> `` |  |",
            "<details>",
            " more | | |",
        ])
        .stdout;
    assert!((40_000..65_536).contains(&page.len()), "{}", page.len());
}
