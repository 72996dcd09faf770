//! The files through which a node applies an extension's host settings, and the sysusers.d, tmpfiles.d,
//! modules-load.d, sysctl.d and udev files that it ships.
//!
//! The settings become systemd's own files. A unit then runs the script in `overlays/host/`, which
//! follows a table of steps.

mod configuration;
mod shipped;
mod steps;
mod unit;

pub use shipped::{Account, accounts, tmpfiles_lines};

use super::files::{put, put_with_mode};
use crate::extension::host::{HostPath, HostSettings};
use crate::extension::manifest::Manifest;
use crate::image::tree::{Content, ImagePath, Kind, Mode, Origin, Tree, TreeNode};
use crate::recipe::Recipe;
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};
use crate::target::{Base, Packaging};
use steps::Steps;

/// Until [`withdraw`] runs, the tree has the node's files in these directories, where the checks see them.
const NODE_DIRECTORIES: [&str; 2] = ["/etc", "/var"];
/// The name under which a file waits beside its place. `overlays/host/release.sh` has it too.
const DRAFT: &str = ".#nodegraft-host";
const FOR_ROOT: u32 = 0o600;

const PROGRAM: [&str; 6] = [
    include_str!("../../../overlays/install/text.sh"),
    include_str!("../../../overlays/install/root.sh"),
    include_str!("../../../overlays/host/release.sh"),
    include_str!("../../../overlays/host/files.sh"),
    include_str!("../../../overlays/host/kernel.sh"),
    include_str!("../../../overlays/host/main.sh"),
];

/// Whether a path of the tree stands for one of the node's own, and is not part of the image.
pub fn is_host_path(path: &ImagePath, base: &Base) -> bool {
    base.profile.packaging == Packaging::Sysext
        && NODE_DIRECTORIES.iter().any(|top| path.is_within(top))
}

/// Takes the node's files out of the tree. The image keeps the copies that [`add`] has made.
pub fn withdraw(tree: &mut Tree, base: &Base) {
    for top in NODE_DIRECTORIES.map(ImagePath::fixed) {
        if is_host_path(&top, base) {
            tree.remove(&top);
        }
    }
}

/// Adds nothing to an image that has nothing to set up.
pub fn add(tree: &mut Tree, recipe: &Recipe, base: &Base, manifest: &Manifest) -> Result<()> {
    let (name, host) = (&manifest.name, &manifest.host);
    let data = manifest.data_directory()?;
    let directory = data.join("host")?;
    let mut steps = Steps::default();
    add_configuration(tree, name, host, &mut steps)?;
    for file in &host.files {
        let node = tree.get(&file.path).cloned();
        let node = node.ok_or_else(|| error!("the image lacks {}", file.path))?;
        add_file(tree, &directory, file, &node.kind, &mut steps)?;
    }
    if !host.sysctls.is_empty() {
        // In /usr, the file could take effect before the script has noted the values to restore.
        let file = HostPath {
            mode: Some(Mode::FILE.to_string()),
            ..HostPath::new(format!("/run/sysctl.d/zz-nodegraft-{name}.conf").parse()?)
        };
        let content = Kind::File(Content::from_bytes(configuration::sysctls(host)));
        add_file(tree, &directory, &file, &content, &mut steps)?;
    }
    shipped::add_steps(tree, &mut steps)?;
    if steps.is_empty() {
        return Ok(());
    }
    let script = data.join("set-up.sh")?;
    let head = format!("#!/bin/sh\n# Applies an extension's host settings.\nname={name}\n\n");
    put(tree, script.clone(), head + &PROGRAM.join("\n"));
    // The steps have the digests of files that may be secret.
    let table = data.join("host.steps")?;
    put_with_mode(tree, table, steps.to_string(), Mode::new(FOR_ROOT));
    unit::add(tree, recipe, base, &script)
}

/// Of two lines for one user or path, systemd takes the first, so these files sort before all others.
fn add_configuration(
    tree: &mut Tree,
    name: &str,
    host: &HostSettings,
    steps: &mut Steps,
) -> Result<()> {
    let file_name = format!("00-nodegraft-{name}.conf");
    for (kind, text) in [
        ("sysusers", configuration::accounts(host)),
        ("tmpfiles", configuration::directories(host)),
        ("modules-load", configuration::modules(host)),
    ] {
        if !text.is_empty() {
            let path = format!("/usr/lib/{kind}.d/{file_name}").parse()?;
            put(tree, path, text);
            steps.add(kind, &[&file_name]);
        }
    }
    for user in &host.users {
        steps.add("account", &["fault", "user", &user.name]);
        for group in &user.groups {
            steps.add("account", &["fault", "member", &user.name, group]);
        }
        if let Some(uid) = user.uid {
            steps.add("uid", &[&user.name, &uid.to_string()]);
        }
    }
    for group in &host.groups {
        steps.add("account", &["fault", "group", group]);
    }
    for directory in &host.directories {
        steps.add_parents(directory.path.ancestors().chain([directory.path.clone()]));
        if directory.only_if_absent {
            let line = configuration::tmpfiles_line('d', directory, None);
            steps.add("new-directory", &[directory.path.as_str(), &line]);
        } else {
            steps.add("directory", &[directory.path.as_str()]);
        }
    }
    for module in &host.modules {
        steps.add("module", &[module]);
    }
    for (name, value) in &host.sysctls {
        let path = configuration::sysctl_path(name);
        let words: Vec<_> = value.split_whitespace().collect();
        steps.add("sets", &[&path]);
        steps.add("sysctl", &[&path, &words.join(" ")]);
    }
    Ok(())
}

/// A file's copy in the image is for root alone, since its directory on the node may be closed.
fn add_file(
    tree: &mut Tree,
    directory: &ImagePath,
    file: &HostPath,
    kind: &Kind,
    steps: &mut Steps,
) -> Result<()> {
    let parent = file.path.parent().unwrap_or_else(ImagePath::root);
    let draft = HostPath {
        path: parent.join(DRAFT)?,
        ..file.clone()
    };
    let (digest, line) = match kind {
        Kind::File(content) => {
            let copy = directory.join(file.path.relative())?;
            let line = configuration::tmpfiles_line('C', &draft, Some(copy.as_str()));
            let node = TreeNode::file(content.clone(), Mode::new(FOR_ROOT), Origin::Wiring);
            tree.insert(copy, node);
            (content.sha256(), line)
        }
        // The script digests what `readlink` prints.
        Kind::Symlink(target) => (
            Sha256::of(format!("{target}\n")),
            configuration::tmpfiles_line('L', &draft, Some(target.as_str())),
        ),
        Kind::Directory => return Err(error!("{} is a file and a directory", file.path)),
    };
    let access = configuration::access(file);
    let (version, digest) = (format!("{access} {digest}"), digest.to_string());
    steps.add_parents(file.path.ancestors());
    steps.add("file", &[file.path.as_str(), &version, &digest, &line]);
    Ok(())
}
