//! `install.sh`: the facts of one build, and then the program in `overlays/install/`.

use super::{Delivery, File, Image, Site};
use crate::extension::manifest::Handler;
use crate::recipe::Role;
use crate::support::error::Result;
use crate::support::text::shell_word;
use crate::wiring::RELOAD_UNIT;

pub const NAME: &str = "install.sh";

const PROGRAM: [&str; 4] = [
    include_str!("../../../overlays/install/arguments.sh"),
    include_str!("../../../overlays/install/checks.sh"),
    include_str!("../../../overlays/install/node.sh"),
    include_str!("../../../overlays/install/commands.sh"),
];

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    let images: Vec<_> = delivery.images.iter().collect();
    let file = (!images.is_empty()).then(|| File::new(NAME, None, script(delivery, &images)));
    Ok(Vec::from_iter(file))
}

/// One for each image, so that publishing another architecture later changes none.
pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    delivery.for_each_image(|image| Ok(image.file(NAME, published_script(delivery, site, image))))
}

pub fn published_script(delivery: &Delivery<'_>, site: &Site, image: &Image<'_>) -> Vec<u8> {
    let kept = site.installers.get(&image.arch).cloned();
    kept.unwrap_or_else(|| script(delivery, &[image]).into())
}

fn script(delivery: &Delivery<'_>, images: &[&Image<'_>]) -> String {
    let manifest = delivery.manifest;
    let mut text = format!(
        "#!/bin/sh\n# Installs the system extension {}. Written by nodegraft; see --help.\n\n",
        delivery.title()
    );
    for (variable, value) in variables(delivery, images) {
        text += &format!("{variable}='{}'\n", value.replace('\'', "'\\''"));
    }

    text +=
        "\n# Sets the digests of an architecture's image, and the paths from this script to it.\n";
    text += "describe_image() {\n\tcase $1 in\n";
    for image in images {
        let built = &image.artifact.path;
        let bare = built.rsplit('/').next().unwrap_or(built);
        let names = format!("../{built} {} {built} {bare}", image.published_name());
        let (arch, sha256, names) = (image.arch, image.sha256(), shell_word(&names));
        let [root_hash, certificate] = [image.unsigned_root_hash(), image.certificate()]
            .map(|digest| digest.map(|it| it.to_string()).unwrap_or_default());
        text += &format!(
            "\t{arch}) sha256={sha256} root_hash='{root_hash}' certificate='{certificate}' file_names={names} ;;\n"
        );
    }
    text += "\t*) return 1 ;;\n\tesac\n}\n\n";

    text += "# Runs a command for each thing that a handler needs of the node.\n";
    text += "each_requirement() {\n";
    for words in manifest.handlers.iter().flat_map(requirements) {
        let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
        text += &format!("\t\"$1\" {}\n", words.join(" "));
    }
    text += "\treturn 0\n}\n\n";
    text + &PROGRAM.join("\n")
}

fn variables(delivery: &Delivery<'_>, images: &[&Image<'_>]) -> [(&'static str, String); 14] {
    let manifest = delivery.manifest;
    let field = |key| manifest.base.matches.get(key).cloned().unwrap_or_default();
    let handlers = || manifest.handlers.iter();
    let roles = manifest.roles.iter().map(|role| match role {
        Role::Worker => "worker",
        Role::ControlPlane => "control-plane",
    });
    let programs = handlers().flat_map(|handler| handler.shim.iter().chain(&handler.binary));
    let without_selinux = handlers().filter(|handler| handler.requires.no_selinux_labels);
    [
        ("name", manifest.name.to_string()),
        ("version", words(manifest.version.as_deref())),
        ("title", delivery.title()),
        (
            "architectures",
            words(images.iter().map(|it| it.arch.name())),
        ),
        ("wanted_id", field("ID")),
        ("wanted_level", field("SYSEXT_LEVEL")),
        ("wanted_version", field("VERSION_ID")),
        ("roles", words(roles)),
        ("runtime_units", delivery.target.units()),
        ("socket", delivery.target.host.socket.to_owned()),
        ("handlers", words(handlers().map(|it| &*it.name))),
        (
            "refuses_selinux",
            words(without_selinux.map(|it| &*it.name)),
        ),
        ("programs", programs.map(|it| format!("{it}\n")).collect()),
        ("reload_unit_text", RELOAD_UNIT.to_owned()),
    ]
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(words).join(" ")
}

/// The arguments of the script's `need`.
fn requirements(handler: &Handler) -> Vec<Vec<String>> {
    let needs = &handler.requires;
    let mut all = Vec::new();
    let mut need = |words: &[&str]| {
        let words = [&*handler.name].into_iter().chain(words.iter().copied());
        all.push(words.map(String::from).collect());
    };
    (needs.kernel.iter()).for_each(|version| need(&["kernel", version]));
    (needs.devices.iter()).for_each(|device| need(&["device", device.as_str()]));
    (needs.sysctls.iter()).for_each(|(key, least)| need(&["sysctl", key, &least.to_string()]));
    (needs.containerd.iter()).for_each(|version| need(&["containerd", version]));
    (needs.containerd_except.iter()).for_each(|[from, to]| need(&["containerd-except", from, to]));
    all
}
