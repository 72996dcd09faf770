//! `--set-version`, `--revision`, and the digests by which a provenance names its recipe and pins.

use serde_json::Value;
use testkit::{Project, sha256};

use super::{publish_package, repository, run};

fn parameters(project: &Project, output: &str) -> Value {
    let provenance = project.json(&format!("{output}/provenance.json"));
    provenance["predicate"]["buildDefinition"]["externalParameters"].clone()
}

#[test]
fn a_set_version_is_the_extensions_and_no_sources() {
    let project = Project::new();
    project.write("tool-1.5", "text");
    project.recipe(
        "version: '1.5'\nsources: {tool: {path: 'tool-{version}', files: [{to: /usr/share/a}]}}",
    );
    run(&project, "build --set-version v7.1 --revision 4f2a9c1").succeeds();
    let manifest = project.json("output/demo/manifest.json");
    assert_eq!(manifest["version"], "v7.1");
    assert_eq!(manifest["sources"][0]["version"], "1.5");
    assert_eq!(parameters(&project, "output/demo")["revision"], "4f2a9c1");
    run(&project, "verify --rebuild").succeeds();
    let raw = "verify output/demo/amd64/demo.raw --rebuild";
    run(&project, raw).fails(&["the rebuild differs"]);
    run(&project, &format!("{raw} --set-version v7.1")).succeeds();

    run(&project, "build --set-version refs/tags/v7").exits(2);
    for revision in ["", "a\nb", "https://me:hunter2@a.test/pools.git"] {
        let refused = project.build(&["--revision", revision]);
        assert!(!refused.fails(&["--revision"]).stderr.contains("hunter2"));
    }
}

#[test]
fn a_revision_changes_no_sysext() {
    let (project, _server) = repository();
    run(&project, "build --revision one -o one").succeeds();
    run(&project, "build --revision two -o two").succeeds();
    assert_eq!(
        project.digests("one/web/amd64"),
        project.digests("two/web/amd64")
    );
    let diff = run(&project, "diff one two --json").succeeds().json();
    assert_eq!(diff["identical"], true);
}

#[test]
fn the_recipes_digest_follows_what_it_says_and_not_how() {
    let project = Project::new();
    let digest = |text: &str| {
        project.write("demo.yaml", text);
        let checked = run(&project, "check demo.yaml --json").succeeds().json();
        checked["sha256"].as_str().unwrap().to_owned()
    };
    let plain = "schema: 1\nname: demo\nbase: {distro: any}\narch: [amd64]
handlers: {a: {type: io.containerd.a.v2, options: {Level: 1}}}\n";
    let as_json = r#"{"arch":["amd64"],"base":{"distro":"any"},"handlers":{"a":{"options":{"Level":"1"},"type":"io.containerd.a.v2"}},"name":"demo","schema":"1"}"#;
    assert_eq!(digest(plain), sha256(as_json));
    project.write("base.yaml", plain.replace("demo", "other") + "version: 3\n");
    let split =
        "# A pool\r\nname: 'demo'\r\nversion: null\r\narch: amd64\r\nextends: base.yaml\r\n";
    assert_eq!(digest(split), digest(plain));
    for other in ["Level: 2", "Level: '1'"] {
        assert_ne!(digest(&plain.replace("Level: 1", other)), digest(plain));
    }
    let with_source = |login: &str| {
        let url = format!("https://{login}a.test/a.tar");
        digest(&format!(
            "{plain}sources: {{a: {{url: '{url}', sha256: '{}'}}}}",
            sha256("")
        ))
    };
    assert_eq!(with_source("me:hunter2@"), with_source(""));
}

#[test]
fn a_provenance_names_its_own_recipe_and_pins() {
    let (project, _server) = repository();
    run(&project, "build -o before").succeeds();
    let checked = run(&project, "check pools/storage.yaml --json").succeeds();
    let before = parameters(&project, "before/storage");
    assert_eq!(
        before["recipe"]["digest"]["sha256"],
        checked.json()["sha256"]
    );
    publish_package(&project, "2.0");
    run(&project, "lock --update").succeeds();
    run(&project, "build").succeeds();
    let after = parameters(&project, "output/storage");
    assert_eq!(after["recipe"], before["recipe"]);
    assert_ne!(after["pins"], before["pins"]);
    // Another pool's pins are in the same lock, and change nothing here.
    assert_eq!(project.digests("output/web"), project.digests("before/web"));
}
