//! Checks on what a recipe says of its inputs and its base.

use super::*;

#[test]
fn missing_local_file() {
    let case = Case::new(
        ANY,
        &[],
        "  b: {path: vendor}\ncontainerd: {dropins: [extra.toml]}",
    );
    case.fails(
        "missing-local-file",
        &["vendor", "demo.yaml:7", "extra.toml", "demo.yaml:8"],
    );
    case.write("vendor/usr/share/b", "")
        .write("extra.toml", "version = 2\n");
    case.passes("missing-local-file");
}

#[test]
fn unpinned_source() {
    let check = |keys: &str| {
        let case = Case::new(
            ANY,
            &[],
            &format!("  b: {{url: 'https://example.org/b'{keys}"),
        );
        let mirror = format!("https://example.org={}", case.root().display());
        case.run(&["check", "demo.yaml", "--mirror", &mirror])
    };
    check("}").fails(&["allow: [unpinned-source]", "demo.yaml:7", "amd64"]);
    check(&format!(", sha256: '{}'}}", sha256(""))).succeeds();
    check(", checksums: 'https://example.org/SUMS'}").succeeds();
    check("}\nallow: [unpinned-source]").succeeds();
}

#[test]
fn extension_release() {
    let check = "extension-release";
    let case = |base: &str, release| Case::new(&format!("{base}, release: {release}"), &[], "");
    for release in ["12", "12.5", "bookworm"] {
        case(ROOTFS, release).passes(check);
    }
    for release in ["13", "1", "trixie"] {
        case(ROOTFS, release).fails(check, &["debian 12", "demo.yaml:4"]);
    }
    case("distro: ubuntu", "22.04").passes(check);
    case("distro: debian", "11").fails(check, &["systemd 247"]);
}

#[test]
fn excluded_release() {
    let check = "excluded-release";
    Case::new("distro: debian", &[], "").passes(check);
    Case::new("distro: ubuntu, release: 24.04", &[], "").passes(check);
    Case::new("distro: ubuntu", &[], "").warns(check, &["ubuntu 22.04"]);
}
