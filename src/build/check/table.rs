//! The one table of checks. Running, waiving and `docs/checks.md` all come from it.

use super::outcome::Severity::{self, Error, Warning};
use super::{Findings, Merged, Subject};
use super::{containerd, files, gvisor, handlers, inputs, links, loader, programs, release};
use super::{host, packages};
use super::{
    kernel, runsc_flags, secrets, shadows, shim_file, system_files, target, units, versions,
};
use crate::build::apt::CONFLICT_CHECK;
use crate::support::error::Result;

pub struct Check {
    /// Recipes name it in `allow`, so it never changes.
    pub name: &'static str,
    pub severity: Severity,
    /// What it finds, as Markdown.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test writes the reference"))]
    pub description: &'static str,
    pub run: Run,
}

#[derive(Clone, Copy)]
pub enum Run {
    /// Needs no download.
    Recipe(fn(&Subject<'_>, &mut Findings) -> Result<()>),
    Image(fn(&Merged<'_>, &mut Findings) -> Result<()>),
    /// The first says what it can before any download, and the second decides on the image.
    Preview(
        fn(&Subject<'_>, &mut Findings) -> Result<()>,
        fn(&Merged<'_>, &mut Findings) -> Result<()>,
    ),
}

pub const CHECKS: &[Check] = &[
    Check {
        name: "missing-local-file",
        severity: Error,
        description: "A `path`, `keyring` or drop-in that the recipe names does not exist.",
        run: Run::Recipe(inputs::missing_local_file),
    },
    Check {
        name: "unpinned-source",
        severity: Error,
        description: "A `url` has no `sha256`, `sha512` or `checksums` for an architecture, or a \
            `github` source has none and GitHub records no digest either. \
            Once this is waived, the lock pins whatever is downloaded first.",
        run: Run::Recipe(inputs::unpinned_source),
    },
    Check {
        name: "extension-release",
        severity: Error,
        description: "The base would pass over the image: `release` contradicts the root file \
            system, the release is too old to merge extensions, or a field of the image's \
            extension-release file differs from the base's os-release.",
        run: Run::Recipe(release::extension_release),
    },
    Check {
        name: "excluded-release",
        severity: Warning,
        description: "The recipe names no `release`, and some release of the distribution, such \
            as Ubuntu 22.04, accepts only images that name it.",
        run: Run::Recipe(release::excluded_release),
    },
    Check {
        name: "unmountable-image",
        severity: Error,
        description: "The base cannot mount the sysext's format or compressor, going by its \
            profile or by the kernel configuration in its root file system; or it demands verity. \
            Where that is only unconfirmed, this is a warning.",
        run: Run::Recipe(kernel::unmountable_image),
    },
    Check {
        name: "unsupported-setting",
        severity: Error,
        description: "The recipe asks for what the [target](targets.md) cannot do, such as \
            containerd drop-ins under CRI-O, `registries` under k3s, or `units` and `host` on Talos.",
        run: Run::Recipe(target::unsupported_setting),
    },
    Check {
        name: "unknown-runsc-flag",
        severity: Error,
        description: "A gVisor handler has a flag that its runsc lacks, so every pod would fail. nodegraft \
            reads the flags from the program without running it. `check` has no program to read, \
            and warns of a flag that nodegraft has not heard of.",
        run: Run::Preview(
            runsc_flags::unlisted_runsc_flag,
            runsc_flags::unknown_runsc_flag,
        ),
    },
    Check {
        name: "bad-runsc-flag",
        severity: Error,
        description: "A known runsc flag has a value that runsc refuses, or lacks another flag \
            that it needs.",
        run: Run::Recipe(runsc_flags::bad_runsc_flag),
    },
    Check {
        name: "gvisor-advisory",
        severity: Warning,
        description: "The gVisor release has a published vulnerability.",
        run: Run::Recipe(versions::gvisor_advisory),
    },
    Check {
        name: "containerd-too-old",
        severity: Error,
        description: "A handler needs a newer containerd than `base.containerd`. A series that has both \
            older and newer releases, such as `1.7`, is a warning.",
        run: Run::Recipe(versions::containerd_too_old),
    },
    Check {
        name: "containerd-leaks-pods",
        severity: Error,
        description: "`base.containerd` is a release that cannot delete gVisor pods or leaves their shims \
            running. A series that includes one, such as `2.0`, is a warning.",
        run: Run::Recipe(versions::containerd_leaks_pods),
    },
    Check {
        name: "selinux-labels",
        severity: Error,
        description: "The runtime would give pods SELinux labels, which gVisor refuses. \
            Flatcar's containerd does so, and CRI-O wherever SELinux is on, unless the recipe has `containerd.enable_selinux: false`.",
        run: Run::Recipe(gvisor::selinux_labels),
    },
    Check {
        name: "unreadable-dropin",
        severity: Error,
        description: "A drop-in is not TOML, or has a `version` that containerd does not know.",
        run: Run::Recipe(containerd::unreadable_dropin),
    },
    Check {
        name: "unknown-containerd-plugin",
        severity: Error,
        description: "A drop-in names a plugin that containerd does not have. containerd would \
            ignore its settings in silence.",
        run: Run::Recipe(containerd::unknown_plugin),
    },
    Check {
        name: "unknown-containerd-key",
        severity: Error,
        description: "A drop-in or a handler has a key or an option that containerd or the shim would \
            ignore: it is misspelt, or stands where the nodes' schema does not have it.",
        run: Run::Recipe(containerd::unknown_key),
    },
    Check {
        name: "no-containerd-counterpart",
        severity: Error,
        description: "A key of a drop-in or a handler does not exist in the release that `base.containerd` \
            names. Without that, it must exist in containerd 1.7 and 2.",
        run: Run::Recipe(containerd::no_counterpart),
    },
    Check {
        name: "bad-containerd-setting",
        severity: Error,
        description: "A value in a drop-in or a handler has the wrong type, or is known to stop \
            containerd or CRI from loading; or a registry's `ca` is not a file of certificates.",
        run: Run::Recipe(containerd::bad_setting),
    },
    Check {
        name: "dropin-overrides-handler",
        severity: Error,
        description: "A drop-in gives one of the recipe's handlers another type, program or flags, or \
            another value for a key that the recipe sets.",
        run: Run::Recipe(containerd::dropin_overrides_handler),
    },
    Check {
        name: "contradicting-cgroup-driver",
        severity: Error,
        description: "A handler's `systemd-cgroup` flag or `SystemdCgroup` option contradicts \
            `base.cgroup_driver`.",
        run: Run::Recipe(containerd::cgroup_driver),
    },
    Check {
        name: "containerd-needs-more",
        severity: Error,
        description: "A setting names a file, a program or a snapshotter that the node will lack, or a \
            `base_runtime_spec` that is not JSON. A file outside `/usr`, which the node may get \
            otherwise, is a warning.",
        run: Run::Image(containerd::needs_from_node),
    },
    Check {
        name: "bad-shim-file",
        severity: Error,
        description: "The file that a gVisor handler names in `ConfigPath` cannot be read by the shim, \
            runs another runsc, or would leave pods without their limits.",
        run: Run::Image(shim_file::bad_shim_file),
    },
    Check {
        name: "stray-file",
        severity: Error,
        description: "A source has something that a sysext cannot hold: a file outside `/usr` and \
            `/opt`, `/usr/lib/os-release`, a device, pipe or socket, or a whiteout. Once this is \
            waived, they are left out, as those of a deb or rpm always are.",
        run: Run::Image(files::stray_file),
    },
    Check {
        name: "unsupported-path",
        severity: Error,
        description: "A file is where the base takes none. Talos refuses most outside `/usr/local`, and \
            Kairos merges none of `/usr/local`, `/usr/libexec` and `/opt`.",
        run: Run::Image(target::unsupported_path),
    },
    Check {
        name: "talos-program",
        severity: Error,
        description: "On Talos, a command or a handler's program is a script or needs glibc. Any other \
            such program is a warning.",
        run: Run::Image(target::talos_program),
    },
    Check {
        name: "conflicting-files",
        severity: Error,
        description: "One path is given different contents, modes or types. Once this is waived, \
            the source whose name sorts last wins.",
        run: Run::Image(files::conflicting_files),
    },
    Check {
        name: CONFLICT_CHECK,
        severity: Error,
        description: "A deb `Breaks` or `Conflicts` with another, with a package of the base, or with \
            `base.containerd`.",
        run: Run::Image(packages::package_conflict),
    },
    Check {
        name: "unreadable-script",
        severity: Error,
        description: "A deb's maintainer script sets up an [alternative](apt.md#maintainer-scripts) that \
            only running it would tell, so a link is missing. A further name of a dependency's \
            command is a warning.",
        run: Run::Image(packages::unreadable_script),
    },
    Check {
        name: "foreign-library",
        severity: Error,
        description: "The sysext has shared libraries of a Debian or Ubuntu release, and other nodes \
            would accept it. Their own programs would load those libraries.",
        run: Run::Image(packages::foreign_library),
    },
    Check {
        name: "reserved-path",
        severity: Error,
        description: "A source has an extension-release file, or files under \
            `/usr/lib/nodegraft`. nodegraft writes those itself.",
        run: Run::Image(files::reserved_path),
    },
    Check {
        name: "shadows-base-file",
        severity: Error,
        description: "The image hides a file, link or directory of the base. An identical copy \
            hides nothing, and containerd may replace containerd. Another version of a package that an `apt` source names is a warning, \
            and so are the packages built with it, such as its library.",
        run: Run::Image(shadows::shadows_base_file),
    },
    Check {
        name: "shadows-system-file",
        severity: Error,
        description: "The image has an index of which a node can have only one, such as `modules.dep`. \
            Where the base's files are not known, it also finds the C library, systemd and `sh`.",
        run: Run::Image(system_files::shadows_system_file),
    },
    Check {
        name: "not-a-program",
        severity: Error,
        description: "An executable is a web page, an archive, a Git LFS pointer or a program for another \
            system, or a program or library is cut short.",
        run: Run::Image(programs::not_a_program),
    },
    Check {
        name: "wrong-architecture",
        severity: Error,
        description: "A program, library or kernel module is built for another architecture. BPF \
            objects, firmware and a package's 32-bit helpers do not count.",
        run: Run::Image(programs::wrong_architecture),
    },
    Check {
        name: "missing-interpreter",
        severity: Error,
        description: "Neither the image nor the base has a program's dynamic loader, or what a \
            script's `#!` line names. A package's script is a warning, unless a handler runs it.",
        run: Run::Image(programs::missing_interpreter),
    },
    Check {
        name: "missing-library",
        severity: Error,
        description: "The dynamic loader would not find a library in `RPATH`, `RUNPATH`, its own directories \
            or the base's `ld.so.cache`. A merge does not run `ldconfig`, so `/usr/local/lib` \
            does not count. A package's plug-in is a warning.",
        run: Run::Image(loader::missing_library),
    },
    Check {
        name: "missing-symbol-version",
        severity: Error,
        description: "A library is too old for what needs it: it lacks a symbol version such as \
            `GLIBC_2.38`.",
        run: Run::Image(loader::missing_symbol_version),
    },
    Check {
        name: "missing-handler-binary",
        severity: Error,
        description: "A handler's shim or binary is missing or is no program, or the handler would run the \
            node's runc where the recipe means another runtime.",
        run: Run::Image(handlers::missing_handler_binary),
    },
    Check {
        name: "missing-sidecars",
        severity: Error,
        description: "The image lacks programs of the `gvisor-bin` directory beside runsc. From release \
            20260831.0 on, no sandbox starts without them.",
        run: Run::Image(gvisor::missing_sidecars),
    },
    Check {
        name: "missing-unit",
        severity: Error,
        description: "`units` names a unit that the image does not ship.",
        run: Run::Image(units::missing_unit),
    },
    Check {
        name: "unit-cannot-start",
        severity: Error,
        description: "A unit in `units` is masked, or lacks a program or an `EnvironmentFile` that it \
            needs.",
        run: Run::Image(units::unit_cannot_start),
    },
    Check {
        name: "unit-needs-file",
        severity: Error,
        description: "A unit in `units`, or a script that it runs, names a file that only its package's \
            [maintainer script](host.md#packages) would make.",
        run: Run::Image(host::unit_needs_file),
    },
    Check {
        name: "unknown-account",
        severity: Error,
        description: "A unit in `units` runs as a user or group that nothing creates, or `host` gives \
            a file or directory to one.",
        run: Run::Image(host::unknown_account),
    },
    Check {
        name: "replaces-etc-file",
        severity: Error,
        description: "A tmpfiles.d line, such as `f+` or `L+`, would replace or delete what the node has \
            in `/etc`. No removal could bring that back.",
        run: Run::Image(host::replaces_etc_file),
    },
    Check {
        name: "dangling-link",
        severity: Error,
        description: "A link leads to nothing in the image or the base, or to a file that its source had \
            and the image leaves out. Documentation does not count. A package's link is a \
            warning, unless it is a command.",
        run: Run::Image(links::dangling_link),
    },
    Check {
        name: "private-file",
        severity: Error,
        description: "A local file, or a directory of a source, is closed to other users, and the recipe \
            gives it no mode. Once this is waived, every user of the node can read it.",
        run: Run::Image(secrets::private_file),
    },
    Check {
        name: "private-key",
        severity: Error,
        description: "A file that no `from` names holds a private key. Once this is waived, the file \
            is for root alone, and the outputs are [private](secrets.md).",
        run: Run::Image(secrets::private_key),
    },
    Check {
        name: "credentials-in-image",
        severity: Error,
        description: "A drop-in, a handler or a file that no `from` names holds a login, or \
            a setting has an address with a password. A variable that is only named like a password \
            is a warning. Once this is waived, the outputs are [private](secrets.md).",
        run: Run::Preview(
            secrets::credentials_in_settings,
            secrets::credentials_in_image,
        ),
    },
    Check {
        name: "setuid-file",
        severity: Error,
        description: "A file is setuid or setgid, and would give every user of the node root's \
            rights.",
        run: Run::Image(files::setuid_file),
    },
    Check {
        name: "dropped-capabilities",
        severity: Error,
        description: "A file has Linux capabilities in its source. The image drops them, so the \
            program would fail for any user but root.",
        run: Run::Image(files::dropped_capabilities),
    },
    Check {
        name: "world-writable",
        severity: Error,
        description: "A file, or a directory without the sticky bit, is writable by everyone.",
        run: Run::Image(files::world_writable),
    },
    Check {
        name: "read-only-opt",
        severity: Error,
        description: "The sysext has files in `/opt`, so merging it makes all of `/opt` \
            read-only, `/opt/cni/bin` included.",
        run: Run::Image(files::read_only_opt),
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    /// The page is written by hand down to this line.
    const MARKER: &str = "<!-- The rest is generated from src/build/check/table.rs. -->\n";

    #[test]
    fn the_reference_lists_every_check() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/checks.md");
        let page = std::fs::read_to_string(path).unwrap();
        let mut wanted = format!("{}{MARKER}", page.split_once(MARKER).unwrap().0);
        for (title, needs_image) in [("Before any download", false), ("On the image", true)] {
            wanted += &format!("\n## {title}\n\n| check | severity | finds |\n|---|---|---|\n");
            for check in CHECKS {
                if matches!(check.run, Run::Recipe(_)) != needs_image {
                    let severity = format!("{:?}", check.severity).to_lowercase();
                    wanted += &format!(
                        "| `{}` | {severity} | {} |\n",
                        check.name, check.description
                    );
                }
            }
        }
        crate::support::generated::assert_current("docs/checks.md", &wanted);
    }
}
