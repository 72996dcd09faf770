//! Nodes that are shaped like other systems, judged by the running containerd.

use std::path::PathBuf;

use crate::harness::{GVISOR_RELEASE, Job, Suite, Tier, build, cache, repository, shell};
use testkit::{Project, assert_contains};

/// Builds stand-ins for gVisor and a second runc, and returns the output directory.
fn extension(project: &Project, name: &str, base: &str, rest: &str) -> PathBuf {
    let recipe = format!(
        "schema: 1\nname: {name}\narch: amd64\nbase: {{{base}}}\n\
         sources: {{runsc: {{gvisor: 20260817.0}}}}\n\
         handlers: {{runsc: {{type: gvisor}}, mine: {{type: runc, options: {{BinaryName: runc}}}}}}\n{rest}"
    );
    project.write("recipe.yaml", recipe);
    let mirror = project.gvisor_mirror("20260817.0");
    let arguments = ["build", "recipe.yaml", "--mirror", &mirror];
    project.run(&arguments).succeeds();
    project.path(&format!("output/{name}"))
}

fn sysext(project: &Project, name: &str, base: &str, rest: &str) -> PathBuf {
    extension(project, name, base, rest).join(format!("amd64/{name}.raw"))
}

const SYSTEMD_CGROUPS: &str = r#"version = 2
[plugins."io.containerd.grpc.v1.cri"]
enable_selinux = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
"#;

const HAS_THE_HANDLER: &str = r#"
cri wait
config=$(cri status | json 'j["config"]')
equal "$(cri handlers)" 'mine runc runsc'
equal "$(json 'j["enableSelinux"]' <<<"$config")" false
contains "$(json 'j["containerd"]["runtimes"]["runsc"]["options"]' <<<"$config")" runsc.systemd.toml
"#;

const NO_SELINUX: &str = "containerd: {enable_selinux: false}";

fn containerd_unit(service: &str) -> String {
    format!("[Service]\nType=notify\nDelegate=yes\nKillMode=process\n{service}\n")
}

#[test]
fn a_node_like_flatcar_gets_the_handler_whatever_its_version() {
    let project = Project::new();
    let image = sysext(
        &project,
        "demo",
        "distro: flatcar, release: 4081.3.6",
        NO_SELINUX,
    );
    let unit = containerd_unit(
        "Environment=CONTAINERD_CONFIG=/usr/share/containerd/config.toml\n\
         ExecStart=/usr/bin/containerd --config ${TORCX_UNPACKDIR}${TORCX_IMAGEDIR}${CONTAINERD_CONFIG}",
    );
    let job = Job::new(HAS_THE_HANDLER)
        .extension(image)
        .root_file(
            "/usr/lib/os-release",
            "ID=flatcar\nID_LIKE=coreos\nVERSION_ID=4593.2.0\nSYSEXT_LEVEL=1.0\n",
        )
        .root_file("/usr/lib/systemd/system/containerd.service", unit)
        .root_file("/usr/share/containerd/config.toml", SYSTEMD_CGROUPS);
    for suite in [Suite::Trixie, Suite::Forky] {
        job.passes_on(Tier::Container, suite);
    }
}

#[test]
fn a_node_like_kops_gets_the_handler_and_keeps_its_options() {
    let project = Project::new();
    let image = sysext(
        &project,
        "demo",
        "distro: any, kubernetes: kops",
        NO_SELINUX,
    );
    let unit = containerd_unit(
        "EnvironmentFile=/etc/sysconfig/containerd\n\
         ExecStart=/usr/bin/containerd -c /etc/containerd/config.toml \"$CONTAINERD_OPTS\"",
    );
    let config = SYSTEMD_CGROUPS
        .replace("version = 2", "version = 3")
        .replace("grpc.v1.cri", "cri.v1.runtime");
    let on_flatcar = r#"
        tr '\0' ' ' <"/proc/$(systemctl show -P MainPID containerd)/cmdline"
        mkdir -p /etc/systemd/system/containerd.service.d
        printf '[Service]\nEnvironment=CONTAINERD_CONFIG=/stale\nExecStart=\nExecStart=%s\n' \
          '/usr/bin/containerd --config /etc/containerd/config.toml' >/etc/systemd/system/containerd.service.d/10-kops.conf
        systemctl daemon-reload
        restart_containerd"#;
    let output = Job::new(&[HAS_THE_HANDLER, on_flatcar, HAS_THE_HANDLER].concat())
        .extension(image)
        .root_file("/usr/lib/systemd/system/containerd.service", unit)
        .root_file(
            "/etc/sysconfig/containerd",
            "CONTAINERD_OPTS=--log-level=warn\n",
        )
        .root_file("/etc/containerd/config.toml", config)
        .passes_on(Tier::Container, Suite::Forky);
    assert_contains(&output, &["--log-level warn"]);
}

#[test]
fn systems_with_a_directory_of_drop_ins_get_the_handler_until_it_is_removed() {
    let project = Project::new();
    project.write(
        "log.toml",
        "[plugins.cri]\nmax_container_log_line_size = 4096\n",
    );
    let mut job = Job::new(include_str!("targets/directories.sh"))
        .file("merge.py", include_str!("targets/merge.py"))
        .file("k3s", include_str!("targets/k3s"))
        .file("k0s", include_str!("targets/k0s"))
        .extension(sysext(&project, "crio", "distro: any, runtime: cri-o", ""));
    for name in ["k3s", "rke2", "k0s"] {
        let base = format!("distro: any, kubernetes: {name}");
        job = job.extension(sysext(
            &project,
            name,
            &base,
            "containerd: {dropins: [log.toml]}",
        ));
    }
    for (name, release) in [("talos2", "1.7"), ("talos3", "1.8")] {
        let directory = extension(
            &project,
            name,
            &format!("distro: talos, release: {release}"),
            "",
        );
        let unpack = "skopeo copy oci:oci:latest dir:layers
            mkdir root
            for digest in $(skopeo inspect -f '{{range .Layers}}{{.}} {{end}}' dir:layers); do
              tar -C root -xf layers/${digest#*:}
            done";
        shell(&directory, unpack).succeeds();
        job = job.copy(name, directory.join("root"));
    }
    for suite in [Suite::Trixie, Suite::Forky] {
        job.passes_on(Tier::Container, suite);
    }
}

#[test]
fn every_inode_for_fedora_coreos_has_its_label() {
    let project = Project::new();
    let image = sysext(&project, "demo", "distro: fedora-coreos", "");
    // getfattr fails for an inode that has no label.
    let list = format!(
        "mkdir image; unshare -m bash -ec 'mount -o ro {image:?} image; cd image
        find . -exec getfattr -hn security.selinux {{}} +'"
    );
    let listing = shell(project.root(), &list).succeeds().stdout;
    for (path, name) in [
        (".", "root_t"),
        ("usr", "usr_t"),
        ("usr/bin", "bin_t"),
        ("usr/bin/runsc", "container_runtime_exec_t"),
        (
            "usr/bin/containerd-shim-runsc-v1",
            "container_runtime_exec_t",
        ),
        ("usr/bin/gvisor-bin/gvisor_sentry", "bin_t"),
        ("usr/lib", "lib_t"),
        ("usr/lib/nodegraft/v1/demo/manifest.json", "lib_t"),
        ("usr/lib/systemd/system", "systemd_unit_file_t"),
        (
            "usr/lib/systemd/system/containerd.service.d/~nodegraft.conf",
            "container_unit_file_t",
        ),
    ] {
        let label = format!("# file: {path}\nsecurity.selinux=\"system_u:object_r:{name}:s0\"");
        assert_contains(&listing, &[&label]);
    }
}

#[test]
fn two_gvisor_handlers_each_run_a_pod_with_their_own_programs_and_flags() {
    let project = Project::new();
    let recipe = format!(
        "
schema: 1
name: canary
arch: amd64
base: {{distro: any}}
sources:
  stable: {{gvisor: {GVISOR_RELEASE}}}
  canary: {{path: canary, version: next, files: [{{to: /usr/lib/canary/}}]}}
handlers:
  runsc: {{type: gvisor, source: stable, flags: {{host-uds: open}}}}
  canary: {{type: gvisor, source: canary, flags: {{overlay2: none}}}}
"
    );
    project.write("canary.yaml", recipe);
    // The lab has but one release. A byte more makes another program of it.
    let release = cache(&format!(
        "gvisor/release/{GVISOR_RELEASE}/x86_64/gvisor.tar.zstd"
    ));
    let make = repository("tests/lab/scripts/make-gvisor");
    let copy =
        format!("{make:?}; mkdir canary; tar -C canary -xf {release:?}; echo >>canary/runsc");
    shell(project.root(), &copy).succeeds();
    build(&project, &["canary.yaml"]).succeeds();
    Job::new(include_str!("targets/canary.sh"))
        .extension(project.path("output/canary/amd64/canary.raw"))
        .passes_on(Tier::Vm, Suite::Trixie);
}

#[test]
fn the_stand_ins_pass_shellcheck() {
    let check = "shellcheck *.sh k3s k0s";
    shell(&repository("tests/lab/targets"), check).succeeds();
}
