//! From a recipe to pods on a read-only node.

use crate::harness::{GVISOR_RELEASE, Job, Suite, Tier, build};
use testkit::Project;

/// gVisor from the lab's mirror, and crun from the node's own apt sources.
fn gvisor_and_crun_run_pods(suite: Suite) {
    let recipe = format!(
        "
schema: 1
name: runtimes
arch: amd64
base: {{rootfs: {root:?}}}
sources:
  runsc: {{gvisor: {GVISOR_RELEASE}}}
  crun: {{apt: [crun]}}
handlers:
  runsc: {{type: gvisor}}
  crun: {{type: runc, binary: /usr/bin/crun}}
",
        root = suite.root()
    );
    let project = Project::new();
    project.write("runtimes.yaml", recipe);
    build(&project, &["runtimes.yaml"]).succeeds();

    Job::new(include_str!("pods/job.sh"))
        .extension(project.path("output/runtimes/amd64/runtimes.raw"))
        .passes_on(Tier::Vm, suite);
}

#[test]
fn pods_run_on_containerd_1_7_under_both_cgroup_drivers() {
    gvisor_and_crun_run_pods(Suite::Trixie);
}

#[test]
fn pods_run_on_containerd_2_1_under_both_cgroup_drivers() {
    gvisor_and_crun_run_pods(Suite::Forky);
}
