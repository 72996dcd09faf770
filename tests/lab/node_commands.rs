//! `node install`, `status` and `remove` on running nodes, and roots that `--root` prepared.

use crate::harness::{GVISOR_RELEASE, Job, Suite, Tier, build};
use testkit::Project;

/// Builds `out/FOLDER/NAME` from a recipe for any node.
fn add(project: &Project, folder: &str, name: &str, rest: &str) {
    let head = format!("schema: 1\nname: {name}\narch: amd64\nbase: {{distro: any}}\n");
    project.write("recipe.yaml", head + rest);
    build(project, &["recipe.yaml", "-o", &format!("out/{folder}")]).succeeds();
}

/// Versions of `small`, whose handler `extra` is the node's runc, and whose unit notes its version.
/// CRI does not load with the version `bad`, and `hollow` names a program that no node has.
fn small_extensions() -> Project {
    let project = Project::new();
    let plain = "extra: {type: runc}";
    for (version, handlers) in [
        ("1", plain),
        ("2", plain),
        (
            "bad",
            "extra: {type: runc, containerd: {base_runtime_spec: /etc/absent.json}}",
        ),
        (
            "hollow",
            "extra: {type: runc, options: {BinaryName: absent}}",
        ),
    ] {
        let unit = format!(
            "[Service]\nType=oneshot\nRemainAfterExit=yes\n\
             ExecStart=sh -c 'echo {version} >/run/small'\nExecStop=rm /run/small\n"
        );
        project.write("unit/usr/lib/systemd/system/small.service", unit);
        let rest = format!(
            "version: {version}\nsources: {{unit: {{path: unit}}}}\nunits: [small.service]\n\
             allow: [missing-handler-binary]\n\
             handlers: {{{handlers}}}\nnodes: {{labels: {{example.org/pool: small}}}}\n"
        );
        add(&project, version, "small", &rest);
    }
    project
}

fn job(project: &Project, script: &str) -> Job {
    Job::new(&format!(
        "{}\n{script}",
        include_str!("node_commands/common.sh")
    ))
    .nodegraft()
    .copy("out", project.path("out"))
}

#[test]
fn a_baked_root_has_the_handler_on_its_first_boot() {
    let project = small_extensions();
    // A container cannot merge an image: it gets the one that was placed as a folder.
    let bake = r#"rm "$ROOT/etc/systemd/system/sysinit.target.wants/systemd-sysext.service"
        nodegraft node install out/1/small --root "$ROOT""#;
    for flag in ["", "--copy"] {
        job(&project, include_str!("node_commands/baked.sh"))
            .prepare(&format!("{bake} {flag}"))
            .passes_on(Tier::Container, Suite::Bookworm);
    }
}

#[test]
fn status_tells_the_truth_on_each_containerd() {
    let project = small_extensions();
    for suite in Suite::ALL {
        job(&project, include_str!("node_commands/status.sh"))
            .prepare(r#"nodegraft node install out/1/small --root "$ROOT" --copy"#)
            .passes_on(Tier::Container, suite);
    }
}

#[test]
fn gvisor_is_installed_upgraded_and_removed_around_running_pods() {
    let project = small_extensions();
    for (version, rest) in [
        ("1", ""),
        ("2", ""),
        ("bad", "containerd: {base_runtime_spec: /etc/absent.json}"),
        (
            "kvm",
            "flags: {platform: kvm, platform_device_path: /dev/absent}",
        ),
    ] {
        let rest = format!(
            "version: {version}\nsources: {{runsc: {{gvisor: {GVISOR_RELEASE}}}}}\n\
             handlers:\n  runsc:\n    type: gvisor\n    {rest}\n"
        );
        add(&project, version, "gvisor", &rest);
    }
    let manual = include_str!("../../docs/node.md");
    job(&project, include_str!("node_commands/pods.sh"))
        .file(
            "manual.sh",
            manual
                .split("```sh")
                .nth(1)
                .unwrap()
                .split("```")
                .next()
                .unwrap(),
        )
        .copy("output", project.path("out/1"))
        .root_file(
            "/etc/kubernetes/node-feature-discovery/features.d/.keep",
            "",
        )
        .passes_on(Tier::Vm, Suite::Forky);
}

#[test]
fn an_old_node_survives_kills_and_failures() {
    let project = small_extensions();
    job(&project, include_str!("node_commands/failures.sh")).passes_on(Tier::Vm, Suite::Bookworm);
}
