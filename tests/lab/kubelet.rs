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

    let mut job = Job::new(include_str!("kubelet/job.sh"))
        .kubernetes()
        .copy("kubernetes", project.path("output/demo/kubernetes"));
    let butane = project.text("output/demo/install/fcos-amd64.bu");
    let butane: serde_json::Value = serde_yaml::from_str(&butane).unwrap();
    for file in butane["storage"]["files"].as_array().unwrap() {
        let bytes = match file["contents"]["local"].as_str() {
            Some(path) => project.bytes(&format!("output/demo/{path}")),
            None => file["contents"]["inline"].as_str().unwrap().into(),
        };
        job = job.root_file(file["path"].as_str().unwrap(), bytes);
    }
    job.passes_on(Tier::Vm, Suite::Trixie);
}
