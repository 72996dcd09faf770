//! The lab itself: a job that fails must fail its test.

use crate::harness::{Job, Suite, Tier, repository, shell};
use testkit::{Project, assert_contains};

#[test]
fn a_job_reports_each_failed_case() {
    let script = r#"
        stops_midway() { false; echo "went on"; }
        check first stops_midway
        check second equal same same
        check third contains haystack needle
    "#;
    let run = Job::new(script).try_on(Tier::Container, Suite::Trixie);
    let output = run.exits(1).stdout;
    assert_contains(
        &output,
        &["FAILED: first", "ok: second", "FAILED: third", "`needle`"],
    );
    assert!(!output.contains("went on"), "{output}");
}

#[test]
fn a_failure_outside_a_case_ends_the_job() {
    let run = Job::new("(exit 3)\ntrue").try_on(Tier::Container, Suite::Trixie);
    run.exits(3).prints(&["script.sh:1"]);
}

#[test]
fn each_node_has_the_containerd_that_it_stands_for_and_what_the_job_gave_it() {
    let script = r#"
        containerd --version
        cri wait
        equal "$(cri handlers)" runc
        equal "$(cat /etc/laid /var/prepared)" $'over\nbefore'
        nodegraft --version
    "#;
    let job = Job::new(script)
        .nodegraft()
        .root_file("/etc/laid", "over\n")
        .prepare(r#"echo before >"$ROOT/var/prepared""#);
    for (suite, version) in Suite::ALL.into_iter().zip([" 1.6.", " 1.7.", " 2."]) {
        assert_contains(&job.passes_on(Tier::Container, suite), &[version]);
    }
}

#[test]
fn the_unprivileged_runner_takes_away_root_and_the_network() {
    let build = Project::new();
    build.write_executable(
        "debug/deps/probe",
        "#!/bin/sh\nid -un; ip -brief link show up | cut -d' ' -f1; ls Cargo.toml",
    );
    let probe = build.path("debug/deps/probe");
    let run = format!("tests/lab/scripts/unprivileged {probe:?}");
    let output = shell(&repository(""), &run).succeeds().stdout;
    assert_eq!(output, "nobody\nlo\nCargo.toml\n");
}

#[test]
fn the_scripts_pass_shellcheck() {
    let check = "shellcheck -x -P SCRIPTDIR -s bash .ci/* packaging/release tests/lab/{install-tools,prepare} \
        tests/lab/scripts/* tests/lab/node/run-job tests/lab/{node,pods,kubelet,guides}/*.sh";
    shell(&repository(""), check).succeeds();
}
