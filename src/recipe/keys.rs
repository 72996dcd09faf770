//! Every key of a recipe. The loader, the JSON Schema and the reference all read this table.

use super::shape::Role::{Kind, Optional, Required, With};
use super::shape::Shape::{Any, Either, List, Map, Switch, Table, Text, Word};
use super::shape::{Key, Role, Shape};
use crate::support::arch::Arch;
use crate::support::error::{Result, error};

/// The version of the recipe format.
pub const SCHEMA: &str = "1";

const TEXT: Shape = Text(&[]);
const TEXTS: Shape = List(&TEXT);
const BY_ARCH: Shape = Map(arch_name, &TEXT);
const DIGEST: Shape = Either(&TEXT, &BY_ARCH);
const PINNED: Role = With(&["gvisor", "github", "url", "path"]);

#[rustfmt::skip]
pub const RECIPE: Shape = Table(&[
    key("schema", Required, TEXT,
        "The version of the recipe format: `1`."),
    key("name", Required, TEXT,
        "A DNS label that names the extension and its output directory."),
    key("version", Optional, TEXT,
        "The extension's version, as typed. It tags the OCI image and fills `{version}`."),
    key("extends", Optional, TEXT,
        "A recipe file that this one is laid over. Maps merge by key, lists and single values are replaced, and `null` removes a key."),
    key("arch", Optional, List(&Text(&["amd64", "arm64"])),
        "The architectures to build for: `amd64`, `arm64`, or another spelling such as `x86_64`. Default: what `--arch` gives, or else the building machine's."),
    key("base", Required, Table(BASE),
        "The system that the nodes run, such as `{distro: any}`."),
    key("sources", Optional, Map(as_written, &Table(SOURCE)),
        "Where the image's files come from, by name."),
    key("handlers", Optional, Map(as_written, &Table(HANDLER)),
        "The runtimes to add to containerd, by name. A name is a DNS label."),
    key("units", Optional, TEXTS,
        "Units in the image to start at boot, such as `example.service`. No other starts."),
    key("host", Optional, Table(HOST),
        "What the nodes get outside /usr, such as sysctls, users and files in /etc. See [Host settings](host.md)."),
    key("containerd", Optional, Table(CONTAINERD),
        "Settings for the whole of the node's containerd."),
    key("nodes", Optional, Table(NODES),
        "The nodes that get the extension."),
    key("allow", Optional, TEXTS,
        "The [checks](checks.md) to waive: `CHECK`, or `CHECK=PATH` for the paths in the image that a glob matches."),
    key("outputs", Optional, Table(OUTPUTS),
        "The images to make. Default: both. To make only one, name only that one, or set the other to `false`."),
]);

#[rustfmt::skip]
const BASE: &[Key] = &[
    key("distro", Kind, Text(&["any", "amazon-linux", "bootc", "debian", "fedora-coreos", "flatcar", "kairos", "talos", "ubuntu"]),
        "A built-in profile, which `nodegraft init --list` names, or `any` for an image that every distribution accepts."),
    key("rootfs", Kind, TEXT,
        "A directory or tar archive with the nodes' root file system."),
    key("image", Kind, TEXT,
        "A container image of the nodes' root file system, written like a source's `image`."),
    key("variant", With(&["image"]), Either(&TEXT, &BY_ARCH),
        "The image's CPU variant, as for a source."),
    key("release", With(&["distro", "rootfs", "image"]), TEXT,
        "The distribution's release, such as `13` or `24.04`. It narrows which nodes accept the image."),
    key("kubernetes", Optional, Word(&["kubeadm", "k3s", "rke2", "k0s", "kops"]),
        "The Kubernetes distribution. Default: `kubeadm`, which stands for any node with a `containerd.service`; on Kairos, k3s and k0s as well."),
    key("runtime", Optional, Word(&["containerd", "cri-o", "crio"]),
        "The container runtime that kubelet talks to. Default: `containerd`."),
    key("containerd", Optional, TEXT,
        "The nodes' version of containerd, such as `1.7` or `2.0.5`, for the checks to go by."),
    key("cgroup_driver", Optional, Word(&["auto", "systemd", "cgroupfs"]),
        "The handlers' cgroup driver. Default: `auto`, the one that the node's containerd uses."),
];

#[rustfmt::skip]
const SOURCE: &[Key] = &[
    key("gvisor", Kind, Text(&["latest"]),
        "A gVisor release: `YYYYMMDD.N`, `release-YYYYMMDD.N` or `latest`."),
    key("github", Kind, TEXT,
        "A repository on GitHub, as `OWNER/NAME`. The source is one `asset` of the release that `version` names."),
    key("url", Kind, TEXT,
        "The `https`, `http` or `file` address of an archive or a plain file."),
    key("apt", Kind, TEXTS,
        "Debian packages, each `NAME` or `NAME=VERSION`. They come with their dependencies, less what the base has."),
    key("path", Kind, TEXT,
        "A local directory, archive or plain file."),
    key("image", Kind, TEXT,
        "A container image: `HOST/REPOSITORY[:TAG][@DIGEST]` in a registry, or a local OCI layout or saved archive as `oci:PATH[:TAG]` or `docker-archive:PATH[:TAG]`."),
    key("asset", With(&["github"]), TEXT,
        "The name of the release's asset, such as `crun-{version}-linux-{arch}`. It is required."),
    key("tag", With(&["github"]), TEXT,
        "The release's tag, such as `shim/v{version}`. Default: the version, with or without a leading `v`."),
    key("variant", With(&["image"]), Either(&TEXT, &BY_ARCH),
        "The CPU variant to take, such as `v3`, or a map from architecture to variant. Default: the one that every CPU runs."),
    Key { replaces: &["sha512", "checksums"], ..key("sha256", PINNED, DIGEST,
        "The file's SHA-256 digest, or a map from architecture to digest.") },
    Key { replaces: &["sha256", "checksums"], ..key("sha512", PINNED, DIGEST,
        "The file's SHA-512 digest, or a map from architecture to digest.") },
    Key { replaces: &["sha256", "sha512"], ..key("checksums", With(&["github", "url"]), TEXT,
        "The address of a sums file that lists the file's digest. With `github` it may also be the name of another asset.") },
    key("prefix", With(&["gvisor"]), TEXT,
        "The directory for runsc, its shim and all else in the release. Default: `/usr/bin`, which on Talos becomes `/usr/local/bin`."),
    key("keyring", With(&["gvisor"]), TEXT,
        "A local file with the keys that sign gVisor's apt index, for `latest`, `outdated` and `update`. Default: gVisor's key, verified against a built-in fingerprint."),
    key("repository", With(&["apt"]), Table(REPOSITORY),
        "Where the packages come from. Default: the base's own apt sources."),
    key("without", With(&["apt"]), TEXTS,
        "Dependencies to leave out, because the nodes have them or they are not wanted. What only they need is left out too."),
    key("security_updates", With(&["apt"]), Switch,
        "Whether a release's `-security` suite is added where the repositories lack it. Default: `true`."),
    key("version", Optional, TEXT,
        "This source's version, as typed. It fills `{version}` here in place of the recipe's."),
    key("track", Optional, TEXT,
        "[`update`](updating.md) keeps this source to the versions that start with these numbers, such as `1.29`."),
    key("arch", Optional, BY_ARCH,
        "How this source spells `{arch}`, such as `{amd64: x86_64}`."),
    key("unpack", Optional, Switch,
        "`false` keeps an archive whole. Default: `true`."),
    key("files", Optional, List(&Table(FILE)),
        "What goes where in the image. Default: a directory or archive lands at `/` as it is. If every entry has `content` or `link`, the source needs no `path` or other kind."),
    key("exclude", Optional, TEXTS,
        "Globs of what to leave out, such as `usr/share/doc/**`. Each matches paths in the source, as `from` does, and with a leading `/` also paths in the image."),
    key("modes", Optional, Map(as_written, &TEXT),
        "Permissions by path in the image, such as `{/usr/sbin/mount.cifs: \"0755\"}`. A glob matches files alone. Unlike `files`, this selects nothing."),
    key("etc", Optional, TEXTS,
        "`true`, `false`, or globs such as `/etc/iscsi/**`: which of its files in /etc [go to the node](host.md#packages), with its packages' users and directories. Default: `true` if `units` starts a unit of this source."),
];

#[rustfmt::skip]
const REPOSITORY: &[Key] = &[
    key("url", Required, TEXT,
        "The repository's address."),
    key("suite", Required, TEXTS,
        "The suite, such as `trixie`, or a list of suites. That of a flat repository ends in `/`, such as `./`."),
    key("components", Optional, TEXTS,
        "The components. Default: `main`, or none for a flat repository."),
    key("keyring", Optional, TEXT,
        "A local file with the keys that sign the repository. Default: the base's keys."),
];

#[rustfmt::skip]
const FILE: &[Key] = &[
    key("from", Optional, TEXT,
        "A glob that picks files from the source. With a `/` at its end it means a directory's contents. Default, without `content` or `link`: all of the source."),
    key("content", Optional, TEXT,
        "The text of a new file, in place of `from`."),
    key("link", Optional, TEXT,
        "The target of a new symbolic link, in place of `from`."),
    key("to", Optional, TEXT,
        "The path in the image. One that ends in `/` is a directory. It may be left out only with `unpack: true`, and is then `/`."),
    key("mode", Optional, TEXT,
        "The permissions, always in octal: `0755`, `755` or `0o755`."),
    key("unpack", Optional, Switch,
        "`true` opens an archive that `from` picks. `false` without `from` keeps the source's own archive whole."),
    key("replace", Optional, Map(old_text, &TEXT),
        "Texts to replace in the text files and links that the entry takes, such as `{/opt/kata/: /usr/lib/kata/}`. Programs and other binary files stay as they are."),
];

#[rustfmt::skip]
const HANDLER: &[Key] = &[
    key("type", Required, Text(&["gvisor", "runc"]),
        "`gvisor`, `runc`, or a containerd runtime type such as `io.containerd.kata.v2`."),
    key("source", Optional, TEXT,
        "The source that gives its binaries and version. It is needed only where several could."),
    key("binary", Optional, TEXT,
        "The runtime's path on the node, such as `/usr/bin/crun`. Default for `runc`: the node's runc."),
    key("shim", Optional, TEXT,
        "The shim's path on the node. Default: the shim that the type names."),
    key("flags", Optional, Map(flag_name, &TEXT),
        "runsc's own flags, such as `{platform: systrap}`. Only for `type: gvisor`."),
    key("options", Optional, Map(as_written, &Any),
        "Options that containerd passes to the shim, such as `{NoNewKeyring: true}`."),
    key("containerd", Optional, Map(as_written, &Any),
        "Other keys of the handler's runtime table, such as `pod_annotations`."),
    key("runtime_class", Optional, Either(&TEXT, &Table(RUNTIME_CLASS)),
        "The handler's RuntimeClass, or just its name."),
];

#[rustfmt::skip]
const RUNTIME_CLASS: &[Key] = &[
    key("name", Optional, TEXT,
        "What pods give as `runtimeClassName`. Default: the handler's name."),
    key("overhead", Optional, Map(as_written, &TEXT),
        "What each pod costs beyond its containers, such as `{cpu: 50m, memory: 30Mi}`."),
];

#[rustfmt::skip]
const HOST: &[Key] = &[
    key("sysctls", Optional, Map(as_written, &TEXT),
        "Kernel settings, such as `{vm.max_map_count: 262144}`. A removal restores the earlier values."),
    key("modules", Optional, TEXTS,
        "Kernel modules to load, such as `br_netfilter`."),
    key("users", Optional, Map(as_written, &Table(HOST_USER)),
        "System users to create, by name, each with a group of the same name. `{}` takes the defaults."),
    key("directories", Optional, Map(as_written, &Table(HOST_DIRECTORY)),
        "Directories to create, by their path below /etc, /var or /run. `{}` takes the defaults."),
    key("files", Optional, Map(as_written, &Table(HOST_FILE)),
        "Files to create, by their path below /etc or /var. A file that the node has of its own is never replaced."),
    key("images", Optional, TEXTS,
        "Container images for containerd to have before kubelet starts, each written like a source's `image`. See [Container images on a node](images.md)."),
];

#[rustfmt::skip]
const HOST_USER: &[Key] = &[
    key("uid", Optional, TEXT,
        "The user's number. Default: a free one, which may differ between nodes."),
    key("home", Optional, TEXT,
        "The user's home directory, which only `directories` creates. Default: `/`."),
    key("groups", Optional, TEXTS,
        "Other groups that the user joins. Those that the node lacks are created."),
];

const OWNER: Key = key(
    "owner",
    Optional,
    TEXT,
    "The owner's name or number. Default: `root`.",
);
const GROUP: Key = key(
    "group",
    Optional,
    TEXT,
    "The group's name or number. Default: `root`.",
);

#[rustfmt::skip]
const HOST_DIRECTORY: &[Key] = &[
    OWNER,
    GROUP,
    key("mode", Optional, TEXT,
        "The permissions, in octal. Default: `0755`."),
];

#[rustfmt::skip]
const HOST_FILE: &[Key] = &[
    key("path", Kind, TEXT,
        "A local file with the content."),
    key("content", Kind, TEXT,
        "The file's text."),
    OWNER,
    GROUP,
    key("mode", Optional, TEXT,
        "The permissions, in octal. Default: `0644`, or `0600` for a key or a login."),
];

#[rustfmt::skip]
const CONTAINERD: &[Key] = &[
    key("dropins", Optional, TEXTS,
        "Local containerd configuration files to lay over the node's own."),
    key("enable_selinux", Optional, Switch,
        "containerd's `enable_selinux`, or CRI-O's `selinux`, for every pod on the node. gVisor needs `false` where the base has it on."),
    key("registries", Optional, Map(as_written, &Table(REGISTRY)),
        "[Mirrors and CAs](containerd.md#registry-mirrors-and-cas), by the registry's name in an image, such as `docker.io`. `_default` stands for each registry that has no settings of its own."),
];

#[rustfmt::skip]
const REGISTRY: &[Key] = &[
    key("mirrors", Optional, TEXTS,
        "The `https` or `http` addresses to pull from, in order. The node's own mirrors and the registry itself come after them."),
    key("ca", Optional, TEXT,
        "A local PEM file with certificates to trust for these mirrors and for the registry, beside the node's."),
];

#[rustfmt::skip]
const NODES: &[Key] = &[
    key("roles", Optional, List(&Word(&["worker", "control-plane"])),
        "The kinds of node that the extension is for. Default: `worker`."),
    key("labels", Optional, Map(as_written, &TEXT),
        "Node labels, beside each handler's `runtime.feature.node.kubernetes.io/HANDLER=true`. kubelet must accept them."),
    key("taints", Optional, TEXTS,
        "Node taints, each `KEY=VALUE:EFFECT` or `KEY:EFFECT`. The RuntimeClasses tolerate them."),
];

#[rustfmt::skip]
const OUTPUTS: &[Key] = &[
    key("sysext", Optional, Either(&Switch, &Table(SYSEXT)),
        "The systemd system extension."),
    key("oci", Optional, Either(&Switch, &Table(OCI)),
        "The OCI overlay image."),
];

#[rustfmt::skip]
const SYSEXT: &[Key] = &[
    key("format", Optional, Word(&["squashfs", "erofs"]),
        "The file system. Default: `squashfs`, unless the base's profile needs another."),
    key("compression", Optional, Word(&["zstd", "gzip", "xz", "lz4", "none"]),
        "Default: `zstd`, unless the base's profile needs another."),
    key("verity", Optional, Switch,
        "Whether the image carries dm-verity hashes."),
];

#[rustfmt::skip]
const OCI: &[Key] = &[
    key("compression", Optional, Word(&["zstd", "gzip", "none"]),
        "The layers' compression. Default: `zstd`."),
];

const fn key(name: &'static str, role: Role, shape: Shape, doc: &'static str) -> Key {
    Key {
        name,
        shape,
        role,
        replaces: &[],
        doc,
    }
}

fn as_written(name: &str) -> Result<String> {
    Ok(name.to_owned())
}

fn old_text(text: &str) -> Result<String> {
    match text {
        "" => Err(error!("the text to replace is empty").hint("write each pair as `OLD: NEW`")),
        _ => as_written(text),
    }
}

fn arch_name(name: &str) -> Result<String> {
    Ok(name.parse::<Arch>()?.to_string())
}

fn flag_name(written: &str) -> Result<String> {
    let name = written.trim_start_matches('-');
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.is_empty() || !name.chars().all(is_allowed) {
        return Err(error!("`{written}` is not a flag's name")
            .hint("write each flag as `NAME: VALUE`, such as `platform: systrap`"));
    }
    Ok(name.to_owned())
}
