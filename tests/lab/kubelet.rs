//! What we tell Kubernetes, judged by a real API server, scheduler and kubelet.

use crate::harness::{GVISOR_RELEASE, Job, Suite, Tier, build};
use testkit::Project;

#[test]
fn a_cluster_schedules_a_gvisor_pod_by_our_labels_and_runtime_class() {
    let project = Project::new();
    project.recipe(&format!(
        "
version: {GVISOR_RELEASE}
sources:
  runsc: {{gvisor: {GVISOR_RELEASE}}}
handlers:
  runsc:
    type: gvisor
    runtime_class: {{name: gvisor, overhead: {{cpu: 50m, memory: 30Mi}}}}
nodes:
  labels: {{example.org/pool: sandbox}}
  taints: ['example.org/pool=sandbox:NoSchedule']"
    ));
    build(&project, &["demo.yaml"]).succeeds();

    Job::new(include_str!("kubelet/job.sh"))
        .kubernetes()
        .extension(project.path("output/demo/amd64/demo.raw"))
        .copy("kubernetes", project.path("output/demo/kubernetes"))
        .passes_on(Tier::Vm, Suite::Trixie);
}
