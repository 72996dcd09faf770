//! Checks on handlers, gVisor's above all.

use crate::*;

fn release() -> Vec<Item> {
    let items = gvisor_items("amd64", "1").into_iter();
    (items.map(|item| Item {
        name: format!("usr/bin/{}", item.name),
        ..item
    }))
    .collect()
}

fn gvisor(base: &str, flags: &str, rest: &str) -> Case {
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
    crun(ANY, &[Item::executable("usr/bin/crun", "<html>")]).warns(check, &["neither an ELF"]);
    // The shim is the node's own.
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
    gvisor(ANY, "", "").is_not_checked("missing-sidecars");
}

#[test]
fn unknown_runsc_flag() {
    let check = "unknown-runsc-flag";
    gvisor(ANY, "platform: kvm, platform_device_path: /dev/kvm", "").passes(check);
    gvisor(ANY, "platfrom: kvm", "").warns(check, &["did you mean `platform`", "demo.yaml:8"]);
}

#[test]
fn bad_runsc_flag() {
    let check = "bad-runsc-flag";
    for flags in [
        "platform: systrap, debug: true, dcache: -1, overlay2: 'all:dir=/var/a,size=2g'",
        "file-access: shared, overlay2: none, fdlimit: 0x100, new-flag: anything",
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
    for (version, last) in [("2.0", "2.0.5"), ("2.0.5", "2.0.5"), ("2.1.1", "2.1.1")] {
        case(version).warns(check, &[last]);
    }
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
    Case::new(ANY, &crun, "handlers:\n  crun: {type: runc}")
        .warns(check, &["binary: /usr/bin/crun"]);
    Case::new(ANY, &[], "handlers:\n  crun: {type: runc, source: a}").fails(check, &["no runtime"]);
}
