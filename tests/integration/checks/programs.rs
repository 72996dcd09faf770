//! Checks on ELF files and scripts.

use super::*;

const NEEDS_A: &[(&str, Option<&str>)] = &[("liba.so.1", None)];

fn tool(elf: Elf) -> Item {
    Item::executable("usr/bin/tool", elf.bytes())
}

fn library(directory: &str, name: &str, needs: &[(&str, Option<&str>)]) -> Item {
    Item::file(&format!("{directory}/{name}"), Elf::library(needs).bytes())
}

fn for_machine(machine: u8) -> Vec<u8> {
    let mut bytes = static_elf("amd64", "");
    bytes[18] = machine;
    bytes
}

#[test]
fn wrong_architecture() {
    let check = "wrong-architecture";
    let harmless = [
        Item::executable("usr/bin/a", static_elf("amd64", "")),
        Item::executable("usr/lib/a/probe.bpf", for_machine(247)),
        Item::executable("usr/lib/firmware/a.elf", static_elf("arm64", "")),
        Item::executable("usr/share/qemu/s390-ccw.img", for_machine(22)),
    ];
    Case::new(ANY, &harmless, "").passes(check);
    for (item, words) in [
        (
            Item::executable("usr/libexec/a", static_elf("arm64", "")),
            "built for arm64",
        ),
        (
            Item::file("usr/lib/liba.so.1", static_elf("arm64", "")),
            "built for arm64",
        ),
        (Item::executable("usr/bin/a", for_machine(3)), "32-bit x86"),
    ] {
        Case::new(ANY, &[item], "").fails(check, &[words, "demo.yaml:6"]);
    }
}

#[test]
fn an_elf_file_that_is_cut_short_or_damaged_is_not_passed() {
    let whole = Elf::program(&[("libc.so.6", Some("GLIBC_2.36"))]).bytes();
    let cut = (4..whole.len()).map(|size| whole[..size].to_vec());
    let damaged = (20..whole.len()).map(|at| [&whole[..at], &[0xff], &whole[at + 1..]].concat());
    let items: Vec<_> = cut
        .chain(damaged)
        .enumerate()
        .map(|(index, bytes)| Item::executable(&format!("usr/bin/a{index}"), bytes))
        .collect();
    Case::new(ANY, &items, "allow: [not-a-program]").is_not_checked("wrong-architecture");
    let cut = [Item::executable("usr/bin/a", &whole[..whole.len() - 1])];
    Case::new(ANY, &cut, "").fails("not-a-program", &["/usr/bin/a", "cut short"]);
}

#[test]
fn a_command_that_is_no_program_is_refused() {
    for (bytes, words) in [
        (&b"<!DOCTYPE html>"[..], "a web page"),
        (b"\xcf\xfa\xed\xfe", "macOS"),
        (b"\xef\xbb\xbf#!/bin/sh\n", "byte order mark"),
        (
            b"version https://git-lfs.github.com/spec/v1\n",
            "git lfs pull",
        ),
    ] {
        Case::new(ANY, &[Item::executable("usr/bin/a", bytes)], "")
            .fails("not-a-program", &[words]);
        Case::new(ANY, &[Item::file("usr/share/a", bytes)], "").passes("not-a-program");
    }
}

#[test]
fn missing_interpreter_of_a_program() {
    let check = "missing-interpreter";
    Case::new(ROOTFS, &[tool(Elf::program(&[]))], "").passes(check);
    Case::new(ANY, &[tool(Elf::program(&[]))], "").is_not_checked(check);
    let interpreter = Some("/lib/ld-musl-x86_64.so.1");
    Case::new(
        ROOTFS,
        &[tool(Elf {
            interpreter,
            ..Elf::default()
        })],
        "",
    )
    .fails(check, &["/usr/bin/tool", "ld-musl"]);
}

#[test]
fn missing_interpreter_of_a_script() {
    let check = "missing-interpreter";
    let script = |line: &str| [Item::executable("usr/bin/a", format!("#!{line}\n"))];
    Case::new(ROOTFS, &script(" /usr/bin/sh -e"), "").passes(check);
    Case::new(ANY, &script("/usr/bin/perl"), "").is_not_checked(check);
    Case::new(ROOTFS, &script("/usr/bin/perl -w"), "").fails(check, &["needs /usr/bin/perl,"]);
    Case::new(ANY, &script("/bin/sh\r"), "").fails(check, &["Windows line ends"]);
    Case::package(&script("/usr/bin/perl")).warns(check, &["/usr/bin/perl"]);
    let case = Case::new(ROOTFS, &script("/usr/bin/env -S python3 -u"), "");
    case.fails(check, &["needs python3,"]);
    case.write_executable("root/usr/local/bin/python3", "");
    case.passes(check);
}

#[test]
fn missing_library() {
    let check = "missing-library";
    let with_library = |directory| {
        [
            tool(Elf::program(NEEDS_A)),
            library(directory, "liba.so.1", &[]),
        ]
    };
    Case::new(ROOTFS, &[tool(Elf::program(&[("libc.so.6", None)]))], "").passes(check);
    Case::new(ROOTFS, &with_library(LIBRARIES), "").passes(check);
    Case::new(ANY, &with_library("usr/lib"), "").passes(check);
    Case::new(ANY, &[tool(Elf::program(NEEDS_A))], "").is_not_checked(check);
    Case::new(ROOTFS, &[tool(Elf::program(NEEDS_A))], "")
        .fails(check, &["/usr/bin/tool needs liba.so.1", "demo.yaml:6"]);
    // Debian's loader does not look there.
    Case::new(ROOTFS, &with_library("usr/lib64"), "").fails(check, &["/usr/lib64/liba.so.1"]);
    Case::new("distro: flatcar", &with_library("usr/lib"), "")
        .fails(check, &["put it in /usr/lib64"]);
    let foreign = Case::new(ROOTFS, &[tool(Elf::program(NEEDS_A))], "");
    foreign.write("root/usr/lib/liba.so.1", static_elf("arm64", ""));
    foreign.fails(check, &["liba.so.1"]);
}

#[test]
fn rpath_is_handed_on_and_runpath_is_not() {
    let directory = Some("/nowhere:$ORIGIN/../lib/tool");
    let case = |program| {
        let a = library("usr/lib/tool", "liba.so.1", &[("libb.so.1", None)]);
        Case::new(
            ROOTFS,
            &[tool(program), a, library("usr/lib/tool", "libb.so.1", &[])],
            "",
        )
    };
    case(Elf {
        rpath: directory,
        ..Elf::program(NEEDS_A)
    })
    .passes("missing-library");
    case(Elf {
        runpath: directory,
        ..Elf::program(NEEDS_A)
    })
    .fails("missing-library", &["liba.so.1 needs libb.so.1"]);
}

#[test]
fn the_loaders_cache_lists_only_the_libraries_of_the_base() {
    let items = [
        tool(Elf::program(NEEDS_A)),
        library("usr/local/lib", "liba.so.1", &[]),
    ];
    let case = Case::new(ROOTFS, &items, "");
    case.write(
        "root/etc/ld.so.conf",
        "include ld.so.conf.d/*.conf /etc/ld.so.conf\n",
    )
    .write(
        "root/etc/ld.so.conf.d/a.conf",
        "/usr/local/lib # ours\n/opt/lib\n",
    );
    case.fails("missing-library", &["ld.so.cache"]);
    Case::new(ANY, &items, "").fails("missing-library", &["/usr/local/lib/liba.so.1"]);
    case.write("root/opt/lib/liba.so.1", Elf::default().bytes());
    case.passes("missing-library");
}

#[test]
fn a_plug_in_may_count_on_its_program() {
    let plug_in = library("usr/lib/tool/modules", "b.so", NEEDS_A);
    let shared = library("usr/lib/tool", "liba.so.1", &[]);
    Case::new(ROOTFS, &[plug_in.clone(), shared], "").passes("missing-library");
    let alone = [plug_in];
    Case::new(ROOTFS, &alone, "").fails("missing-library", &["b.so needs liba.so.1"]);
    Case::package(&alone).warns("missing-library", &["b.so needs liba.so.1"]);
}

#[test]
fn missing_symbol_version() {
    let check = "missing-symbol-version";
    let case = |base, version| {
        Case::new(
            base,
            &[tool(Elf::program(&[("libc.so.6", Some(version))]))],
            "",
        )
    };
    case(ROOTFS, "GLIBC_2.36").passes(check);
    case(ROOTFS, "GLIBC_2.38").fails(check, &["GLIBC_2.38 of libc.so.6"]);
    case(ANY, "GLIBC_2.38").is_not_checked(check);
}

#[test]
fn a_root_of_another_architecture_proves_nothing() {
    let case = Case::new(ROOTFS, &[tool(Elf::program(NEEDS_A))], "");
    case.write("root/usr/bin/sh", static_elf("arm64", "sh"))
        .write("root/usr/bin/tool", "");
    for check in [
        "missing-interpreter",
        "missing-library",
        "missing-symbol-version",
        "shadows-base-file",
    ] {
        case.is_not_checked(check);
    }
}

#[test]
fn a_directory_that_is_named_after_an_interpreter_is_not_that_interpreter() {
    let items = [
        Item::executable("usr/bin/tool", "#!/usr/bin/perl\n"),
        Item::directory("usr/share/perl"),
    ];
    Case::new(ANY, &items, "").is_not_checked("missing-interpreter");
}

#[test]
fn a_package_may_have_a_32_bit_helper_and_no_32_bit_command() {
    let check = "wrong-architecture";
    let mut i386 = static_elf("amd64", "");
    (i386[4], i386[18]) = (1, 3);
    let program = |path| [Item::executable(path, &i386)];
    Case::package(&program("usr/lib/perf/vdso32")).passes(check);
    Case::package(&program("usr/bin/perf")).fails(check, &["32-bit"]);
    Case::new(ROOTFS, &program("usr/lib/perf/vdso32"), "").fails(check, &["32-bit"]);
}
