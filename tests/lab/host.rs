//! Host settings and packages' services, at the first boot and after a live install.

use std::fs;

use serde_json::{Value, json};
use testkit::Project;

use crate::harness::{Job, Suite, Tier, build, repository, shell};

/// A name with all that means something to a shell or to systemd.
const ODD: &str = r#"a b %h %% "c" 'd' $e `f` \n * é "#;

/// Installs `out/boot/NAME` in the root, to be merged by the first boot.
const BAKE: &str = r#"nodegraft node install out/boot/* --root "$ROOT""#;
/// A container's boot has no loop devices, and merges a directory.
const UNPACK: &str = r#"for image in "$ROOT"/var/lib/extensions/*.raw; do
    unsquashfs -q -n -d "${image%.raw}" "$image" && rm "$image"
done"#;

/// The VM's root is read-only, as many nodes' is, and an overlay makes its `/etc` writable.
const ETC_MOUNT: &str = "[Unit]\nRequiresMountsFor=/var\n[Mount]\nWhat=overlay\nWhere=/etc\n\
    Type=overlay\nOptions=lowerdir=/etc,upperdir=/var/etc/upper,workdir=/var/etc/work\n";
const MOUNT_ETC: &str = r#"mkdir -p "$ROOT"/var/etc/{upper,work} "$ROOT"/etc/systemd/system/local-fs.target.requires
ln -s ../etc.mount "$ROOT"/etc/systemd/system/local-fs.target.requires/"#;

fn job(project: &Project, script: &str) -> Job {
    Job::new(&[include_str!("host/common.sh"), script].concat())
        .nodegraft()
        .file("odd", ODD)
        .copy("out", project.path("out"))
}

fn shipped(files: &[(&str, &str)]) -> Value {
    let entry =
        |(to, content): &(&str, &str)| json!({"to": format!("/usr/lib/{to}"), "content": content});
    json!({"files": files.iter().map(entry).collect::<Vec<_>>()})
}

/// Builds the storage pool for a node, with more keys laid over it.
fn build_storage(project: &Project, suite: Suite, mut recipe: Value) {
    let pool = fs::read(repository("recipes/storage.yaml")).unwrap();
    recipe["extends"] = json!("storage.yaml");
    recipe["arch"] = json!("amd64");
    recipe["base"] = json!({"rootfs": suite.root()});
    recipe["outputs"] = json!({"sysext": true});
    project.write("storage.yaml", pool);
    project.write("pool.yaml", recipe.to_string());
    build(project, &["pool.yaml", "-o", "out/boot"]).succeeds();
}

/// Builds `out/VERSION/NAME`.
fn build_settings(project: &Project, name: &str, version: &str, mut recipe: Value) {
    recipe["schema"] = json!(1);
    recipe["name"] = json!(name);
    recipe["version"] = json!(version);
    recipe["arch"] = json!("amd64");
    recipe["base"] = json!({"distro": "any"});
    recipe["outputs"] = json!({"sysext": true});
    project.write("recipe.yaml", recipe.to_string());
    let output = format!("out/{version}");
    project
        .run(&["build", "recipe.yaml", "-o", &output])
        .succeeds();
}

/// A container may change only the sysctls of its own network.
fn settings(version: u32) -> Value {
    let text = json!({"content": format!("version {version}\n")});
    let odd_directory = format!("/var/lib/{ODD}");
    json!({
        "sysctls": {"net.ipv4.tcp_keepalive_probes": 10 + version, "net.ipv4.ip_local_reserved_ports": "30000-30009"},
        "users": {"agent": {"uid": 4321, "home": odd_directory, "groups": ["disk"]}},
        "directories": {
            (&odd_directory): {"owner": "agent", "mode": "0750"},
            "/etc/demo/empty": {},
        },
        "files": {
            (format!("/etc/demo/{ODD}/{ODD}")): {"content": ODD, "owner": "agent", "group": "disk", "mode": "0664"},
            (format!("/etc/demo/only-{version}")): text,
            (format!("{odd_directory}/seed")): text,
            "/etc/demo/renewed": text,
            "/etc/demo/edited": text,
            "/etc/hostname": text,
        },
    })
}

fn build_demos(project: &Project) {
    let mut source = shipped(&[(
        "tmpfiles.d/demo.conf",
        "f /etc/demo-made/file - - - - made\n",
    )]);
    let link = json!({"to": "/etc/demo/link", "link": ODD});
    source["files"].as_array_mut().unwrap().push(link);
    source["etc"] = json!(true);
    for version in [1, 2] {
        let recipe = json!({"host": settings(version), "sources": {"own": source}, "allow": ["dangling-link"]});
        build_settings(project, "demo", &version.to_string(), recipe);
    }
    let mut bad_sysctl = settings(3);
    bad_sysctl["sysctls"]["net.ipv4.tcp_keepalive_probes"] = json!(100_000);
    build_settings(project, "demo", "bad-sysctl", json!({"host": bad_sysctl}));
    let mut bad_module = settings(3);
    bad_module["modules"] = json!(["no-such-module"]);
    build_settings(project, "demo", "bad-module", json!({"host": bad_module}));
    let bare = json!({"sources": {"own": shipped(&[("demo/note", "")])}});
    build_settings(project, "demo", "bare", bare);

    let probes = |count: u32| json!({"net.ipv4.tcp_keepalive_probes": count});
    let file = |text: &str| json!({"/etc/demo/renewed": {"content": text}});
    for (version, host) in [
        (
            "same",
            json!({"sysctls": probes(11), "files": file("version 1\n")}),
        ),
        ("file", json!({"files": file("version 2\n")})),
        ("sysctl", json!({"sysctls": probes(12)})),
        ("forwarding", json!({"sysctls": {"net.ipv4.ip_forward": 1}})),
    ] {
        build_settings(project, "other", version, json!({"host": host}));
    }
}

/// iscsid needs the machine's own network, so it runs only in the VM.
fn container_job(project: &Project, suite: Suite, cases: &str) -> Job {
    let witness = "[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nRemainAfterExit=yes\n\
        User=shipped\nExecStart=/bin/sh -c 'cp /proc/sys/net/ipv4/tcp_fin_timeout /run/shipped/'\n";
    let own = shipped(&[
        ("sysusers.d/from-the-future.conf", "?! future -\n"),
        ("sysusers.d/shipped.conf", "u shipped -\n"),
        ("tmpfiles.d/shipped.conf", "d /run/shipped 0700 shipped\n"),
        (
            "sysctl.d/50-shipped.conf",
            "net.ipv4.tcp_fin_timeout = 41\nnet.ipv4.tcp_syn_retries = 3\n",
        ),
        ("systemd/system/witness.service", witness),
    ]);
    let sees =
        |file| format!("[Service]\nExecStartPre=/bin/cp /proc/sys/net/core/somaxconn {file}\n");
    let drop_ins = "/etc/systemd/system/containerd.service.d";
    let host = json!({
        "modules": null,
        "sysctls": {"fs.aio-max-nr": null, "net.core.somaxconn": 1234},
        "files": {(format!("{drop_ins}/ours.conf")): {"content": sees("/run/seen-through-the-drop-in")}},
    });
    let units = ["rpcbind.service", "witness.service"];
    build_storage(
        project,
        suite,
        json!({"sources": {"own": own}, "units": units, "host": host}),
    );
    job(project, &[include_str!("host/pool.sh"), cases].concat())
        .root_file(
            "/etc/sysctl.d/90-own.conf",
            "net.ipv4.tcp_syn_retries = 4\n",
        )
        .root_file(
            &format!("{drop_ins}/own.conf"),
            sees("/run/seen-by-containerd"),
        )
}

pub fn settings_and_services_come_and_go(suite: Suite) {
    let project = Project::new();
    build_demos(&project);
    let cases = concat!(
        include_str!("host/live.sh"),
        include_str!("host/changes.sh")
    );
    container_job(&project, suite, cases)
        .prepare(&format!("{BAKE}\n{UNPACK}"))
        .passes_on(Tier::Container, suite);
}

#[test]
fn settings_and_services_come_and_go_on_systemd_252() {
    settings_and_services_come_and_go(Suite::Bookworm);
}

/// A copy's units are among the boot's first jobs, where a wrong order would be a cycle.
#[test]
fn a_copy_is_set_up_at_its_first_boot() {
    container_job(&Project::new(), Suite::Trixie, "")
        .prepare(&format!("{BAKE} --copy"))
        .passes_on(Tier::Container, Suite::Trixie);
}

pub fn the_storage_pool_runs_in_a_vm(suite: Suite) {
    let project = Project::new();
    let rule = r#"ACTION=="add", SUBSYSTEM=="mem", KERNEL=="zero", SYMLINK+="by-the-rule""#;
    let own = shipped(&[
        ("udev/rules.d/80-shipped.rules", rule),
        ("modules-load.d/shipped.conf", "br_netfilter\n"),
        (
            "sysctl.d/50-shipped.conf",
            "net.bridge.bridge-nf-filter-vlan-tagged = 1\n",
        ),
    ]);
    build_storage(&project, suite, json!({"sources": {"own": own}}));
    job(&project, include_str!("host/vm.sh"))
        .root_file(
            "/etc/udev/rules.d/80-own.rules",
            r#"ACTION=="add", KERNEL=="full", SYMLINK+="by-the-nodes-rule""#,
        )
        .root_file("/etc/systemd/system/etc.mount", ETC_MOUNT)
        .prepare(&format!("{BAKE}\n{MOUNT_ETC}"))
        .passes_on(Tier::Vm, suite);
}

// `long::host` boots the other two nodes.
#[test]
fn the_storage_pool_runs_in_a_vm_with_systemd_257() {
    the_storage_pool_runs_in_a_vm(Suite::Trixie);
}

#[test]
fn the_storage_recipe_builds_as_it_is_and_its_scripts_pass_shellcheck() {
    let project = Project::new();
    let pool = fs::read(repository("recipes/storage.yaml")).unwrap();
    project.write("storage.yaml", pool);
    build(&project, &["storage.yaml", "--strict"]).succeeds();
    // The script shares two files with the installer, and leaves some of their names unused.
    let lint = "unsquashfs -q -n -d image output/storage/amd64/storage.raw
        shellcheck --exclude=SC2034,SC2154,SC2317 image/usr/lib/nodegraft/v1/storage/set-up.sh";
    shell(project.root(), lint).succeeds();
    let tests = "cd tests/lab/host
        cat common.sh pool.sh live.sh changes.sh | shellcheck -x -
        cat common.sh vm.sh | shellcheck -x -";
    shell(&repository(""), tests).succeeds();
}
