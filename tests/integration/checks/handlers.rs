//! Checks on handlers, gVisor's above all.

use super::*;

pub fn release() -> Vec<Item> {
    let items = gvisor_items("amd64", "1").into_iter();
    items
        .map(|item| Item {
            name: format!("usr/bin/{}", item.name),
            ..item
        })
        .collect()
}

/// A release whose runsc has these flags, tagged as Go tags them.
pub fn runsc_with_flags(flags: &[&str]) -> Vec<Item> {
    let tags: String = flags
        .iter()
        .map(|flag| format!("\0flag:\"{flag}\""))
        .collect();
    // The tags lie across the end of the first block that is read.
    let padding = " ".repeat((256 << 10) - 72);
    let mut items = release();
    items[0].data = static_elf("amd64", &(padding + &tags));
    items
}

/// A recipe with a `gvisor` source, which has `keys` too, and a mirror of it in `bucket`.
pub fn upstream(version: &str, base: &str, keys: &str) -> Case {
    let rest = format!(
        "  b: {{gvisor: {version}{keys}}}\nhandlers: {{runsc: {{type: gvisor, source: b}}}}"
    );
    let case = Case::new(base, &[], &rest);
    case.gvisor_mirror(version);
    case
}

fn build_upstream(case: &Case) -> Run {
    let mirror = format!("{GVISOR_BUCKET}={}", case.path("bucket").display());
    case.build(&["--mirror", &mirror])
}

pub fn gvisor(base: &str, flags: &str, rest: &str) -> Case {
    let handler = format!("handlers:\n  runsc: {{type: gvisor, flags: {{{flags}}}}}\n{rest}");
    Case::new(base, &release(), &handler)
}

#[test]
fn missing_handler_binary() {
    let check = "missing-handler-binary";
    gvisor(ANY, "", "").passes(check);
    for base in [ANY, ROOTFS] {
        Case::new(base, &release()[..1], "handlers:\n  runsc: {type: gvisor}")
            .fails(check, &["containerd-shim-runsc-v1", "demo.yaml:8"]);
        Case::new(
            base,
            &[],
            "handlers:\n  kata: {type: io.containerd.kata.v2}",
        )
        .fails(check, &["containerd-shim-kata-v2"]);
    }

    let crun = |base, items: &[Item]| {
        Case::new(
            base,
            items,
            "handlers:\n  crun: {type: runc, binary: /usr/bin/crun}",
        )
    };
    let program = static_elf("amd64", "");
    crun(ANY, &[]).fails(check, &["/usr/bin/crun, is not in the image"]);
    let without_bits = crun(ANY, &[Item::file("usr/bin/crun", &program)]);
    without_bits.edit("a.tar", "a.tar, modes: {/usr/bin/crun: '0644'}");
    without_bits.fails(check, &["is not executable"]);
    crun(ANY, &[Item::file("usr/bin/crun/crun", "")]).fails(check, &["is a directory"]);
    crun(ANY, &[Item::executable("usr/bin/crun", "<html>")]).fails(check, &["neither an ELF"]);
    crun(ANY, &[Item::executable("usr/bin/crun", "")]).fails(check, &["neither an ELF"]);
    crun(ANY, &[Item::executable("usr/bin/crun", &program[..30])])
        .fails(check, &["neither an ELF"]);
    // The runc shim comes from the node, so the check cannot see it.
    crun(ANY, &[Item::executable("usr/bin/crun", &program)]).is_not_checked(check);
    let in_base = crun(ROOTFS, &[]);
    in_base.fails(check, &["neither the image nor the base"]);
    in_base
        .write("root/usr/bin/crun", "")
        .write("root/usr/local/bin/containerd-shim-runc-v2", "");
    in_base.passes(check);
}

#[test]
fn missing_sidecars() {
    let case = |version, files| {
        let project = Project::new();
        let mirror = project.gvisor_mirror(version);
        project.recipe(&format!(
            "sources:\n  runsc: {{gvisor: {version}}}\nhandlers:\n  runsc: {{type: gvisor}}"
        ));
        let name = format!("bucket/release/{version}/x86_64/gvisor.tar.zstd");
        let archive = zstd(&tar(&gvisor_items("amd64", version)[..files]));
        project.write(
            &format!("{name}.sha512"),
            format!("{}  gvisor.tar.zstd\n", sha512(&archive)),
        );
        project
            .write(&name, archive)
            .build(&["--json", "--mirror", &mirror])
    };
    for (version, files) in [("20260831.0", 3), ("20260817.0", 2)] {
        let json = case(version, files).succeeds().json();
        assert_eq!(
            outcome(&json, "missing-sidecars").unwrap()["status"],
            "passed"
        );
    }
    let ended = case("20260831.0", 2).exits(1);
    assert_contains(
        &(ended.stdout + &ended.stderr),
        &["missing-sidecars", "/usr/bin/gvisor-bin"],
    );
    let handler = "handlers: {runsc: {type: gvisor}}";
    Case::new(ANY, &release()[..2], handler).is_not_checked("missing-sidecars");

    let mut more = release();
    more.push(Item::executable("usr/bin/gvisor-bin/later", "#!/bin/sh\n"));
    let case = Case::new(ANY, &more, handler);
    case.passes("missing-sidecars");
    case.edit("a.tar", "a.tar, exclude: '**/later'");
    case.fails("missing-sidecars", &["lacks later"]);
}

#[test]
fn the_runsc_in_the_image_decides_which_flags_exist() {
    let check = "unknown-runsc-flag";
    let case = |keys: &str| {
        let items = runsc_with_flags(&["platform", "debug-log", "of-tomorrow"]);
        Case::new(
            ANY,
            &items,
            &format!("handlers:\n  runsc: {{type: gvisor, {keys}}}"),
        )
    };
    case("flags: {platform: kvm, debug-log: /a, of-tomorrow: 1}").passes(check);
    for (keys, words) in [
        ("flags: {platfrom: systrap}", "did you mean `platform`"),
        (
            "flags: {sidecar-usage-policy: strict}",
            "has no flag `sidecar-usage-policy`",
        ),
        ("flags: {debug: true}", "has no flag `debug`"),
        (
            "options: {runsc_config: {strace: true}}",
            "has no flag `strace`",
        ),
        (
            "containerd: {options: {runsc_config: {strace: true}}}",
            "has no flag `strace`",
        ),
    ] {
        case(keys).fails(check, &[words, "demo.yaml:8"]);
    }
    let twice = case("flags: {platform: kvm}, options: {runsc_config: {platform: ptrace}}");
    twice.build(&[]).fails(&["has `platform` twice"]);
    let early = case("flags: {platfrom: systrap}").run(&["check", "demo.yaml"]);
    early.succeeds().says(&["did you mean `platform`"]);
}

#[test]
fn a_runsc_that_shows_no_flags_takes_only_known_ones() {
    let check = "unknown-runsc-flag";
    gvisor(ANY, "platform: kvm, platform_device_path: /dev/kvm", "").is_not_checked(check);
    gvisor(ANY, "platfrom: kvm", "").fails(check, &["did you mean `platform`", "demo.yaml:8"]);
}

#[test]
fn a_handlers_own_shim_file_is_checked_like_its_flags() {
    let case = |version: &str, text: &str| {
        let mut items = runsc_with_flags(&["platform", "systemd-cgroup"]);
        items.push(Item::file("usr/share/runsc.toml", text));
        let handler = "handlers: {a: {type: gvisor, options: {ConfigPath: /usr/share/runsc.toml}}}";
        let case = Case::new(ANY, &items, handler);
        case.edit("a.tar", &format!("a.tar, version: {version}"));
        case
    };
    let (old, new) = ("20240729.0", "20261116.0");
    case(new, "runsc_config.platform = 'kvm'").passes("bad-shim-file");
    case(old, "runsc_config.systemd-cgroup = 'true'").passes("bad-shim-file");
    for (version, text, check, words) in [
        (
            new,
            "runsc_config.debug = 'true'",
            "unknown-runsc-flag",
            "no flag `debug`",
        ),
        (
            new,
            "runsc_config.platform = 'kmv'",
            "bad-runsc-flag",
            "`kmv`",
        ),
        (
            old,
            "runsc_config.platform = 'auto'",
            "bad-runsc-flag",
            "too old",
        ),
        (
            new,
            "binary_name = '/usr/local/bin/runsc'",
            "bad-shim-file",
            "not /usr/bin/runsc",
        ),
        (old, "", "bad-shim-file", "no limits"),
    ] {
        case(version, text).fails(check, &[words]);
    }
}

#[test]
fn a_release_with_an_advisory_is_warned_of() {
    let (escape, sentry) = ("CVE-2026-96812", "CVE-2026-95702");
    for (version, named) in [
        ("20260817.0", [true, true]),
        ("20260824.0", [false, true]),
        ("20260831.0", [false, false]),
    ] {
        let case = upstream(version, ANY, "");
        for run in [case.run(&["check", "demo.yaml"]), build_upstream(&case)] {
            let said = run.succeeds().stderr;
            assert_eq!(
                [escape, sentry].map(|id| said.contains(id)),
                named,
                "{said}"
            );
        }
    }
}

#[test]
fn a_handler_needs_a_containerd_that_it_works_with() {
    let check = "containerd-too-old";
    let old = "distro: any, containerd: 1.6";
    build_upstream(&upstream("20260520.0", old, "")).fails(&[check, "needs containerd 1.7"]);
    for (version, base, oldest) in [("20260511.0", old, "1.6"), ("20260520.0", ANY, "1.7")] {
        let case = upstream(version, base, "");
        build_upstream(&case).succeeds();
        let manifest = case.json("output/demo/manifest.json");
        assert_eq!(manifest["handlers"][0]["requires"]["containerd"], oldest);
    }

    let wasm = |shim: &str, containerd: &str| {
        let program = Item::executable(
            &format!("usr/bin/containerd-shim-{shim}-v1"),
            static_elf("amd64", ""),
        );
        let handler = format!("handlers: {{a: {{type: io.containerd.{shim}.v1}}}}");
        Case::new(
            &format!("{ANY}, containerd: {containerd}"),
            &[program],
            &handler,
        )
    };
    wasm("wasmtime", "1.6.20").fails(check, &["1.6.25"]);
    wasm("wasmtime", "1.6.25").passes(check);
    wasm("wasmtime", "1.7.6").fails(check, &["1.7.0 to 1.7.6"]);
    wasm("spin", "1.6.25").fails(check, &["1.7.7"]);
    wasm("spin", "1.7").warns(check, &["1.7.7"]);
    wasm("spin", "1.7.7").passes(check);
}

#[test]
fn bad_runsc_flag() {
    let check = "bad-runsc-flag";
    for flags in [
        "platform: systrap, debug: true, dcache: -1, overlay2: 'all:dir=/var/a,size=2g'",
        "file-access: shared, overlay2: none, fdlimit: 0x100, debug-log: anything",
        "overlay: false, profile: true, profile-cpu: /var/log/cpu, num-network-channels: 2",
    ] {
        gvisor(ANY, flags, "").passes(check);
    }
    for (flags, words) in [
        ("platform: kmv", "systrap, kvm"),
        ("debug: maybe", "`true` or `false`"),
        ("dcache: 1k", "whole number"),
        ("overlay2: 'root:dir=a'", "dir=/PATH"),
        ("file-access: shared", "overlay2: none"),
        ("overlay: true", "overlay2: all:memory"),
        ("fsgofer-host-uds: true, host-uds: all", "`host-uds` alone"),
        (
            "pause-external-networking: true, network: host",
            "network: sandbox",
        ),
        ("profile-cpu: /var/log/cpu", "profile: true"),
        ("rootless: true", "remove it"),
        ("num-network-channels: 0", "1 or more"),
        ("qdisc: tbf, qdisc-tbf-rate: 1", "qdisc-tbf-burst"),
    ] {
        gvisor(ANY, flags, "").fails(check, &[words, "demo.yaml:8"]);
    }
}

#[test]
fn containerd_leaks_pods() {
    let check = "containerd-leaks-pods";
    let case = |version| gvisor(&format!("{ANY}, containerd: {version}"), "", "");
    for version in ["1.7", "2.0.6", "2.1.2", "2.10"] {
        case(version).passes(check);
    }
    for (version, last) in [
        ("2.0.1", "2.0.5"),
        ("v2.0.5-k3s1", "2.0.5"),
        ("2.1.1", "2.1.1"),
    ] {
        case(version).fails(check, &[&format!("a release after {last}")]);
    }
    case("2.0").warns(check, &["2.0.5"]);
    gvisor(ANY, "", "").is_not_checked(check);
    Case::new("distro: any, containerd: 2.0.5", &[], "").passes(check);
}

#[test]
fn selinux_labels() {
    let check = "selinux-labels";
    let off = "containerd: {enable_selinux: false}";
    gvisor("distro: flatcar", "", "").fails(check, &[off]);
    gvisor("distro: flatcar", "", off).passes(check);
    Case::new("distro: flatcar", &[], "").passes(check);
    gvisor(ANY, "", "").is_not_checked(check);
    gvisor(ANY, "", "containerd: {enable_selinux: true}").fails(check, &["demo.yaml:9"]);

    let case = gvisor(ROOTFS, "", "");
    let config = "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nenable_selinux = true\n";
    case.write("root/etc/containerd/config.toml", config);
    case.passes(check);
    case.write("root/etc/selinux/config", "SELINUX=permissive\n");
    case.fails(check, &[off]);
    let flatcar = gvisor(ROOTFS, "", "");
    flatcar.write("root/etc/os-release", "ID=flatcar\nSYSEXT_LEVEL=1.0\n");
    flatcar.fails(check, &[off]);
}

#[test]
fn a_handler_does_not_fall_back_to_runc_unnoticed() {
    let check = "missing-handler-binary";
    let crun = [Item::executable("usr/bin/crun", static_elf("amd64", ""))];
    let case = |items: &[Item], handlers: &str| {
        Case::new(ANY, items, &format!("handlers: {{{handlers}}}"))
    };
    for handlers in [
        "crun: {type: runc}",
        "fast: {type: runc}",
        "crun: {type: runc, options: {BinaryName: ''}}",
    ] {
        case(&crun, handlers).fails(check, &["binary: /usr/bin/crun"]);
    }
    case(&[], "youki: {type: runc}").fails(check, &["runs the node's runc"]);
    let misspelt = case(
        &crun,
        "a: {type: runc, options: {BinaryNmae: /usr/bin/crun}}",
    );
    misspelt.fails("unknown-containerd-key", &["did you mean `BinaryName`"]);
    let both = case(
        &crun,
        "a: {type: runc, binary: /usr/bin/crun, options: {BinaryName: runc}}",
    );
    both.fails("bad-containerd-setting", &["contradicts the `binary`"]);
    for handlers in [
        "crun: {type: runc, source: a}, plain: {type: runc}",
        "crun: {type: runc, options: {BinaryName: runc}}",
    ] {
        case(&crun, handlers).build(&["--strict"]).succeeds();
    }
    Case::new(ANY, &[], "handlers:\n  crun: {type: runc, source: a}").fails(check, &["no runtime"]);
}
