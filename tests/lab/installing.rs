//! The installer through both of its entry points, and `node status`, on running nodes.

mod extensions;

use crate::harness::{GVISOR_RELEASE, Job, Suite, Tier, build, repository, shell};
use testkit::{Project, golden};

/// The ways to run the installer.
pub const ENTRY_POINTS: [&str; 2] = ["nodegraft", "install.sh"];

/// The table of cases.
pub const TABLE: &str = concat!(
    include_str!("installing/checks.sh"),
    include_str!("installing/proofs.sh"),
    include_str!("installing/changes.sh"),
);
pub const KILLS: &str = include_str!("installing/kills.sh");

/// A job that runs those functions of `cases` whose names match the pattern `only`.
pub fn table_job(entry: &str, cases: &str, only: &str) -> Job {
    let project = extensions::build(|_, _| true);
    let publish = [
        "publish",
        "out/1/small",
        "site",
        "--url=https://example.org/site",
        "--unsigned-updates",
    ];
    let prepare = "
mkdir -p foreign/small/usr/lib/extension-release.d
echo ID=_any >foreign/small/usr/lib/extension-release.d/extension-release.small
mksquashfs foreign/small foreign/small.raw -quiet -no-progress";
    shell(project.root(), prepare).succeeds();
    project.run(&publish).succeeds();
    let first = golden();
    let pack = "tar -C with-image -cf installed.tar etc/systemd var/lib";
    shell(first.root(), pack).succeeds();
    let functions = include_str!("installing/table.sh");
    Job::new(&format!(
        "entry={entry} only='{only}'\n{functions}\n{cases}\nrun_cases\n"
    ))
    .nodegraft()
    .copy("out", project.path("out"))
    .file("installing.md", include_str!("../../docs/installing.md"))
    .copy("site", project.path("site"))
    .copy("foreign", project.path("foreign"))
    .copy("first", first.path("built/demo"))
    .copy("first.tar", first.path("installed.tar"))
}

// `long::installing` has the other pairs of an entry point and a node, and the other kills.
#[test]
fn the_table_passes_through_nodegraft_on_the_oldest_node() {
    table_job("nodegraft", TABLE, ".").passes_on(Tier::Container, Suite::Bookworm);
}

#[test]
fn the_table_passes_through_install_sh_on_the_newest_node() {
    table_job("install.sh", TABLE, ".").passes_on(Tier::Container, Suite::Forky);
}

#[test]
fn an_upgrade_survives_a_kill_at_each_step() {
    table_job("install.sh", KILLS, "^an_upgrade").passes_on(Tier::Container, Suite::Trixie);
}

fn small_extensions() -> Project {
    extensions::build(|name, version| name == "small" && ["1", "2"].contains(&version))
}

fn job(project: &Project, script: &str) -> Job {
    Job::new(&[include_str!("installing/common.sh"), script].concat())
        .nodegraft()
        .copy("out", project.path("out"))
}

#[test]
fn a_baked_root_has_the_handler_on_its_first_boot() {
    let project = small_extensions();
    // A container boots with no loop devices: it gets the image that was placed as a directory.
    let bake = r#"rm "$ROOT/etc/systemd/system/sysinit.target.wants/systemd-sysext.service"
        nodegraft node install out/1/small --root "$ROOT""#;
    for flag in ["", "--copy"] {
        job(&project, include_str!("installing/baked.sh"))
            .prepare(&format!("{bake} {flag}"))
            .passes_on(Tier::Container, Suite::Bookworm);
    }
}

#[test]
fn status_tells_the_truth_on_each_containerd() {
    let project = small_extensions();
    for suite in Suite::ALL {
        job(&project, include_str!("installing/status.sh"))
            .prepare(r#"nodegraft node install out/1/small --root "$ROOT" --copy"#)
            .passes_on(Tier::Container, suite);
    }
}

#[test]
fn gvisor_is_proven_undone_and_rolled_back_around_a_running_pod() {
    let project = Project::new();
    for (version, rest) in [
        ("1", ""),
        ("2", ""),
        ("bad", ", flags: {no-such-flag: true}"),
    ] {
        let recipe = format!(
            "schema: 1\nname: gvisor\nversion: {version}\narch: amd64\nbase: {{distro: any}}\n\
             sources: {{runsc: {{gvisor: {GVISOR_RELEASE}}}}}\nallow: [unknown-runsc-flag]\n\
             handlers: {{runsc: {{type: gvisor{rest}}}}}\n"
        );
        project.write("recipe.yaml", recipe);
        build(&project, &["recipe.yaml", "-o", &format!("out/{version}")]).succeeds();
    }
    job(&project, include_str!("installing/pods.sh"))
        .root_file(
            "/etc/kubernetes/node-feature-discovery/features.d/.keep",
            "",
        )
        .passes_on(Tier::Vm, Suite::Forky);
}

#[test]
fn the_scripts_pass_shellcheck() {
    let project = small_extensions();
    shell(project.root(), "shellcheck out/1/small/install/install.sh").succeeds();
    let tests = "cd tests/lab/installing
        shellcheck -x {baked,common,pods,status}.sh
        cat table.sh checks.sh proofs.sh changes.sh kills.sh | shellcheck -x -";
    shell(&repository(""), tests).succeeds();
}
