//! `bake` and `test` on other disks, and each way in which they fail.

mod failures;
mod guest;

use serde_json::json;

use crate::baking::{HEAD, ROOT_OFFSET, disk, guide, project_with_gvisor, results, run};
use crate::harness::{GVISOR_RELEASE, Suite, build, debian_repository, repository, shell};
use testkit::Project;

/// The disk passes with the pause image that its extension carries.
fn assert_passes(project: &Project, disk: &str) {
    let report = run(project, &format!("nodegraft test --disk {disk} --json"));
    let report = report.succeeds().json();
    let expected = [
        "proven boot",
        "proven nodegraft-gvisor.setup.service",
        "proven agent.service",
        "proven runsc",
        "proven gvisor",
    ];
    assert_eq!(results(&report), expected);
    assert_eq!(report["stand_ins"], json!([]));
}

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
    let project = project_with_gvisor(&["pause.tar"]);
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
    assert_passes(&project, "node.raw");
}

#[test]
fn a_disk_that_has_been_booted_loses_its_identity() {
    let project = Project::new();
    add_extension(&project, "extra", HEAD);
    project.write("secret", "the same on every node");
    let identity =
        "mkdir /etc/ssh\ncd /etc/ssh\nwrite secret ssh_host_ed25519_key\nwrite secret sshd_config
cd /var/lib/systemd\nwrite secret random-seed\n";
    let bake = format!(
        "nodegraft bake output/extra --disk disk.raw -o node.raw
        for directory in /etc /etc/ssh /var/lib/systemd; do
          debugfs -R \"ls -p $directory\" 'node.raw{ROOT_OFFSET}'
        done"
    );
    alter_cloud_disk(&project, identity);
    let removed = ["/ssh_host_ed25519_key", "/random-seed"];
    let baked = run(&project, &bake).succeeds().says(&removed);
    let listing = baked.prints(&["/machine-id/0/", "/sshd_config/"]).stdout;
    assert!(!removed.iter().any(|file| listing.contains(file)));

    let disabling = "cd /etc/cloud\nwrite secret cloud-init.disabled\n";
    alter_cloud_disk(&project, &format!("{identity}{disabling}"));
    project.write("node.raw", "the last output");
    run(&project, &bake).fails(&["nothing that would make new ones"]);
    assert_eq!(project.text("node.raw"), "the last output");
}

#[test]
fn a_bios_disk_with_its_own_usr_and_var_passes_and_usr_is_not_written() {
    let project = project_with_gvisor(&["pause.tar"]);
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
    assert_passes(&project, "node.vhd");
}

#[test]
fn a_user_who_is_not_root_upgrades_what_root_has_baked() {
    let project = Project::new();
    add_extension(&project, "extra", &format!("{HEAD}version: 1\n"));
    let first = format!(
        "nodegraft bake output --disk {:?} -o base.qcow2",
        disk("cloud")
    );
    run(&project, &first).succeeds();
    add_extension(&project, "extra", &format!("{HEAD}version: 2\n"));
    let as_user = repository("tests/lab/long/baking/as-user");
    let script = format!(
        "{as_user:?} nodegraft bake output/extra --disk base.qcow2 -o node.qcow2 --json >baked.json
        stat -c %U node.qcow2
        qemu-img check node.qcow2
        qemu-img convert node.qcow2 node.raw
        e2fsck -fn 'node.raw{ROOT_OFFSET}'
        debugfs -R 'cat /var/lib/extensions/extra.raw' 'node.raw{ROOT_OFFSET}' | cmp - output/extra/amd64/extra.raw
        debugfs -R 'ls -p /var/lib/extensions' 'node.raw{ROOT_OFFSET}'"
    );
    let expected = ["nobody\n", "/100600/0/0/extra.raw/"];
    run(&project, &script).succeeds().prints(&expected);
    let baked = project.json("baked.json");
    assert_eq!(baked["format"], "qcow2");
    assert_eq!(baked["extensions"][0]["action"], "upgraded");
    assert_eq!(baked["extensions"][0]["previous_version"], "1");
}

#[test]
fn gvisor_and_crun_are_proven_on_arm64() {
    let project = Project::new();
    shell(&repository("tests/lab/scripts"), "./make-gvisor arm64").succeeds();
    let recipe = format!(
        "{head}name: runtimes
sources:
  crun: {{apt: [crun], repository: {repository}}}
  runsc: {{gvisor: {GVISOR_RELEASE}}}
handlers:
  crun: {{type: runc, binary: /usr/bin/crun}}
  runsc: {{type: gvisor}}
",
        head = HEAD.replace("amd64", "arm64"),
        repository = debian_repository(Suite::Trixie)
    );
    project.write("runtimes.yaml", recipe);
    build(&project, &["runtimes.yaml"]).succeeds();
    let test = format!("nodegraft test output --disk {:?} --json", disk("arm64"));
    let report = run(&project, &test).succeeds().json();
    assert_eq!(report["architecture"], "arm64");
    let expected = [
        "proven boot",
        "proven crun",
        "proven runsc",
        "proven runtimes",
    ];
    assert_eq!(results(&report), expected);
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
