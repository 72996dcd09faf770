//! `init` writes a recipe that builds.

use std::fs;
use std::path::Path;

use testkit::{Project, assert_contains};

#[test]
fn the_recipe_builds_for_every_distribution() {
    let listed = Project::new().run(&["init", "--list", "--json"]).succeeds();
    let listed = listed.json();
    let usable = listed["distros"].as_array().unwrap().iter();
    let usable = usable.filter(|entry| entry["refusal"].is_null());
    let usable = usable.map(|entry| entry["distro"].as_str().unwrap());
    assert_eq!(usable.clone().count(), 9);
    for distro in usable.chain(["Debian", "FCOS"]) {
        let project = Project::new();
        let mirror = project.gvisor_mirror("20261116.0");
        project
            .run(&["init", "--distro", distro])
            .succeeds()
            .prints(&["nodegraft build gvisor.yaml"]);
        let turns_off_selinux = project
            .text("gvisor.yaml")
            .contains("enable_selinux: false");
        assert_eq!(turns_off_selinux, distro == "flatcar");
        project
            .run(&[
                "build",
                "gvisor.yaml",
                "--arch",
                "amd64",
                "--mirror",
                &mirror,
            ])
            .succeeds();
        let handler = &project.json("output/gvisor/manifest.json")["handlers"][0];
        assert_eq!(handler["version"], "20261116.0");
        assert!(handler["binary"].as_str().unwrap().ends_with("/bin/runsc"));
    }
}

#[test]
fn a_closed_system_is_listed_and_refused() {
    let project = Project::new();
    let listed = project.run(&["init", "--list"]).succeeds();
    listed.prints(&["Talos Linux", "bottlerocket   cannot be extended"]);
    let refused = project.run(&["init", "--distro", "bottlerocket"]);
    refused.fails(&["without sysext", "custom Bottlerocket variant"]);
    assert!(!project.path("gvisor.yaml").exists());
}

#[test]
fn any_valid_name_gives_a_valid_recipe() {
    for (argument, file) in [
        ("sandbox.yaml", "sandbox.yaml"),
        ("null", "null.yaml"),
        ("007", "007.yaml"),
    ] {
        let project = Project::new();
        let result = project.run(&["init", argument, "--json"]).succeeds().json();
        assert_eq!(result["recipe"], file);
        project.run(&["check", file]).succeeds();
    }
}

#[test]
fn the_lines_that_are_commented_out_work_too() {
    let project = Project::new();
    project.run(&["init"]).succeeds();
    let mut text = project.text("gvisor.yaml");
    for line in ["arch:", "nodes:", "  taints:"] {
        assert!(text.contains(&format!("\n# {line}")));
        text = text.replace(&format!("\n# {line}"), &format!("\n{line}"));
    }
    project.write("gvisor.yaml", text);
    project.replace("gvisor.yaml", "# kubernetes:", "kubernetes:");
    project.run(&["check", "gvisor.yaml"]).succeeds();
}

#[test]
fn nothing_is_overwritten_or_left_behind() {
    let project = Project::new();
    project.write("gvisor.yaml", "mine");
    let before = project.digests("");
    project
        .run(&["init"])
        .fails(&["gvisor.yaml exists already"]);
    project
        .run(&["init", "../up"])
        .exits(2)
        .says(&["extension name"]);
    project
        .run(&["init", "a", "--distro", "debain"])
        .exits(2)
        .says(&["debian"]);
    assert_eq!(project.digests(""), before);
}

#[test]
fn each_shipped_recipe_is_there_under_its_name() {
    let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("recipes");
    for entry in fs::read_dir(shipped).unwrap() {
        let path = entry.unwrap().path();
        let file = path.file_name().unwrap().to_str().unwrap();
        if !file.ends_with(".yaml") {
            continue;
        }
        let project = Project::new();
        project.run(&["init", file]).succeeds();
        assert!(
            file == "gvisor.yaml" || project.bytes(file) == fs::read(&path).unwrap(),
            "src/cli/shipped.rs lacks {file}"
        );
        // The quick start's base is the machine that runs the test.
        if file != "quickstart.yaml" {
            project.run(&["check", file]).succeeds();
        }
    }
}

#[test]
fn a_shipped_recipe_takes_a_distribution_and_keeps_an_existing_parent() {
    let project = Project::new();
    project
        .run(&["init", "crun", "--distro", "fcos"])
        .succeeds();
    assert_contains(&project.text("crun.yaml"), &["distro: fedora-coreos\n"]);
    let refused = project.run(&["init", "gvisor-flatcar", "--distro", "debian"]);
    refused.fails(&["`--distro` cannot change"]);
    project.write("gvisor.yaml", "mine");
    let written = project.run(&["init", "gvisor-k3s"]).succeeds();
    written.prints(&["Wrote gvisor-k3s.yaml\n"]);
    assert_eq!(project.text("gvisor.yaml"), "mine");
}
