//! The guest's side of `test` in container nodes, which is the cheap way to other versions of containerd.

use crate::harness::{Job, Suite, Tier, repository};
use testkit::{Project, assert_contains};

/// The handler `other` is of a type that is only proven on a pod network.
const RECIPE: &str = "sources:
  unit: {path: idle.service, files: [{to: /usr/lib/systemd/system/idle.service}]}
handlers:
  extra: {type: runc}
  other: {type: io.containerd.other.v2}
units: [idle.service]
allow: [missing-handler-binary]";

#[test]
fn a_disabled_runtime_is_started_and_gets_both_stand_ins() {
    let project = Project::new();
    let unit = "[Unit]\nConditionPathExists=/absent\n[Service]\nExecStart=/bin/true\n";
    project.write("idle.service", unit).recipe(RECIPE);
    project.build(&[]).succeeds();
    let job = Job::new(include_str!("guest.sh"))
        .extension(project.path("output/demo/amd64/demo.raw"))
        .copy("install.sh", project.path("output/demo/install/install.sh"))
        .copy("overlays", repository("overlays"));
    for suite in [Suite::Bookworm, Suite::Forky] {
        assert_contains(
            &job.passes_on(Tier::Container, suite),
            &[
                "@step starting containerd.service",
                "@stand-in the pause image registry.k8s.io/pause:",
                "@stand-in the pod network",
                "@case unit\tdemo\tidle.service\tunproven\tit was never started",
                "@case handler\tdemo\textra\tproven",
                "@case handler\tdemo\tother\tproven",
                "@end",
            ],
        );
    }
}
