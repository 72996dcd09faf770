//! Provisioning files, judged by their targets' own validators and run on nodes.

use crate::harness::{Job, Suite, Tier, shell};
use testkit::{Project, Run, assert_contains};

/// Where a node serves `site/` to itself.
const URL: &str = "https://127.0.0.1:8443/site";

/// Builds version `version` of `demo` into `VERSION/demo`. `more` are further entries of `files`.
fn build(project: &Project, version: &str, base: &str, more: &str) {
    project.write("version", version);
    let prefix = if base.contains("talos") {
        "/usr/local"
    } else {
        "/usr"
    };
    let recipe = format!(
        "
schema: 1
name: demo
version: {version}
arch: [amd64, arm64]
base: {{{base}}}
sources:
  marker: {{path: version, files: [{{to: {prefix}/share/demo/version}}, {more}]}}
handlers:
  extra: {{type: runc}}
nodes: {{taints: ['example.org/pool=on:NoSchedule']}}
"
    );
    project.write("demo.yaml", recipe);
    project.build(&["-o", version]).succeeds();
}

/// With a CA that has a certificate for loopback, and two keys of gpg's making.
fn project_with_keys() -> Project {
    let project = Project::new();
    let script = "
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab \
  -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt
cat tls.key tls.crt >tls.pem
export GNUPGHOME=$PWD/gnupg
mkdir -m 700 gnupg
trap 'gpgconf --kill gpg-agent' EXIT
gpg() { command gpg --batch --pinentry-mode loopback --passphrase '' \"$@\"; }
gpg --quick-generate-key simple rsa2048 sign
gpg --quick-generate-key split ed25519 cert
gpg --quick-add-key $(gpg --with-colons -K split | awk -F: '/^fpr/ {print $10}') ed25519 sign
gpg --export-secret-keys --armor simple >simple.key
gpg --export-secret-subkeys split >split.key";
    shell(project.root(), script).succeeds();
    project
}

fn publish(project: &Project, version: &str, site: &str, key: &str) {
    let (directory, key) = (format!("{version}/demo"), format!("{key}.key"));
    let image = "registry.example.org/demo:1";
    let trust = ["--ca", "tls.pem", "--gpg-key", &key, "--image", image];
    let arguments = [&["publish", &directory, site, "--url", URL][..], &trust].concat();
    project.run(&arguments).succeeds();
}

/// Runs a script with these Debian packages unpacked in `debian/`, where no service of theirs starts.
fn with_packages(project: &Project, packages: &str, script: &str) -> Run {
    let unpack = format!(
        "apt-get -qq -o APT::Sandbox::User=root download {packages}
for package in *.deb; do dpkg-deb -x $package debian; done
PATH=$PWD/debian/usr/bin:$PATH"
    );
    shell(project.root(), &format!("{unpack}\n{script}"))
}

/// A job that can serve what it is given as `site`.
fn serving(project: &Project, script: &str) -> Job {
    Job::new(&[include_str!("delivery/serve.sh"), script].concat())
        .copy("tls.pem", project.path("tls.pem"))
        .copy("site", project.path("site"))
}

#[test]
fn every_file_passes_its_targets_validator() {
    let project = project_with_keys();
    let distros = ["any", "flatcar", "fedora-coreos", "talos", "kairos"];
    for (distro, key) in distros
        .into_iter()
        .zip(["simple", "split"].into_iter().cycle())
    {
        build(&project, distro, &format!("distro: {distro}"), "");
        publish(&project, distro, &format!("site/{distro}"), key);
    }
    let script = include_str!("delivery/validate.sh");
    with_packages(&project, "ignition cloud-init", script).succeeds();
}

#[test]
fn buildah_lays_the_overlay_over_a_base() {
    let project = Project::new();
    build(&project, "1", "distro: bootc", "");
    let script = "
buildah() { command buildah --root $store --runroot $store.run --storage-driver vfs \"$@\"; }
store=$PWD/store
export BUILDAH_ISOLATION=chroot
base=$(buildah from scratch)
buildah copy $base version /usr/lib/own
buildah commit $base localhost/base
cd 1/demo
buildah build --build-arg BASE=localhost/base --file install/Containerfile --tag localhost/node .
cd $(buildah mount $(buildah from localhost/node))
find usr";
    let listing = shell(project.root(), script).succeeds().stdout;
    assert_contains(
        &listing,
        &[
            "usr/lib/own\n",
            "usr/share/demo/version\n",
            "~nodegraft.conf\n",
        ],
    );
}

#[test]
fn install_sh_bakes_a_root_under_every_shell() {
    let project = project_with_keys();
    build(&project, "1", "distro: any", "");
    build(&project, "2", "distro: debian, release: 13", "");
    let signed = [
        "-o",
        "signed",
        "--verity-key=tls.key",
        "--verity-cert=tls.crt",
    ];
    project.build(&signed).succeeds();
    project.write(
        "demo.yaml",
        project.text("demo.yaml") + "outputs: {sysext: {verity: true}}\n",
    );
    project.build(&["-o", "unsigned"]).succeeds();
    let script = [
        include_str!("node/lib.sh"),
        include_str!("delivery/bake.sh"),
    ]
    .concat();
    let variable = format!("nodegraft={}\n", testkit::nodegraft());
    shell(project.root(), &(variable + &script)).succeeds();
}

#[test]
fn a_root_that_install_sh_baked_boots_with_the_handler() {
    let project = Project::new();
    build(&project, "1", "distro: any", "");
    Job::new("cri wait; equal \"$(cri handlers)\" 'extra runc'")
        .copy("demo", project.path("1/demo"))
        .prepare(
            "rm $ROOT/etc/systemd/system/sysinit.target.wants/systemd-sysext.service
dash demo/install/install.sh --root $ROOT",
        )
        .passes_on(Tier::Container, Suite::Bookworm);
}

/// A job with version 1 of `demo` at `site`, and a stand-in for kubelet.
fn provisioning(project: &Project, script: &str) -> Job {
    publish(project, "1", "site", "split");
    serving(
        project,
        &[include_str!("delivery/kubelet.sh"), script].concat(),
    )
}

/// Puts Ignition on the job's `PATH`, under the name with which it applies a file to a running root.
fn with_ignition(project: &Project, job: Job) -> Job {
    with_packages(project, "ignition", "").succeeds();
    let program = project.path("debian/usr/lib/dracut/modules.d/30ignition/ignition");
    job.copy("bin/ignition-apply", program)
}

/// Builds handlers of which one works, one needs /dev/kvm, and one starts no sandbox.
fn build_mixed_handlers(project: &Project, base: &str) {
    const RELEASE: &str = "20261116.0";
    project.write_executable("payload/usr/bin/broken", "#!/bin/sh\nexit 1\n");
    let recipe = format!(
        "
schema: 1
name: demo
version: 1
arch: amd64
base: {{{base}}}
sources: {{runsc: {{gvisor: {RELEASE}}}, payload: {{path: payload}}}}
handlers:
  extra: {{type: runc}}
  broken: {{type: runc, binary: /usr/bin/broken}}
  kvm: {{type: gvisor, flags: {{platform: kvm}}}}
nodes: {{taints: ['example.org/pool=on:NoSchedule']}}
"
    );
    project.write("demo.yaml", recipe);
    let mirror = project.gvisor_mirror(RELEASE);
    project.build(&["-o", "1", "--mirror", &mirror]).succeeds();
}

#[test]
fn kubelet_gets_the_true_labels_and_keeps_its_own_taints() {
    let project = project_with_keys();
    build_mixed_handlers(&project, "distro: any");
    let job = provisioning(&project, include_str!("delivery/registration.sh"));
    with_ignition(&project, job).passes_on(Tier::Container, Suite::Trixie);
}

#[test]
fn k3s_gets_the_labels_of_the_handlers_whose_needs_hold() {
    let project = project_with_keys();
    build_mixed_handlers(&project, "distro: any, kubernetes: k3s");
    let job = provisioning(&project, include_str!("delivery/k3s.sh"));
    with_ignition(&project, job).passes_on(Tier::Container, Suite::Trixie);
}

/// Amazon Linux 2023 has systemd 252 too.
#[test]
fn an_eks_node_merges_after_its_drivers_and_keeps_karpenters_taint() {
    let project = project_with_keys();
    build(&project, "1", "distro: any", "");
    provisioning(&project, include_str!("delivery/eks.sh"))
        .passes_on(Tier::Container, Suite::Bookworm);
}

#[test]
fn a_kops_node_joins_only_with_the_extension() {
    let project = project_with_keys();
    build(&project, "1", "distro: any, kubernetes: kops", "");
    let job = provisioning(&project, include_str!("delivery/kops.sh"));
    job.file(
        "published.json",
        yaml_as_json(&project, "site/demo_1_x86-64.kops.yaml"),
    )
    .file(
        "baked.json",
        yaml_as_json(&project, "1/demo/install/kops.yaml"),
    )
    .passes_on(Tier::Container, Suite::Trixie);
}

#[test]
fn an_upgrade_on_kairos_merges_the_new_version() {
    let project = project_with_keys();
    for version in ["1", "2", "3"] {
        build(&project, version, "distro: kairos", "");
        // A container cannot mount the partitions of an image with dm-verity.
        let plain =
            "outputs: {sysext: {format: squashfs, verity: false}}\nallow: [unmountable-image]\n";
        project.write("demo.yaml", project.text("demo.yaml") + plain);
        project.build(&["-o", version]).succeeds();
    }
    let job = provisioning(&project, include_str!("delivery/kairos.sh"));
    job.file(
        "kairos.json",
        yaml_as_json(&project, "site/demo_1_x86-64.kairos.yaml"),
    )
    .copy("2", project.path("2/demo"))
    .copy("3", project.path("3/demo"))
    .passes_on(Tier::Container, Suite::Trixie);
}

/// The nodes have no reader of YAML.
fn yaml_as_json(project: &Project, name: &str) -> String {
    let value: serde_json::Value = serde_yaml::from_str(&project.text(name)).unwrap();
    value.to_string()
}

#[test]
fn sysupdate_follows_the_signed_directory() {
    let project = project_with_keys();
    for version in ["1.9", "1.10"] {
        build(&project, version, "distro: any", "");
    }
    publish(&project, "1.9", "site", "split");
    shell(project.root(), "cp -r site next").succeeds();
    publish(&project, "1.10", "next", "split");
    // The nodes have no gpg, so they get this machine's, with its own libraries.
    let add_gpg = r#"
mkdir $ROOT/gpg
cp /usr/bin/gpg $(ldd /usr/bin/gpg | grep -o '/[^ ]*') $ROOT/gpg
printf '#!/bin/sh\nexec /gpg/ld-linux-x86-64.so.2 --library-path /gpg /gpg/gpg "$@"\n' >$ROOT/usr/bin/gpg
chmod +x $ROOT/usr/bin/gpg"#;
    let job = serving(&project, include_str!("delivery/sysupdate.sh"))
        .copy("next", project.path("next"))
        .prepare(add_gpg);
    let job = with_ignition(&project, job);
    job.passes_on(Tier::Container, Suite::Trixie);
    job.passes_on(Tier::Container, Suite::Forky);
}

#[test]
fn cloud_init_installs_on_a_running_node() {
    let project = project_with_keys();
    build(&project, "1", "distro: any", "");
    let job = provisioning(&project, include_str!("delivery/cloud-init.sh"));
    job.file(
        "cloud-init.json",
        yaml_as_json(&project, "site/demo_1_x86-64.cloud-init.yaml"),
    )
    .passes_on(Tier::Container, Suite::Bookworm);
}
