//! The installer as one script: the facts of some images, and then the program in `overlays/install/`.

use super::{Contents, RELOAD_UNIT};
use crate::recipe::{ContainerRuntime, Kubernetes};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::names::LABEL_DOMAIN;
use crate::support::text::shell_word;
use crate::target::Host;

/// The installer's checks that `--allow` waives.
pub const CHECKS: [&str; 7] = [
    "blocks-drivers",
    "foreign-extension",
    "handler-conflict",
    "hides-mount",
    "lost-at-reboot",
    "read-only-etc",
    "shadows-base-file",
];

/// What kubeadm, kops, k3s, RKE2 and k0s write on a control plane alone.
pub const CONTROL_PLANE_FILES: [&str; 6] = [
    "/etc/kubernetes/manifests/kube-apiserver.yaml",
    "/etc/kubernetes/manifests/kube-apiserver.json",
    "/etc/kubernetes/manifests/kube-apiserver.manifest",
    "/var/lib/rancher/k3s/server/tls",
    "/var/lib/rancher/rke2/server/tls",
    "/var/lib/k0s/pki/ca.key",
];

/// Each kind of runtime, under the program's name for it. A node may have a containerd beside any of
/// the others, for Docker, so it comes last.
pub const RUNTIME_KINDS: [(&str, Kubernetes, ContainerRuntime); 5] = [
    ("k3s", Kubernetes::K3s, ContainerRuntime::Containerd),
    ("rke2", Kubernetes::Rke2, ContainerRuntime::Containerd),
    ("k0s", Kubernetes::K0s, ContainerRuntime::Containerd),
    ("crio", Kubernetes::Kubeadm, ContainerRuntime::CriO),
    (
        "containerd",
        Kubernetes::Kubeadm,
        ContainerRuntime::Containerd,
    ),
];

macro_rules! overlays {
    ($($name:literal),*) => { [$(include_str!(concat!("../../overlays/", $name))),*] };
}
const PROGRAM: [&str; 30] = overlays![
    "install/text.sh",
    "install/arguments.sh",
    "install/root.sh",
    "install/images.sh",
    "install/fit.sh",
    "install/needs.sh",
    "install/conflicts.sh",
    "install/boot.sh",
    "prove/cri.sh",
    "prove/proof.sh",
    "install/socket.sh",
    "install/runtime.sh",
    "images/store.sh",
    "install/units.sh",
    "host/release.sh",
    "install/host.sh",
    "install/dependents.sh",
    "install/snapshotter.sh",
    "install/pods.sh",
    "install/daemon.sh",
    "install/journal.sh",
    "install/files.sh",
    "install/change.sh",
    "install/labels.sh",
    "install/commands.sh",
    "provision/drivers.sh",
    "provision/kubelet.sh",
    "provision/register.sh",
    "provision/trust-key.sh",
    "install/main.sh"
];

/// What the program is told of one architecture's image.
pub struct ImageFacts<'a> {
    pub arch: Arch,
    pub sha256: Sha256,
    /// The root hash of an unsigned hash tree.
    pub root_hash: Option<Sha256>,
    /// The fingerprint of the certificate that a node must trust.
    pub certificate: Option<Sha256>,
    /// The paths from the script at which the image may be.
    pub file_names: Vec<String>,
    pub contents: &'a Contents,
}

/// Who reads the program's messages.
pub enum Reader<'a> {
    Person,
    /// `nodegraft node`, with the path of its binary, which the program may call back.
    Nodegraft(&'a str),
}

/// Without an image, the program can still roll back, remove and prove.
pub fn script(name: &str, images: &[ImageFacts<'_>], reader: &Reader<'_>) -> String {
    let (is_driven, nodegraft) = match reader {
        Reader::Person => ("", ""),
        Reader::Nodegraft(path) => ("yes", *path),
    };
    let architectures = Vec::from_iter(images.iter().map(|image| image.arch.name()));
    let mut text =
        "#!/bin/sh\n# Installs a system extension. Written by nodegraft; see --help.\n\n"
            .to_owned();
    assign(
        &mut text,
        &[
            ("name", name),
            ("architectures", &architectures.join(" ")),
            ("is_driven", is_driven),
            ("nodegraft", nodegraft),
        ],
    );

    text += "\n# Sets the facts of an architecture's image.\ndescribe_image() {\n\tcase $1 in\n";
    for image in images {
        let digest = |digest: Option<Sha256>| digest.map(|hash| hash.to_string());
        text += &format!("\t{})\n", image.arch);
        assign(
            &mut text,
            &[
                ("sha256", &image.sha256.to_string()),
                ("root_hash", &digest(image.root_hash).unwrap_or_default()),
                (
                    "certificate",
                    &digest(image.certificate).unwrap_or_default(),
                ),
                ("file_names", &image.file_names.join("\n")),
                ("manifest_text", image.contents.manifest.trim_end()),
                ("contents", image.contents.listing.trim_end()),
            ],
        );
        text += "\t\t;;\n";
    }
    text += "\t*) return 1 ;;\n\tesac\n}\n\n";
    // `labels.sh` copies the script from this line on.
    text += "# The rest is the same for every image.\n";
    add_constants(&mut text);
    text + "\n" + &PROGRAM.join("\n")
}

fn add_constants(text: &mut String) {
    let (mut units, mut sockets) = (Vec::new(), Vec::new());
    for (kind, kubernetes, runtime) in RUNTIME_KINDS {
        let host = Host::of(kubernetes, runtime);
        units.extend(host.units.iter().map(|unit| format!("{kind}\t{unit}")));
        sockets.push(format!("{kind}\t{}", host.socket));
    }
    let [json_reader, protobuf_reader] = overlays!["install/json.awk", "prove/protobuf.awk"];
    let [flag_reader, taint_reader] = overlays!["provision/flags.awk", "provision/taints.awk"];
    assign(
        text,
        &[
            ("check_names", &CHECKS.join("\n")),
            ("runtime_units", &units.join("\n")),
            ("runtime_sockets", &sockets.join("\n")),
            ("control_plane_files", &CONTROL_PLANE_FILES.join("\n")),
            ("label_domain", LABEL_DOMAIN),
            ("reload_unit_text", RELOAD_UNIT.trim_end()),
            ("json_reader", json_reader),
            ("flag_reader", flag_reader),
            ("taint_reader", taint_reader),
            ("protobuf_reader", protobuf_reader),
        ],
    );
}

/// A value may be a listing of many megabytes, so it is searched by bytes and copied no more than it must be.
fn assign(text: &mut String, variables: &[(&str, &str)]) {
    for (variable, value) in variables {
        // shellcheck takes these characters for a mistake, where they are only text.
        let is_suspect = ['$', '`', '\\', '"'].iter().any(|&c| value.contains(c));
        if is_suspect || !value.is_ascii() {
            text.push_str("# shellcheck disable=SC1003,SC1112,SC2016,SC2089\n");
        }
        text.extend([variable, "=", &shell_word(value), "\n"]);
    }
}
