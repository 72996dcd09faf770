//! The image has the links and the files that dpkg would leave.

use std::io::Read;

use testkit::apt_repository::Suite;
use testkit::{Item, deb, sha256};

use super::Fixture;

/// Files that hold their own paths, and a `postinst` in which `UA` stands for `update-alternatives`.
fn with_postinst(paths: &[&str], script: &str) -> Vec<Item> {
    let mut items: Vec<_> = paths.iter().map(|path| Item::file(path, path)).collect();
    let script = format!(
        "#!/bin/sh\n{}\n",
        script.replace("UA", "update-alternatives")
    );
    items.push(Item::executable("DEBIAN/postinst", script));
    items
}

fn netcat() -> Vec<Item> {
    with_postinst(
        &["bin/nc.openbsd"],
        "UA --install /bin/nc nc /bin/nc.openbsd 50 \\
            --slave /usr/share/man/man1/nc.1.gz nc.1.gz /usr/share/man/man1/absent.1.gz",
    )
}

fn with_alternatives() -> Fixture {
    let iptables = with_postinst(
        &["usr/sbin/legacy", "usr/sbin/nft", "usr/sbin/nft-save"],
        "UA --install /usr/sbin/iptables iptables /usr/sbin/legacy 10
        UA --install /usr/sbin/iptables iptables /usr/sbin/nft 20 \\
            --slave /usr/sbin/iptables-save iptables-save /usr/sbin/nft-save",
    );
    let ncat = with_postinst(
        &["usr/bin/ncat"],
        "UA --install /bin/nc nc /usr/bin/ncat 40",
    );
    let gawk = with_postinst(
        &["usr/bin/gawk"],
        "UA --install /usr/bin/awk awk /usr/bin/gawk 10",
    );
    let blas = with_postinst(
        &["usr/lib/blas/libblas.so.3"],
        "UA --install /usr/lib/libblas.so.3 blas /usr/lib/blas/libblas.so.3 10",
    );
    let base = Fixture::new();
    base.publish(
        Suite::new("repo", "one")
            .with_files("netcat-openbsd 1", &netcat())
            .with_files("iptables 1", &iptables)
            .with_files("ncat 1", &ncat)
            .with_files("gawk 1", &gawk)
            .with_files("libblas3 1", &blas)
            .with(&["numpy 1; Depends: libblas3"]),
    );
    base
}

#[track_caller]
fn assert_links(base: &Fixture, expected: &[&str]) {
    base.project.build(&["--strict"]).succeeds();
    let mut links = base.project.image().payload();
    links.retain(|entry| entry.contains(" -> "));
    assert_eq!(links, expected);
}

#[test]
fn the_alternative_with_the_highest_priority_becomes_a_link() {
    let base = with_alternatives();
    let nc = "/usr/bin/nc -> nc.openbsd";
    for (sources, expected) in [
        (
            "[netcat-openbsd, iptables]",
            &[
                nc,
                "/usr/sbin/iptables -> nft",
                "/usr/sbin/iptables-save -> nft-save",
            ][..],
        ),
        ("[ncat]\n  more: {apt: [netcat-openbsd]}", &[nc]),
        ("[numpy]", &["/usr/lib/libblas.so.3 -> blas/libblas.so.3"]),
        (
            "[iptables]\n    exclude: ['/usr/sbin/nft*']",
            &["/usr/sbin/iptables -> legacy"],
        ),
        (
            "[netcat-openbsd, ncat]\n    files: [{link: ncat, to: /usr/bin/nc}]",
            &["/usr/bin/nc -> ncat"],
        ),
    ] {
        base.want(sources);
        assert_links(&base, expected);
    }
    base.project
        .write("nc.deb", deb("Package: nc\n", &netcat()));
    assert_links(base.recipe("distro: any", "path: nc.deb"), &[nc]);
}

#[test]
fn an_alternative_that_the_node_has_chosen_stays_the_nodes() {
    let base = with_alternatives();
    base.project
        .symlink("root/usr/sbin/iptables", "/etc/alternatives/iptables");
    base.want("[iptables]");
    assert_links(&base, &[]);
    assert_links(
        base.recipe_with_suites("distro: any", "one", "apt: [gawk]"),
        &[],
    );
}

/// Release 0.1.0 made no links, so its bundles do not say what the base has at their paths.
#[test]
fn a_bundle_that_did_not_record_a_links_place_builds_without_the_link() {
    let base = with_alternatives();
    base.want("[netcat-openbsd]");
    let project = &base.project;
    project
        .run(&["bundle", "demo.yaml", "-o", "new.tar"])
        .succeeds();
    let bundle = project.bytes("new.tar");
    let mut members = Vec::new();
    for member in tar::Archive::new(&bundle[..]).entries().unwrap() {
        let (mut member, mut bytes) = (member.unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        members.push((member.path().unwrap().display().to_string(), bytes));
    }
    let [(_, sums), (_, index), ..] = &mut members[..] else {
        panic!("a bundle starts with its sums and its index");
    };
    let mut older: serde_json::Value = serde_json::from_slice(index).unwrap();
    let entries = older["recipes"][0]["bases"]["amd64"]["entries"].as_object_mut();
    assert!(entries.unwrap().remove("/usr/bin/nc").is_some());
    let older = older.to_string();
    *sums = String::from_utf8_lossy(sums)
        .replace(&sha256(&index), &sha256(&older))
        .into();
    *index = older.into();
    let items = members.iter().map(|(name, bytes)| Item::file(name, bytes));
    project.write("old.tar", testkit::tar(&Vec::from_iter(items)));

    project.run(&["build", "--bundle", "old.tar"]).succeeds();
    assert_eq!(project.image().payload(), ["/usr/bin/nc.openbsd"]);
}

#[test]
fn a_line_that_cannot_be_read_is_refused_where_it_matters() {
    let package = |script| with_postinst(&["usr/bin/real"], script);
    let base = Fixture::new();
    base.publish(
        Suite::new("repo", "one")
            .with_files(
                "tool 1",
                &package("UA --install /usr/bin/$1 a /usr/bin/real 1"),
            )
            .with_files(
                "manual 1",
                &package("UA --install /usr/share/man/$1 a $2 1"),
            )
            .with_files(
                "xz 1",
                &package("UA --install /usr/bin/a a /usr/bin/real 1 $(more)"),
            )
            .with(&["user 1; Depends: xz"]),
    );
    let waiver = "allow: [unreadable-script=/var/lib/dpkg/info/tool.postinst]";
    base.build_afresh()
        .fails(&["line 2 of the postinst of `tool`", "/usr/bin/$1", waiver]);
    base.want(&format!("[tool]\n{waiver}"));
    assert_links(&base, &[]);
    base.want("[manual]");
    assert_links(&base, &[]);
    base.want("[xz]");
    base.build_afresh().fails(&["unreadable-script", "$(more)"]);
    base.want("[user]");
    base.build_afresh()
        .succeeds()
        .says(&["warning", "`without: [xz]`"]);
}

#[test]
fn of_two_files_at_one_path_the_one_that_dpkg_would_leave_stays() {
    let file = |text| Item::file("usr/bin/parallel", text);
    let divert = "dpkg-divert --package parallel --add --rename \\
        --divert /usr/bin/parallel.moreutils /usr/bin/parallel";
    let base = Fixture::new();
    base.publish(
        Suite::new("repo", "one")
            .with_files("moreutils 1", &[file("moreutils")])
            .with_files(
                "parallel 1",
                &[file("GNU"), Item::executable("DEBIAN/preinst", divert)],
            )
            .with_files("heir 1; Replaces: moreutils (<< 2)", &[file("heir")])
            .with_files("rival 1; Replaces: moreutils (<< 1)", &[file("rival")]),
    );
    let build = |sources| {
        base.want(sources);
        base.build_afresh()
    };
    for sources in [
        "[parallel, moreutils]",
        "[parallel]\n  z: {apt: [moreutils]}",
    ] {
        build(sources).succeeds();
        let image = base.project.image();
        assert_eq!(image.text("/usr/bin/parallel"), "GNU");
        assert_eq!(image.text("/usr/bin/parallel.moreutils"), "moreutils");
    }
    build("[heir, moreutils]").succeeds();
    assert_eq!(base.project.image().text("/usr/bin/parallel"), "heir");
    build("[rival, moreutils]").fails(&["conflicting-files", "`moreutils`", "`rival`"]);
}
