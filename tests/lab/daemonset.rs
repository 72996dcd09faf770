//! The DaemonSet, judged by a real API server, controller manager and kubelet, and its image by skopeo.

use crate::harness::{GVISOR_RELEASE, Job, Suite, Tier, build, repository, shell};
use testkit::Project;

const MANUAL: &str = include_str!("../../docs/rollout.md");
const NODES: &str = "nodes: {labels: {example.org/sandboxes: 'yes'}, taints: ['example.org/pool=sandbox:NoSchedule']}";

/// Builds a version of `gvisor`, and publishes it in `site/` as the manual does.
fn publish(project: &Project, version: &str, rest: &str) {
    let head = format!("schema: 1\nname: gvisor\nversion: {version}\nbase: {{distro: any}}");
    project.write("gvisor.yaml", format!("{head}\n{NODES}\n{rest}\n"));
    build(project, &["gvisor.yaml"]).succeeds();
    let (_, example) = MANUAL.split_once("```sh\nnodegraft").unwrap();
    let words = example.split_whitespace().take_while(|word| *word != "```");
    let words = Vec::from_iter(words.filter(|word| *word != "\\"));
    project.run(&words).succeeds();
}

/// Moves and renames the objects of each published file, as the manual does, into `kustomized/`.
fn kustomize(project: &Project) {
    let (_, example) = MANUAL.split_once("```yaml\n").unwrap();
    let (kustomization, _) = example.split_once("```").unwrap();
    project.write("overlay/kustomization.yaml", kustomization);
    let script = r#"
        mkdir kustomized
        for file in site/*.daemonset*.yaml; do
            cp "$file" overlay/gvisor_1.daemonset.yaml
            kubectl kustomize overlay >"kustomized/${file#site/}"
        done
    "#;
    shell(project.root(), script).succeeds();
}

fn job(project: &Project, script: &str) -> Job {
    kustomize(project);
    Job::new(script)
        .kubernetes()
        .file("common.sh", include_str!("daemonset/common.sh"))
        .copy("site", project.path("site"))
        .copy("kustomized", project.path("kustomized"))
}

#[test]
fn a_cluster_gets_upgrades_and_loses_gvisor_and_survives_a_broken_version() {
    let project = Project::new();
    let gvisor = |flags| {
        format!(
            "sources: {{runsc: {{gvisor: {GVISOR_RELEASE}}}}}\n\
             handlers: {{runsc: {{type: gvisor, runtime_class: gvisor, flags: {{{flags}}}}}}}"
        )
    };
    publish(&project, "1", &gvisor(""));
    // containerd loads this handler, and only a sandbox shows that it is broken.
    let broken = gvisor("no-such-flag: 'true'") + "\nallow: [unknown-runsc-flag]";
    publish(&project, "2", &broken);
    publish(&project, "3", &gvisor(""));
    job(&project, include_str!("daemonset/job.sh"))
        .file("beside.sh", include_str!("daemonset/beside.sh"))
        .passes_on(Tier::Vm, Suite::Trixie);
}

#[test]
fn nodes_take_turns_drain_with_care_and_keep_to_their_own() {
    let project = Project::new();
    publish(&project, "1", "handlers: {runsc: {type: runc}}");
    job(&project, include_str!("daemonset/fleet.sh"))
        .file("fleet-nodes.sh", include_str!("daemonset/fleet-nodes.sh"))
        .file(
            "v1.daemonset.yaml",
            include_str!("../golden/v1.daemonset.yaml"),
        )
        .copy("manifest.json", project.path("output/gvisor/manifest.json"))
        .passes_on(Tier::Container, Suite::Trixie);
}

#[test]
fn skopeo_keeps_the_digest_and_the_scripts_pass_shellcheck() {
    let project = Project::new();
    publish(
        &project,
        "1",
        "arch: [amd64, arm64]\nhandlers: {extra: {type: runc}}",
    );
    let script = r#"
        skopeo copy --quiet --all --preserve-digests --digestfile digest oci-archive:site/gvisor_1.daemonset.oci.tar oci:copy:1
        grep -F "registry.example.org/gvisor:1-daemonset@$(<digest)" site/gvisor_1.daemonset.yaml
        layer=$(skopeo inspect --override-arch arm64 --format '{{index .Layers 0}}' oci:copy:1)
        tar -xf "copy/blobs/${layer/://}" nodegraft
        cmp nodegraft/image.raw output/gvisor/arm64/gvisor.raw
        dash -n nodegraft/rollout.sh
        shellcheck nodegraft/rollout.sh
    "#;
    shell(project.root(), script).succeeds();
    let jobs = "shellcheck -x -P SCRIPTDIR tests/lab/daemonset/*.sh";
    shell(&repository(""), jobs).succeeds();
}
