//! `bake` and `test` on other disks, and each way in which they fail.

mod failures;
mod guest;

use crate::baking::{HEAD, ROOT_OFFSET, disk, guide, project_with_gvisor, results, run};
use crate::harness::{Suite, build, debian_repository, repository};
use testkit::Project;

const ALL_PROVEN: [&str; 5] = [
    "proven boot",
    "proven nodegraft-gvisor.setup.service",
    "proven agent.service",
    "proven runsc",
    "proven gvisor",
];

/// Builds `output/NAME`, a small extension with one runc handler.
fn add_extension(project: &Project, name: &str, head: &str) {
    let recipe = format!("{head}name: {name}\nhandlers: {{{name}: {{type: runc}}}}\n");
    project.write(&format!("{name}.yaml"), recipe);
    project.run(&["build", &format!("{name}.yaml")]).succeeds();
}

/// Writes `disk.raw`, the cloud disk after some commands of debugfs.
fn alter_cloud_disk(project: &Project, commands: &str) {
    project.write("commands", commands);
    let script = format!(
        "qemu-img convert {:?} disk.raw\ndebugfs -w -f commands 'disk.raw{ROOT_OFFSET}'",
        disk("cloud")
    );
    run(project, &script).succeeds();
}

#[test]
fn a_copy_of_gvisor_is_labelled_for_selinux_and_passes() {
    let project = project_with_gvisor();
    let labels = [("/", "root_t"), ("/etc", "etc_t"), ("/usr/bin", "bin_t")].map(|(path, kind)| {
        format!("ea_set {path} security.selinux system_u:object_r:{kind}:s0\n")
    });
    alter_cloud_disk(&project, &labels.concat());
    let script = format!(
        "nodegraft bake output/gvisor --copy --disk disk.raw -o node.raw
        e2fsck -fn 'node.raw{ROOT_OFFSET}'
        for file in /usr/bin/runsc /usr/lib/nodegraft/copied.json; do
          debugfs -R \"ea_list $file\" 'node.raw{ROOT_OFFSET}'
        done"
    );
    run(&project, &script)
        .succeeds()
        .prints(&["object_r:bin_t:s0\"", "object_r:root_t:s0\""]);
    let report = run(&project, "nodegraft test --disk node.raw --json").succeeds();
    assert_eq!(results(&report.json()), ALL_PROVEN);
}

#[test]
fn a_bios_disk_with_its_own_usr_and_var_passes_and_usr_is_not_written() {
    let project = project_with_gvisor();
    let script = format!(
        "nodegraft bake output/gvisor --disk {split:?} -o node.vhd
        qemu-img info node.vhd
        qemu-img convert {split:?} before.raw
        qemu-img convert node.vhd after.raw
        cmp --ignore-initial 192M --bytes 1200M before.raw after.raw
        debugfs -R 'ls /lib/extensions' \"after.raw?offset=$((1392 << 20))\"",
        split = disk("split")
    );
    let expected = ["format: vpc", "(2147483648 bytes)", "gvisor.raw"];
    run(&project, &script).succeeds().prints(&expected);
    let report = run(&project, "nodegraft test --disk node.vhd --json").succeeds();
    assert_eq!(results(&report.json()), ALL_PROVEN);
}

#[test]
fn a_user_who_is_not_root_bakes_files_that_are_roots() {
    let project = Project::new();
    add_extension(&project, "extra", HEAD);
    let (cloud, as_user) = (disk("cloud"), repository("tests/lab/long/baking/as-user"));
    let script = format!(
        "cp {cloud:?} base.qcow2
        {as_user:?} nodegraft bake output/extra --disk base.qcow2 -o node.qcow2 --json >baked.json
        stat -c %U node.qcow2
        qemu-img check node.qcow2
        qemu-img convert node.qcow2 node.raw
        debugfs -R 'ls -p /var/lib/extensions' 'node.raw{ROOT_OFFSET}'"
    );
    let expected = ["nobody\n", "/100600/0/0/extra.raw/"];
    run(&project, &script).succeeds().prints(&expected);
    let baked = project.json("baked.json");
    assert_eq!(baked["format"], "qcow2");
    assert_eq!(baked["extensions"][0]["action"], "installed");
}

#[test]
fn crun_is_proven_on_arm64() {
    let project = Project::new();
    let recipe = format!(
        "{head}name: crun
sources:
  crun: {{apt: [crun], repository: {repository}}}
handlers: {{crun: {{type: runc, binary: /usr/bin/crun}}}}
",
        head = HEAD.replace("amd64", "arm64"),
        repository = debian_repository(Suite::Trixie)
    );
    project.write("crun.yaml", recipe);
    build(&project, &["crun.yaml"]).succeeds();
    let test = format!(
        "nodegraft test output/crun --disk {:?} --json",
        disk("arm64")
    );
    let report = run(&project, &test).succeeds().json();
    assert_eq!(report["architecture"], "arm64");
    assert_eq!(
        results(&report),
        ["proven boot", "proven crun", "proven crun"]
    );
}

/// With these two options, the real client checks a command's arguments and sends nothing.
#[test]
fn the_aws_client_accepts_the_commands_of_the_guide() {
    let project = Project::new();
    let check = r#"aws() {
  if [[ $1 == s3 ]]; then command aws "$@" --dryrun; else command aws "$@" --generate-cli-skeleton output; fi
}
"#;
    project
        .write("node.vmdk", "")
        .write("import.sh", format!("{check}{}", guide("aws ")));
    let script = "AWS_DEFAULT_REGION=eu-west-1 AWS_EC2_METADATA_DISABLED=true HOME=$PWD \
        unshare --net bash -eu import.sh";
    run(&project, script).succeeds().prints(&["ImageId"]);
}
