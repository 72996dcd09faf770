//! The suites and archives that make up a release, and the nodes that its packages are for.

use std::fs;

use testkit::apt_repository::Suite;
use testkit::{Image, Item, assert_contains};

use super::{Fixture, LIST};

const EXTENSION_RELEASE: &str = "/usr/lib/extension-release.d/extension-release.demo";

fn official(origin: &'static str, directory: &str, name: &str, packages: &[&str]) -> Suite {
    let mut suite = Suite::new(directory, name).with(packages);
    suite.origin = origin;
    suite
}

/// Debian 12, under its codename and under the moving name `oldstable`.
fn bookworm() -> Fixture {
    let base = Fixture::new();
    for name in ["bookworm", "oldstable"] {
        let library = Item::file("usr/lib/x86_64-linux-gnu/libssl.so.3", "");
        let mut suite = official(
            "Debian",
            "repo",
            name,
            &["socat 1; Depends: libssl3", "data 1"],
        )
        .with_files("libssl3 1", &[library]);
        suite.fields = "Codename: bookworm\n".into();
        base.publish(suite)
            .publish(official("Debian", "repo", &format!("{name}-security"), &[]));
    }
    base
}

#[test]
fn an_image_is_tied_to_the_release_of_its_packages() {
    let base = bookworm();
    for suite in ["bookworm", "oldstable"] {
        base.recipe_with_suites("distro: debian", suite, "apt: [socat]");
        for arguments in [&[][..], &["--locked", "--cache-dir", suite]] {
            base.project.build(arguments).succeeds();
            let image = base.project.image();
            assert_contains(
                image.text(EXTENSION_RELEASE),
                &["\nID=debian", "\nVERSION_ID=12"],
            );
        }
        let manifest = base.project.json("output/demo/manifest.json");
        assert_eq!(manifest["base"]["release"], "12");
    }
}

#[test]
fn a_releases_libraries_are_refused_for_any_other_nodes() {
    let base = bookworm();
    for nodes in [
        "distro: any",
        "distro: debian, release: 13",
        "distro: flatcar",
    ] {
        base.recipe_with_suites(nodes, "bookworm", "apt: [socat]")
            .build_afresh()
            .fails(&["foreign-library", "libssl.so.3", "release: bookworm"]);
    }
    base.recipe_with_suites("distro: any", "bookworm", "apt: [data]")
        .assert_takes(&["data 1"]);
    assert_contains(base.project.image().text(EXTENSION_RELEASE), &["ID=_any"]);
}

#[test]
fn a_release_that_no_profile_knows_must_be_named() {
    let base = Fixture::new();
    let library = [Item::file("usr/lib/libssl.so.9", "")];
    base.publish(official("Debian", "repo", "future", &[]).with_files("libssl9 1", &library))
        .publish(official("Debian", "repo", "future-security", &[]))
        .recipe_with_suites("distro: debian", "future", "apt: [libssl9]")
        .build_afresh()
        .fails(&["foreign-library", "release: VERSION"]);
    base.recipe_with_suites("distro: debian, release: 99", "future", "apt: [libssl9]")
        .build_afresh()
        .succeeds();
}

#[test]
fn a_base_that_lists_no_security_suite_gets_the_patched_version_or_nothing() {
    let base = Fixture::new();
    base.publish(official("Debian", "debian", "one", &["tool 1"]))
        .write(LIST, "deb @/debian one main")
        .build_afresh()
        .fails(&["one-security", "`security_updates: false`"]);

    base.publish(official(
        "Debian",
        "debian-security",
        "one-security",
        &["tool 1+deb1"],
    ))
    .assert_takes(&["tool 1+deb1"]);
    base.project
        .build(&["--locked", "--cache-dir", "other"])
        .succeeds();

    base.want("[tool]\n    security_updates: false");
    base.assert_takes(&["tool 1"]);
}

#[test]
fn a_repository_gets_its_security_suite_and_may_list_more() {
    let base = Fixture::new();
    base.publish(Suite::new("repo", "noble").with(&["tool 1"]))
        .publish(Suite::new("repo", "noble-security").with(&["tool 1.1"]))
        .publish(Suite::new("repo", "noble-updates").with(&["tool 1.2"]));
    let with_suites = |suites| base.recipe_with_suites("distro: any", suites, "apt: [tool]");
    with_suites("[noble, noble-updates, noble-security]").assert_takes(&["tool 1.2"]);
    with_suites("noble").assert_takes(&["tool 1.1"]);

    let signed = "repo/dists/noble-security/InRelease";
    let forged = base.project.text(signed).replace("Example", "Another");
    base.write(signed, &forged)
        .build_afresh()
        .fails(&["security updates", "changed since it was signed"]);
    // A vendor may name its one suite after the release.
    fs::remove_file(base.project.path(signed)).unwrap();
    base.assert_takes(&["tool 1"]);
}

#[test]
fn sid_is_asked_for_no_security_suite() {
    let base = Fixture::new();
    base.publish(official("Debian", "repo", "sid", &["tool 1"]))
        .recipe_with_suites("distro: debian, release: sid", "sid", "apt: [tool]")
        .assert_takes(&["tool 1"]);
    let paths = base.server.take_paths();
    assert!(!paths.iter().any(|path| path.contains("sid-")), "{paths:?}");
}

#[test]
fn ubuntus_other_architectures_come_from_its_ports_archive() {
    let base = Fixture::new();
    for (directory, package) in [("ubuntu", "tool 1 amd64"), ("ubuntu-ports", "tool 2 arm64")] {
        base.publish(official("Ubuntu", directory, "noble", &[package]))
            .publish(official("Ubuntu", directory, "noble-security", &[]));
    }
    // Like the real one, the main archive lists indexes that it does not serve.
    fs::remove_dir_all(base.project.path("ubuntu/dists/noble/main/binary-arm64")).unwrap();
    let os_release = "ID=ubuntu\nVERSION_ID=24.04\nVERSION_CODENAME=noble\n";
    let recipe = base.project.text("demo.yaml").replace("amd64", "arm64");
    base.write("root/usr/lib/os-release", os_release)
        .write(LIST, "deb @/ubuntu noble main")
        .write("demo.yaml", &recipe);
    base.project.build(&[]).succeeds();
    let image = Image::read(&base.project.path("output/demo/arm64/demo.raw"));
    assert_eq!(image.text("/usr/share/tool/version"), "2");
}
