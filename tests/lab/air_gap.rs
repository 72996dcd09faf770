//! The far side of an air gap: a bundle, and the container images that an extension carries.

use std::fs;

use crate::guides::blocks;
use crate::harness::{
    GVISOR_RELEASE, Job, Suite, Tier, build, cache, debian_repository, network_variables,
    repository, shell,
};
use testkit::mock_registry::Registry;
use testkit::{ContainerImage, GVISOR_BUCKET, Item, Project, Run, nodegraft};

const GUIDE: &str = "docs/guides/air-gap.md";

pub fn busybox() -> ContainerImage {
    let program = fs::read(Suite::Trixie.root().join("usr/bin/busybox")).unwrap();
    let mut files = vec![Item::executable("bin/busybox", program)];
    files.extend(["bin/sh", "bin/sleep", "bin/dmesg"].map(|name| Item::symlink(name, "busybox")));
    ContainerImage::new(&files)
}

/// A job whose node has a stand-in for kubelet, which starts at boot.
fn job_with_kubelet(script: &str, more_units: &str) -> Job {
    let kubelet = include_str!("air_gap/kubelet.service");
    let reload = include_str!("../../overlays/nodegraft-reload.service");
    Job::new(script)
        .root_file("/etc/systemd/system/kubelet.service", kubelet)
        .root_file("/etc/systemd/system/nodegraft-reload.service", reload)
        .prepare(&format!(
            "chroot \"$ROOT\" systemctl -q enable kubelet {more_units}"
        ))
}

#[test]
fn the_guide_leads_from_one_file_to_a_gvisor_pod_on_a_closed_node() {
    let (outside, image) = (Project::new(), busybox());
    let registry = Registry::with_pause_images(&image);
    let recipe = blocks(GUIDE, "yaml").concat();
    outside
        .write("gvisor.yaml", recipe)
        .replace("gvisor.yaml", "20261116.0", GVISOR_RELEASE)
        .write("agent.tar", image.saved(&["lab.test/busybox:1"]));
    let commands = blocks(GUIDE, "sh");
    let (first, rest) = commands.split_first().unwrap();
    let script = format!(
        "export NODEGRAFT_CACHE_DIR=cache COSIGN_PASSWORD=secret
        nodegraft() {{ '{binary}' \"$@\" --mirror '{GVISOR_BUCKET}={gvisor}' --mirror '{images}'; }}
        {guide}",
        binary = nodegraft(),
        gvisor = cache("gvisor").display(),
        images = registry.as_kubernetes_mirror(),
        guide = first.replace("/usr/local/bin/nodegraft", nodegraft()),
    );
    shell(outside.root(), &script).succeeds();

    let inside = Project::new();
    for name in ["gvisor.bundle", "cosign.pub"] {
        inside.write(name, outside.bytes(name));
    }
    let other_ways = "cosign verify-blob --key cosign.pub --insecure-ignore-tlog \
        --bundle SHA256SUMS.sigstore.json SHA256SUMS
        mkdir plain && tar -C plain -xf gvisor.bundle nodegraft
        plain/nodegraft --version";
    inside.write("guide.sh", rest.concat() + other_ways);
    let offline = "NODEGRAFT_CACHE_DIR=cache unshare --net bash -euo pipefail guide.sh";
    let ended = shell(inside.root(), offline).succeeds();
    ended.prints(&["Verified OK", "nodegraft: OK", "Verified output/gvisor"]);

    job_with_kubelet(include_str!("air_gap/pod.sh"), "")
        .extension(inside.path("output/gvisor/amd64/gvisor.raw"))
        .passes_on(Tier::Vm, Suite::Trixie);
}

/// The extensions of `air_gap/store.sh`, each in `out/VERSION/NAME`.
fn carriers() -> Project {
    let project = Project::new();
    let (image, broken) = (busybox(), ContainerImage::marked("no program"));
    let registry = Registry::with_pause_images(&image);
    project.write("pause-digest", image.push(&registry, "pause", "3.8"));
    let pauses = ["3.6", "3.8", "3.10"].map(|tag| format!("registry.k8s.io/pause:{tag}"));
    project.write(
        "broken.tar",
        broken.saved(&pauses.each_ref().map(String::as_str)),
    );
    for (file, name) in [
        ("saved", "saved:1"),
        ("rival", "saved:1"),
        ("own", "agent:1"),
        ("agent-1", "agent:1"),
        ("agent-2", "agent:2"),
    ] {
        let saved = ContainerImage::marked(file).saved(&[&format!("example.org/{name}")]);
        project.write(&format!("{file}.tar"), saved);
    }
    let skopeo = "skopeo --insecure-policy copy -q docker-archive:own.tar \
        oci-archive:layout.tar:example.org/layout:1";
    shell(project.root(), skopeo).succeeds();
    let handler = "handlers: {extra: {type: runc}}";
    for (version, name, images, rest) in [
        ("1", "boot", "saved.tar, layout.tar", ""),
        ("1", "pause", &pauses.join(", "), handler),
        ("broken", "pause", "broken.tar", handler),
        ("1", "agent", "agent-1.tar", ""),
        ("2", "agent", "agent-2.tar", ""),
        ("rival", "agent", "rival.tar", ""),
    ] {
        let recipe = format!(
            "schema: 1\nname: {name}\narch: amd64\nbase: {{distro: any}}\nhost: {{images: [{images}]}}\n{rest}"
        );
        let (output, mirror) = (format!("out/{version}"), registry.as_kubernetes_mirror());
        let built = project
            .write("demo.yaml", recipe)
            .build(&["-o", &output, "--mirror", &mirror]);
        built.succeeds();
    }
    project
}

#[test]
fn containerd_gets_carried_images_once_and_keeps_them() {
    let project = carriers();
    let job = |more_units| {
        job_with_kubelet(include_str!("air_gap/store.sh"), more_units)
            .extension(project.path("out/1/boot/amd64/boot.raw"))
            .nodegraft()
            .copy("out", project.path("out"))
            .copy("own.tar", project.path("own.tar"))
            .copy("pause-digest", project.path("pause-digest"))
    };
    job("nodegraft-reload").passes_on(Tier::Container, Suite::Bookworm);
    job("").passes_on(Tier::Container, Suite::Trixie);
    job("").passes_on(Tier::Container, Suite::Forky);

    let check = format!(
        "unsquashfs -q -n -d boot out/1/boot/amd64/boot.raw
        shellcheck boot/usr/lib/nodegraft/composer/*/images.sh
        shellcheck -x -P SCRIPTDIR '{}'/*.sh",
        repository("tests/lab/air_gap").display()
    );
    shell(project.root(), &check).succeeds();
}

#[test]
fn a_bundle_alone_builds_the_same_bytes_with_no_interface_and_opens_no_socket() {
    let binary = nodegraft();
    let online = Project::new();
    let recipe = format!(
        "schema: 1\nname: demo\narch: amd64\nbase: {{rootfs: '{root}'}}
sources:
  runsc: {{gvisor: {GVISOR_RELEASE}}}
  crun: {{apt: [crun], repository: {repository}}}
handlers:
  runsc: {{type: gvisor}}
  crun: {{type: runc, binary: /usr/bin/crun}}\n",
        root = Suite::Trixie.root().display(),
        repository = debian_repository(Suite::Trixie),
    );
    build(online.write("demo.yaml", recipe), &["demo.yaml"]).succeeds();
    let mirror = format!("{GVISOR_BUCKET}={}", cache("gvisor").display());
    let mut bundle =
        online.command(&["bundle", "demo.yaml", "-o", "demo.tar", "--mirror", &mirror]);
    Run::of(bundle.envs(network_variables())).succeeds();

    let far = Project::new();
    far.write("demo.tar", online.bytes("demo.tar"));
    // The base and the mirror are hidden too.
    let script = format!(
        "mkdir members && tar -C members -xf demo.tar && (cd members && sha256sum --quiet -c SHA256SUMS)
        unshare --net --mount bash -ec \"mount -t tmpfs none '{lab}'
            strace -f --seccomp-bpf -qq -o sockets -e signal=none -e trace=socket,connect \\
                '{binary}' build --bundle demo.tar --cache-dir empty\"",
        lab = cache("").display(),
    );
    shell(far.root(), &script).succeeds();
    assert_eq!(far.text("sockets"), "");
    assert_eq!(far.digests("output"), online.digests("output"));
}
