//! Checks on what drop-ins and handlers tell containerd, release by release.

use super::handlers::gvisor;
use super::*;

fn with_dropin(case: Case, text: &str) -> Case {
    let text = text
        .replace("@CRI", "plugins.'io.containerd.grpc.v1.cri'")
        .replace("@RUNTIME", "plugins.'io.containerd.cri.v1.runtime'")
        .replace("@IMAGES", "plugins.'io.containerd.cri.v1.images'");
    case.edit("sources:", "containerd: {dropins: [extra.toml]}\nsources:");
    case.write("extra.toml", text);
    case
}

fn on_release(release: &str, text: &str) -> Case {
    with_dropin(
        Case::new(&format!("{ANY}, containerd: {release}"), &[], ""),
        text,
    )
}

#[test]
fn a_key_needs_a_release_that_reads_it() {
    for (key, too_old, first) in [
        ("@CRI.enable_cdi = true", "1.6.39", "1.7"),
        ("@CRI.image_pull_with_sync_fs = true", "1.7.13", "1.7.14"),
        (
            "@CRI.ignore_deprecation_warnings = ['a']",
            "1.7.2",
            "1.6.29",
        ),
        (
            "@CRI.containerd.runtimes.runc.snapshotter = 'native'",
            "1.6",
            "1.7",
        ),
        (
            "plugins.'io.containerd.nri.v1.nri'.disable = false",
            "1.6",
            "1.7",
        ),
        (
            "plugins.'io.containerd.snapshotter.v1.overlayfs'.slow_chown = true",
            "1.7",
            "2.0",
        ),
        ("@IMAGES.use_local_image_pull = true", "2.0.7", "2.1"),
        ("@RUNTIME.cni.bin_dirs = ['/a', '/b']", "2.0", "2.1"),
        ("@RUNTIME.stats_retention_period = '2m'", "2.2", "2.3"),
        ("@RUNTIME.enable_criu = false", "2.1", "2.3"),
        ("debug.log_trace_id = true", "2.2.7", "2.3"),
    ] {
        on_release(too_old, key).fails("no-containerd-counterpart", &["extra.toml:1"]);
        on_release(first, key).build(&["--strict"]).succeeds();
    }
    on_release("2.0", "@RUNTIME.cni.bin_dirs = ['/a']")
        .build(&["--strict"])
        .succeeds();
    let handler = "handlers: {a: {type: runc, containerd: {cgroup_writable: true}}}";
    Case::new("distro: any, containerd: 2.0", &[], handler)
        .fails("no-containerd-counterpart", &["came with 2.1"]);
}

#[test]
fn an_older_file_may_hold_a_key_where_the_nodes_own_schema_has_it() {
    let text = "version = 2\n[@RUNTIME]\nenable_unprivileged_ports = true\n";
    let case = on_release("2.1", text);
    case.build(&["--strict"]).succeeds();
    assert_contains(
        case.image().text("/usr/lib/nodegraft/v1/demo/containerd.3"),
        &["enable_unprivileged_ports = true"],
    );
    on_release("1.7", text).fails("unknown-containerd-key", &["`version = 3`"]);
}

#[test]
fn a_misspelt_name_is_found_wherever_it_stands() {
    for (text, words) in [
        (
            "plugins.'io.containerd.snapshotter.v1.devmapper'.poolname = 'a'",
            "`pool_name`",
        ),
        (
            "plugins.'io.containerd.transfer.v1.local'.max_concurent_downloads = 9",
            "`max_concurrent_downloads`",
        ),
        (
            "@CRI.containerd.runtimes.runc.options.SystemdCgroups = true",
            "`SystemdCgroup`",
        ),
        (
            "@CRI.containerd.runtimes.rnusc.pod_annotations = ['a']",
            "did you mean `runsc`",
        ),
        (
            "@CRI.containerd.runtimes.b = {runtime_type = 'io.containerd.runsc.v1', options.SystemdCgroup = true}",
            "drops the option `SystemdCgroup`",
        ),
    ] {
        with_dropin(gvisor(ANY, "", ""), text).fails("unknown-containerd-key", &[words]);
    }
}

#[test]
fn a_drop_in_does_not_change_what_a_handler_runs() {
    let check = "dropin-overrides-handler";
    let case = |key: &str| {
        let crun =
            "  crun: {type: runc, binary: /usr/bin/runsc, containerd: {pod_annotations: [a]}}";
        with_dropin(
            gvisor(ANY, "platform: kvm", crun),
            &format!("@CRI.containerd.runtimes.{key}"),
        )
    };
    for key in [
        "runsc.runtime_type = 'io.containerd.runc.v2'",
        "runsc.runtime_path = '/usr/bin/containerd-shim-runc-v2'",
        "runsc.options.ConfigPath = '/etc/containerd/runsc.toml'",
        "runsc.options.SystemdCgroup = true",
        "crun.options.BinaryName = '/usr/bin/runc'",
        "crun.options.SystemdCgroup = false",
        "crun.pod_annotations = ['b']",
    ] {
        case(key).fails(check, &["extra.toml:1"]);
    }
    for key in [
        "runsc.runtime_type = 'io.containerd.runsc.v1'",
        "runsc.pod_annotations = ['b']",
        "crun.options.BinaryName = '/usr/bin/runsc'",
        "crun.options.NoNewKeyring = true",
        "runc.options.BinaryName = 'runc'",
    ] {
        case(key).passes(check);
    }
}

#[test]
fn a_file_that_a_setting_names_must_be_on_the_node() {
    let check = "containerd-needs-more";
    let shim = Item::executable("usr/bin/containerd-shim-kata-v2", static_elf("amd64", ""));
    let kata = |path: &str| {
        let handler = format!(
            "handlers: {{a: {{type: io.containerd.kata.v2, options: {{ConfigPath: {path}}}}}}}"
        );
        Case::new(
            ANY,
            &[shim.clone(), Item::file("etc/kata.toml", "")],
            &format!("{handler}\nallow: [stray-file]"),
        )
    };
    kata("/usr/share/demo/note").passes(check);
    kata("/usr/share/demo/gone").fails(check, &["not in the image"]);
    kata("/etc/kata.toml").fails(check, &["source `a` has `etc/kata.toml`"]);
    kata("kata.toml").fails(check, &["not an absolute path"]);
    kata("/etc/provisioned.toml").warns(check, &["provision it"]);
    let own = "@CRI.containerd.runtimes.runc.options.BinaryName = '/usr/bin/crun'";
    with_dropin(Case::new(ROOTFS, &[], ""), own)
        .fails(check, &["neither the image nor the base has /usr/bin/crun"]);
}
