//! The recipes in `recipes/`, which `init` starts from.

macro_rules! shipped {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../recipes/", $name, ".yaml")))),*]
    };
}

/// Each name, with its text. `gvisor` is not among them: `init` has a version of it with more comments.
pub const RECIPES: &[(&str, &str)] = shipped![
    "crun",
    "gvisor-air-gap",
    "gvisor-amazon-linux",
    "gvisor-bootc",
    "gvisor-canary",
    "gvisor-cri-o",
    "gvisor-debian",
    "gvisor-fedora-coreos",
    "gvisor-flatcar",
    "gvisor-k0s",
    "gvisor-k3s",
    "gvisor-kairos",
    "gvisor-kops",
    "gvisor-kvm",
    "gvisor-rke2",
    "gvisor-talos",
    "gvisor-ubuntu",
    "kata",
    "nvidia",
    "quickstart",
    "soci",
    "spin",
    "storage",
    "wasmtime",
    "youki",
];

/// The containerd drop-ins that lie beside a recipe: its name, the file's name, and the file's text.
pub const DROP_INS: &[(&str, &str, &str)] =
    &[("soci", "soci.toml", include_str!("../../recipes/soci.toml"))];
