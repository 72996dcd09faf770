//! For each check: a recipe that it stops, the hint that it gives, and a sound image once the hint is followed.

use std::collections::BTreeSet;

use super::handlers::{gvisor, release, runsc_with_flags, upstream};
use super::*;

/// The checks whose hints have been followed.
#[derive(Default)]
pub struct Followed(BTreeSet<String>);

impl Followed {
    /// `hint` is what the failed build must say, and `repair` does what that says.
    #[track_caller]
    pub fn follow(
        &mut self,
        check: &str,
        case: &Case,
        hint: &str,
        repair: impl FnOnce(&Case) -> &Project,
    ) {
        let mirror = format!("{GVISOR_BUCKET}={}", case.path("bucket").display());
        let other = format!("https://example.org={}", case.root().display());
        let arguments = ["--strict", "--mirror", &mirror, "--mirror", &other];
        case.build(&arguments).fails(&[check, hint]);
        repair(case);
        let json = case
            .build(&[&arguments[..], &["--json"]].concat())
            .succeeds()
            .json();
        let status = &outcome(&json, check).unwrap()["status"];
        assert!(
            status == "passed" || status == "not-checked",
            "{check}: {status}"
        );
        if case.path("output/demo/amd64/demo.raw").exists() {
            assert_eq!(case.image().text("/usr/share/demo/note"), "note");
        }
        self.0.insert(check.to_owned());
    }

    /// The hint holds `keys`, which are pasted into source `a` as they are.
    #[track_caller]
    pub fn paste(&mut self, check: &str, case: &Case, keys: &str) {
        let pasted = format!("  a: {{{keys}, ");
        self.follow(check, case, &format!("`{keys}`"), |case| {
            case.edit("  a: {", &pasted)
        });
    }

    /// The hint says `hint`, and the recipe's `old` becomes `new`.
    #[track_caller]
    pub fn edit(&mut self, check: &str, case: &Case, hint: &str, [old, new]: [&str; 2]) {
        self.follow(check, case, hint, |case| case.edit(old, new));
    }

    /// The hint says `hint`, and source `a` is given `items` in place of what it had.
    #[track_caller]
    pub fn ship(&mut self, check: &str, case: &Case, hint: &str, items: &[Item]) {
        self.follow(check, case, hint, |case| {
            case.write("a.tar", tar(&with_a_file(items)))
        });
    }
}

#[test]
fn every_check_has_a_hint_that_leads_to_a_sound_image() {
    let mut followed = Followed::default();
    for part in [
        inputs_and_bases,
        settings,
        files,
        packages,
        programs,
        handlers,
        super::host::hints,
    ] {
        part(&mut followed);
    }
    let json = Case::new(ANY, &[], "")
        .run(&["check", "demo.yaml", "--json"])
        .succeeds()
        .json();
    let checks = json["checks"].as_array().unwrap().iter();
    let all: BTreeSet<_> = checks
        .map(|outcome| outcome["check"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(followed.0, all);
}

fn inputs_and_bases(followed: &mut Followed) {
    let case = Case::new(ANY, &[], "  b: {path: vendor}");
    followed.follow(
        "missing-local-file",
        &case,
        "the directory of the file that names it",
        |case| case.write("vendor/usr/share/b", ""),
    );
    let case = Case::new(ANY, &[], "  b: {url: 'https://example.org/a.tar'}");
    let pinned = format!("a.tar', sha256: '{}'", sha256(case.bytes("a.tar")));
    followed.edit(
        "unpinned-source",
        &case,
        "add `sha256`",
        ["a.tar'", &pinned],
    );
    let case = Case::new("rootfs: root, release: 13", &[], "");
    followed.edit(
        "extension-release",
        &case,
        "remove `release`",
        [", release: 13", ""],
    );
    let case = Case::new("distro: ubuntu", &[], "");
    followed.edit(
        "excluded-release",
        &case,
        "`release: \"22.04\"`",
        ["ubuntu", "ubuntu, release: \"22.04\""],
    );
    let case = Case::new("distro: flatcar", &[], "outputs: {sysext: {format: erofs}}");
    followed.edit(
        "unmountable-image",
        &case,
        "`format: squashfs`",
        ["erofs", "squashfs"],
    );
    let case = Case::new("distro: any, runtime: cri-o, kubernetes: kops", &[], "");
    followed.edit(
        "unsupported-setting",
        &case,
        "remove `runtime`",
        [" runtime: cri-o,", ""],
    );
}

fn settings(followed: &mut Followed) {
    const CRI: &str = "[plugins.'io.containerd.grpc.v1.cri']";
    let dropin = |base, text: &str| {
        let case = Case::new(
            base,
            &[],
            "handlers: {a: {type: runc}}\ncontainerd: {dropins: [extra.toml]}",
        );
        case.write("extra.toml", text);
        case
    };
    for (check, text, hint, [old, new]) in [
        (
            "unreadable-dropin",
            "version = 9",
            "`version = 2`",
            ["9", "2"],
        ),
        (
            "unknown-containerd-plugin",
            "[plugins.'io.containerd.gprc.v1.cri']",
            "`io.containerd.grpc.v1.cri`",
            ["gprc", "grpc"],
        ),
        (
            "unknown-containerd-key",
            "@\nsandbox_imag = 'p'",
            "`sandbox_image`",
            ["imag", "image"],
        ),
        (
            "bad-containerd-setting",
            "@\nsystemd_cgroup = true",
            "the option `SystemdCgroup`",
            [
                "systemd_cgroup",
                "containerd.runtimes.runc.options.SystemdCgroup",
            ],
        ),
        (
            "dropin-overrides-handler",
            "@\ncontainerd.runtimes.a.options.BinaryName = 'x'",
            "remove it here",
            ["containerd.runtimes", "# "],
        ),
        (
            "containerd-needs-more",
            "@\ncontainerd.snapshotter = 'overlay'",
            "`overlayfs`",
            ["overlay", "overlayfs"],
        ),
    ] {
        let text = text.replace('@', CRI);
        let case = dropin("distro: any, containerd: 1.7.24", &text);
        followed.follow(check, &case, hint, |case| {
            case.write("extra.toml", text.replace(old, new))
        });
    }
    let case = dropin(
        "distro: any, containerd: 1.6",
        &format!("{CRI}\nenable_cdi = true"),
    );
    followed.edit(
        "no-containerd-counterpart",
        &case,
        "run containerd 1.7 or later",
        ["1.6", "1.7"],
    );
    let handler = "handlers: {a: {type: runc, options: {SystemdCgroup: false}}}";
    let case = Case::new("distro: any, cgroup_driver: systemd", &[], handler);
    followed.edit(
        "contradicting-cgroup-driver",
        &case,
        "remove this",
        ["SystemdCgroup: false", ""],
    );
}

fn files(followed: &mut Followed) {
    let file = |path| Item::file(path, "");
    for (check, base, item, keys) in [
        (
            "stray-file",
            ANY,
            file("etc/a b.conf"),
            "exclude: [\"/etc/a b.conf\"]",
        ),
        (
            "unsupported-path",
            "distro: kairos",
            file("usr/local/bin/a"),
            "exclude: [/usr/local/bin/a]",
        ),
        (
            "reserved-path",
            ANY,
            file("usr/lib/nodegraft/a"),
            "exclude: [/usr/lib/nodegraft/a]",
        ),
        (
            "shadows-system-file",
            ANY,
            file("lib/modules/6.1/modules.dep"),
            "exclude: [/usr/lib/modules/6.1/modules.dep]",
        ),
        (
            "dangling-link",
            ROOTFS,
            Item::symlink("bin/a", "gone"),
            "exclude: [/usr/bin/a]",
        ),
        (
            "setuid-file",
            ANY,
            file("sbin/a").mode(0o4755),
            "modes: {/usr/bin/a: \"0755\"}",
        ),
        (
            "world-writable",
            ANY,
            file("usr/share/a").mode(0o666),
            "modes: {/usr/share/a: \"0644\"}",
        ),
        ("read-only-opt", ANY, file("opt/a/b"), "exclude: [/opt]"),
    ] {
        let case = Case::new(base, &[item], "");
        // Kairos gets a verity image, which the test kit cannot open.
        if base == "distro: kairos" {
            case.edit("sources:", "outputs: {oci: {}}\nsources:");
        }
        followed.paste(check, &case, keys);
    }
    let capabilities = crate::archives::pax(&[("SCHILY.xattr.security.capability", "\x01")]);
    let case = Case::new(ANY, &[capabilities, file("usr/libexec/a")], "");
    followed.paste("dropped-capabilities", &case, "exclude: [/usr/libexec/a]");
    let case = Case::new(ANY, &[file("usr/share/a")], "  b: {path: b}");
    case.write("b/usr/share/a", "other");
    followed.paste("conflicting-files", &case, "exclude: [/usr/share/a]");
    let case = Case::new(ANY, &[Item::directory("usr/share/a").mode(0o700)], "");
    followed.paste("private-file", &case, "modes: {/usr/share/a: \"0700\"}");
    let key = Item::file("usr/share/key", audited::sample("").bytes("our.key"));
    followed.paste(
        "private-key",
        &Case::new(ANY, &[key], ""),
        "exclude: [usr/share/key]",
    );
    let login = Item::file(
        "usr/share/auth.json",
        r#"{"auths": {"a": {"auth": "YTpi"}}}"#,
    );
    followed.paste(
        "credentials-in-image",
        &Case::new(ANY, &[login], ""),
        "exclude: [usr/share/auth.json]",
    );
    let case = Case::new(ROOTFS, &[file("usr/bin/sh")], "");
    followed.edit(
        "shadows-base-file",
        &case,
        "`exclude",
        ["a.tar", "a.tar, exclude: /usr/bin/sh"],
    );

    let unit = Item::file(
        "usr/lib/systemd/system/agent.service",
        "[Service]\nExecStart=/usr/libexec/agent\n",
    );
    let agent = Item::file("usr/libexec/agent", static_elf("amd64", ""));
    let case = Case::new(ANY, &[unit, agent], "units: [agnet.service]");
    case.edit("a.tar", "a.tar, modes: {'/usr/libexec/*': '0755'}");
    followed.edit("missing-unit", &case, "`agent.service`", ["agnet", "agent"]);
    case.edit(", modes: {'/usr/libexec/*': '0755'}", "");
    followed.paste(
        "unit-cannot-start",
        &case,
        "modes: {/usr/libexec/agent: \"0755\"}",
    );
}

fn packages(followed: &mut Followed) {
    let key = apt_repository::Key::new();
    let with_packages = |base, packages: &str| {
        let case = Case::new(base, &[], "  b: {apt: @}");
        let server = Server::directory(case.path("repo"));
        let script = "update-alternatives --install /usr/bin/nc nc $(which ncat) 1";
        let ncat = [
            Item::file("usr/bin/ncat", ""),
            Item::executable("DEBIAN/postinst", script),
        ];
        apt_repository::Suite::new("repo", "bookworm")
            .with(&["chrony 1; Conflicts: ntp", "ntp 1"])
            .with_files("libssl3 1", &[Item::file("usr/lib/libssl.so.3", "")])
            .with_files("ncat 1", &ncat)
            .publish(case.write("key", key.armoured()), &key);
        let repository = format!("{{url: '{}', suite: bookworm, keyring: key}}", server.url);
        case.edit("@", &format!("{packages}, repository: {repository}"));
        case
    };
    followed.edit(
        "package-conflict",
        &with_packages(ANY, "[chrony, ntp]"),
        "take one of the two out",
        [", ntp]", "]"],
    );
    let tied = "distro: debian, release: bookworm";
    followed.edit(
        "foreign-library",
        &with_packages(ANY, "[libssl3]"),
        tied,
        [ANY, tied],
    );
    followed.edit(
        "unreadable-script",
        &with_packages(ANY, "[ncat]"),
        "`files: [{link: TARGET, to: /usr/bin/nc}]`",
        ["[ncat]", "[ncat], files: [{link: ncat, to: /usr/bin/nc}]"],
    );
}

fn programs(followed: &mut Followed) {
    let tool = |bytes: Vec<u8>| [Item::executable("usr/bin/tool", bytes)];
    let sound = tool(static_elf("amd64", ""));
    let case = Case::new("distro: talos", &tool("#!/bin/sh\n".into()), "");
    case.edit("a.tar", "a.tar, exclude: usr/share");
    followed.ship("talos-program", &case, "use a static program", &sound);
    let case = Case::new(
        ROOTFS,
        &tool(Elf::program(&[("libc.so.6", Some("GLIBC_2.38"))]).bytes()),
        "",
    );
    let older = tool(Elf::program(&[("libc.so.6", Some("GLIBC_2.36"))]).bytes());
    followed.ship(
        "missing-symbol-version",
        &case,
        "a build for the base's release",
        &older,
    );
    let case = Case::new(ROOTFS, &tool("#!/usr/bin/perl\n".into()), "");
    followed.paste("missing-interpreter", &case, "exclude: [/usr/bin/tool]");

    let case = Case::new(
        ANY,
        &[],
        "  b: {path: tool-arm64, files: {to: /usr/bin/tool}}",
    );
    for arch in ["amd64", "arm64"] {
        case.write(&format!("tool-{arch}"), static_elf(arch, ""));
    }
    followed.edit(
        "wrong-architecture",
        &case,
        "write `{arch}`",
        ["tool-arm64", "'tool-{arch}'"],
    );
    let case = Case::new(
        ANY,
        &[],
        "  b: {path: tool.gz, files: {to: /usr/bin/tool, mode: '0755'}}",
    );
    case.write("tool.gz", gzip(&static_elf("amd64", "")));
    followed.edit(
        "not-a-program",
        &case,
        "`unpack: true`",
        ["mode:", "unpack: true, mode:"],
    );

    let library = Item::file("usr/local/lib/liba.so.1", Elf::default().bytes());
    let [program] = tool(Elf::program(&[("liba.so.1", None)]).bytes());
    let case = Case::new(ROOTFS, &[program, library], "");
    let moved = "a.tar, files: [{to: /}, {from: usr/local/lib/liba.so.1, to: /usr/lib/}]";
    followed.edit(
        "missing-library",
        &case,
        "put it in /usr/lib with `files`",
        ["a.tar", moved],
    );
}

fn handlers(followed: &mut Followed) {
    let case = Case::new(
        ANY,
        &runsc_with_flags(&["platform"]),
        "handlers: {a: {type: gvisor, flags: {platfrom: kvm}}}",
    );
    followed.edit(
        "unknown-runsc-flag",
        &case,
        "did you mean `platform`",
        ["platfrom", "platform"],
    );
    let case = gvisor(ANY, "file-access: shared", "");
    followed.edit(
        "bad-runsc-flag",
        &case,
        "`overlay2: none`",
        ["shared", "shared, overlay2: none"],
    );
    let case = gvisor("distro: any, containerd: 2.0.1", "", "");
    followed.edit(
        "containerd-leaks-pods",
        &case,
        "a release after 2.0.5",
        ["2.0.1", "2.0.6"],
    );
    let off = "containerd: {enable_selinux: false}";
    let case = gvisor("distro: flatcar", "", "");
    followed.edit(
        "selinux-labels",
        &case,
        off,
        ["handlers:", &format!("{off}\nhandlers:")],
    );

    let case = upstream("20260817.0", ANY, "");
    case.gvisor_mirror("20261116.0");
    followed.edit(
        "gvisor-advisory",
        &case,
        "`gvisor: 20261116.0`",
        ["20260817.0", "20261116.0"],
    );
    let case = upstream("20261116.0", "distro: any, containerd: 1.6", "");
    followed.edit(
        "containerd-too-old",
        &case,
        "run containerd 1.7 or later",
        ["1.6", "1.7"],
    );
    let case = upstream("20261116.0", ANY, ", exclude: '**/gvisor-bin'");
    followed.edit(
        "missing-sidecars",
        &case,
        "keep the release's whole `gvisor-bin`",
        [", exclude: '**/gvisor-bin'", ""],
    );

    let crun = [Item::executable("usr/bin/crun", static_elf("amd64", ""))];
    let case = Case::new(ANY, &crun, "handlers: {crun: {type: runc}}");
    followed.edit(
        "missing-handler-binary",
        &case,
        "`binary: /usr/bin/crun`",
        ["runc}", "runc, binary: /usr/bin/crun}"],
    );
    let with_file = |text| [release(), vec![Item::file("usr/share/runsc.toml", text)]].concat();
    let handler = "handlers: {a: {type: gvisor, options: {ConfigPath: /usr/share/runsc.toml}}}";
    let case = Case::new(ANY, &with_file("[runsc_config]\ndebug = true\n"), handler);
    followed.ship(
        "bad-shim-file",
        &case,
        "in quotes",
        &with_file("[runsc_config]\ndebug = 'true'\n"),
    );
}
