use super::*;
use crate::recipe::{BaseKind, SourceKind};

#[test]
fn a_file_is_laid_over_the_one_that_it_extends() {
    let (short, long) = ("a".repeat(64), "b".repeat(128));
    let source = |keys: &str| format!("sources: {{a: {{{keys}}}}}");
    let url = |keys: &str| source(&format!("url: 'http://h/a', {keys}"));
    let flags = |flags: &str| format!("handlers: {{a: {{type: gvisor, flags: {flags}}}}}");
    let text = String::from;
    for (inherited, own, expected) in [
        (text("version: 1"), text(""), text("version: 1")),
        (text("version: 1"), text("version: null"), text("")),
        (text("allow: [a, b]"), text("allow: c"), text("allow: [c]")),
        (
            flags("{a: 1, b: 2}"),
            flags("{--b: 3, c: 4}"),
            flags("{a: 1, b: 3, c: 4}"),
        ),
        (flags("{a: 1, b: 2}"), flags("{a: ~, b: }"), flags("{}")),
        (source("path: a"), text("sources: {a: null}"), text("")),
        (
            url(&format!("sha256: {short}, files: {{to: /a}}")),
            source("path: a"),
            source("path: a, files: {to: /a}"),
        ),
        (
            source("gvisor: latest, prefix: /usr/lib"),
            source("apt: a"),
            source("apt: a"),
        ),
        (
            url(&format!("sha256: {short}")),
            source(&format!("sha512: {long}")),
            url(&format!("sha512: {long}")),
        ),
        (
            url(&format!("sha512: {{x86_64: {short}{short}}}")),
            source(&format!("sha512: {{amd64: {long}}}")),
            url(&format!("sha512: {long}")),
        ),
        (
            text("base: {distro: debian, release: 13, containerd: 1.7}"),
            text("base: {rootfs: root}"),
            text("base: {rootfs: root, containerd: 1.7}"),
        ),
        (
            text(""),
            text("outputs: {oci: null}"),
            text("outputs: {oci: false}"),
        ),
    ] {
        let common = format!("{HEAD}containerd: {{dropins: a.toml}}");
        let read = |own: &str, inherited: &str| {
            let mut recipe = load_files(&[
                ("a.yaml", &format!("extends: b.yaml\n{own}")),
                ("b.yaml", &format!("extends: c.yaml\n{inherited}")),
                ("c.yaml", &common),
            ])
            .unwrap();
            assert_eq!(recipe.files.len(), 3);
            recipe.files.truncate(1);
            meaning(&recipe).replace("b.yaml", "a.yaml")
        };
        let (merged, direct) = (read(&own, &inherited), read(&expected, ""));
        assert!(merged == direct, "{own} over {inherited} is not {expected}");
    }
}

#[test]
fn a_path_is_relative_to_the_file_that_names_it() {
    let recipe = load_files(&[
        (
            "a.yaml",
            "extends: café x/b.yaml\ncontainerd: {dropins: a.toml}",
        ),
        (
            "café x/b.yaml",
            "extends: c/c.yaml\nsources: {a: {path: my files}}",
        ),
        (
            "café x/c/c.yaml",
            "schema: 1\nname: a\nbase: {rootfs: '{arch}.tar'}",
        ),
    ])
    .unwrap();
    let (SourceKind::Path(source), BaseKind::Rootfs(rootfs)) = (
        &definition(&recipe, "a", Arch::Amd64).kind,
        &recipe.base.kind.value,
    ) else {
        panic!("other kinds");
    };
    let directory = recipe.files[0].parent().unwrap();
    for (path, written, resolved) in [
        (&recipe.containerd.dropins[0], "a.toml", "a.toml"),
        (&source.path, "my files", "café x/my files"),
        (&rootfs[&Arch::Amd64], "amd64.tar", "café x/c/amd64.tar"),
    ] {
        assert_eq!(path.written, written);
        assert_eq!(path.resolved, directory.join(resolved));
    }
}
