//! `bake` and `test` on the lab's cloud disk, as the AMI guide runs them. `long/baking.rs` has the other cases.

use std::path::PathBuf;

use serde_json::Value;

use crate::air_gap::busybox;
use crate::guides::blocks;
use crate::harness::{GVISOR_RELEASE, build, cache, repository, shell, tool};
use testkit::{Project, Run, nodegraft};

/// Where the root file system of a UEFI disk starts, as e2fsprogs takes it after a file's name.
pub const ROOT_OFFSET: &str = "?offset=134217728";
/// The start of a recipe that fits the lab's disks.
pub const HEAD: &str = "schema: 1\narch: amd64\nbase: {distro: debian, release: \"13\"}\n";

/// One of the disks of `scripts/make-disk`, which all tests share.
pub fn disk(kind: &str) -> PathBuf {
    let script = repository("tests/lab/scripts/make-disk");
    Run::of(tool(script.to_str().unwrap()).arg(kind)).succeeds();
    cache(&format!("disk/{kind}.qcow2"))
}

/// Runs a bash script that has nodegraft, libguestfs with the lab's kernel, and `tmp` for temporary files.
pub fn run(project: &Project, script: &str) -> Run {
    let (binary, lab) = (nodegraft(), cache(""));
    let script = format!(
        "mkdir -p tmp bin && ln -sf '{binary}' bin/
        export PATH=$PWD/bin:$PATH TMPDIR=$PWD/tmp NODEGRAFT_CACHE_DIR=cache
        source {scripts:?}/libguestfs.sh {lab:?}
        {script}",
        scripts = repository("tests/lab/scripts"),
    );
    shell(project.root(), &script)
}

/// A project that has built `output/gvisor`, with a unit that needs what the `host` section sets up.
/// It carries these `host.images`, among which `pause.tar` may be.
pub fn project_with_gvisor(images: &[&str]) -> Project {
    let project = Project::new();
    project.write("pause.tar", busybox().saved(&["registry.k8s.io/pause:3.8"]));
    project.write(
        "agent.service",
        "[Service]\nType=oneshot\nUser=agent\nExecStart=/bin/cat /etc/agent.conf\n",
    );
    let recipe = format!(
        "{HEAD}name: gvisor
sources:
  runsc: {{gvisor: {GVISOR_RELEASE}}}
  agent: {{path: agent.service, files: [{{to: /usr/lib/systemd/system/agent.service}}]}}
handlers: {{runsc: {{type: gvisor}}}}
units: [agent.service]
host:
  users: {{agent: {{}}}}
  files: {{/etc/agent.conf: {{content: hello}}}}
  images: {images:?}
"
    );
    project.write("gvisor.yaml", recipe);
    build(&project, &["gvisor.yaml"]).succeeds();
    project
}

/// Each case of `test --json`, as `RESULT NAME`.
pub fn results(report: &Value) -> Vec<String> {
    let cases = report["cases"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    cases
        .map(|case| format!("{} {}", text(&case["result"]), text(&case["name"])))
        .collect()
}

/// The blocks of the AMI guide that have this word.
pub fn guide(word: &str) -> String {
    let mut commands = blocks("docs/guides/ami.md", "sh");
    commands.retain(|block| block.contains(word));
    assert!(!commands.is_empty(), "{word}");
    commands.concat()
}

#[test]
fn a_disk_that_is_baked_with_gvisor_passes_its_test() {
    let project = project_with_gvisor(&[]);
    project.symlink("base.qcow2", disk("cloud").to_str().unwrap());
    let script = format!(
        "sha256sum base.qcow2 >sums\n{}sha256sum --check --quiet sums",
        guide("--disk ")
    );
    run(&project, &script).succeeds().prints(&[
        "installed gvisor; handlers: runsc\nwrote node.vmdk\n",
        "proven   boot\n",
        "proven   unit nodegraft-gvisor.setup.service\n",
        "proven   unit agent.service\n",
        "proven   handler runsc\n",
        "proven   extension gvisor\n",
        "with a stand-in for the pause image registry.k8s.io/pause:",
    ]);

    let judge = format!(
        "junitparser verify junit.xml
        grep -q 'name=\"handler runsc\"' junit.xml
        rmdir tmp
        qemu-img info node.vmdk | grep -q 'create type: streamOptimized'
        qemu-img convert node.vmdk node.raw
        e2fsck -fn 'node.raw{ROOT_OFFSET}' >&2
        root() {{ debugfs -R \"$*\" 'node.raw{ROOT_OFFSET}' 2>&1 | tail -n +2; }}
        root dump /var/lib/extensions/gvisor.raw installed.raw
        cmp installed.raw output/gvisor/amd64/gvisor.raw
        root ls -p /etc
        root ls -p /var/lib/extensions
        root ls -p /etc/systemd/system/sysinit.target.wants
        root ls -p /etc/systemd"
    );
    let listing = run(&project, &judge).succeeds().prints(&[
        "/0/0/machine-id/0/",
        "/100600/0/0/gvisor.raw/",
        "/120777/0/0/systemd-sysext.service/",
    ]);
    assert!(!listing.stdout.contains("nodegraft-test"));
}

#[test]
fn the_script_of_the_test_passes_shellcheck() {
    let project = Project::new();
    project.recipe("handlers: {extra: {type: runc}}");
    project.build(&[]).succeeds();
    let overlays = repository("overlays/boot-test");
    let check = format!(
        "{{ cat output/demo/install/install.sh; echo 'extensions=demo toml_reader=\"\"'
          cat {overlays:?}/{{stand-ins,main}}.sh; }} | shellcheck -"
    );
    shell(project.root(), &check).succeeds();
}
