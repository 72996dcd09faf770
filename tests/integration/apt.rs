//! The chain from a key to a package, for a recipe's own `repository` and for gVisor's `latest`.

use std::fs;

use pgp::crypto::hash::HashAlgorithm;
use testkit::apt_repository::{Key, Suite};
use testkit::{GVISOR_BUCKET, Item, Project, Reply, Server, assert_contains, static_elf};

const IN_RELEASE: &str = "repo/dists/one/InRelease";

fn suite() -> Suite {
    Suite::new("repo", "one").with(&[
        "tool 2.0; Depends: lib (>= 1), libc6",
        "tool 1.0",
        "lib 1.5+b1",
        "libc6 2.40",
    ])
}

fn write_recipe(project: &Project, url: &str, suite: &str, packages: &str) {
    let repository = format!("{{url: \"{url}\", suite: \"{suite}\", keyring: key}}");
    project.recipe(&format!(
        "sources:\n  tools: {{apt: [{packages}], repository: {repository}}}"
    ));
}

/// A project that takes `tool` from `suite`, signed by `key`, which it trusts.
fn project_with(suite: &Suite, key: &Key) -> (Project, Server) {
    let project = Project::new();
    let server = Server::directory(project.path("repo"));
    suite.publish(&project, key);
    project.write("key", key.armoured());
    write_recipe(&project, &server.url, &suite.name, "tool");
    (project, server)
}

#[track_caller]
fn assert_builds(project: &Project) {
    project.build(&[]).succeeds();
    let image = project.image();
    assert_eq!(
        image.payload(),
        ["/usr/share/lib/version", "/usr/share/tool/version"]
    );
    assert_eq!(image.text("/usr/share/tool/version"), "2.0");
}

#[track_caller]
fn assert_refused(project: &Project, words: &[&str]) {
    project.build(&[]).fails(words);
    assert!(!project.path("output/demo").exists());
}

#[test]
fn every_form_of_repository_gives_the_package_and_its_dependencies() {
    let forms: [fn(&mut Suite); 8] = [
        |_| {},
        |suite| suite.extension = ".gz",
        |suite| suite.extension = ".zst",
        |suite| suite.extension = ".bz2",
        |suite| suite.extension = "",
        |suite| suite.digest = "SHA512",
        |suite| {
            suite.fields =
                "Acquire-By-Hash: yes\nValid-Until: Fri, 01 Jan 2100 00:00:00 UTC\n".into()
        },
        |suite| suite.name = "./".into(),
    ];
    for change in forms {
        let mut suite = suite();
        change(&mut suite);
        assert_builds(&project_with(&suite, &Key::new()).0);
    }
}

#[test]
fn every_form_of_key_is_understood() {
    for key in [
        Key::rsa(),
        Key::with_subkey().lasting(20),
        Key::new().lasting(20),
    ] {
        let other = Key::new();
        for keyring in [
            [other.binary(), key.binary()].concat(),
            format!("\u{feff}{}A note\n{}", other.armoured(), key.armoured())
                .replace('\n', "\r\n")
                .into(),
        ] {
            let (project, _) = project_with(&suite(), &key);
            assert_builds(project.write("key", keyring));
        }
    }
}

#[test]
fn one_good_signature_among_several_suffices() {
    let (good, expired) = (Key::new(), Key::new().lasting(1));
    let (project, _) = project_with(&suite(), &good);
    let release = suite().write_unsigned(&project);
    project.write(
        IN_RELEASE,
        Key::clear_sign(&[&Key::new(), &expired, &good], &release),
    );
    assert_builds(project.write("key", expired.armoured() + &good.armoured()));
}

#[test]
fn a_detached_signature_serves_and_none_does_not() {
    let key = Key::new();
    let (project, _) = project_with(&suite(), &key);
    let release = suite().write_unsigned(&project);
    fs::remove_file(project.path(IN_RELEASE)).unwrap();
    assert_refused(&project, &["InRelease", "404"]);
    project.write("repo/dists/one/Release", &release);
    assert_refused(&project, &["not signed"]);
    project.write(
        "repo/dists/one/Release.gpg",
        key.sign_detached("another text"),
    );
    assert_refused(&project, &["changed since it was signed"]);
    assert_builds(project.write("repo/dists/one/Release.gpg", key.sign_detached(&release)));
}

#[test]
fn an_unsound_key_is_refused() {
    let mut weak = Key::rsa();
    weak.hash = HashAlgorithm::Sha1;
    let mut grafted = Key::with_subkey();
    let mut host = Key::new().public;
    host.public_subkeys = grafted.public.public_subkeys;
    grafted.public = host;
    for (key, reason) in [
        (Key::new().lasting(1), "the key expired"),
        (Key::with_subkey().lasting(1), "the subkey expired"),
        (Key::new().revoked(), "revoked"),
        (Key::with_subkey().revoked(), "revoked"),
        (weak, "too weak"),
        (grafted, "not bound"),
    ] {
        assert_refused(&project_with(&suite(), &key).0, &[reason]);
    }
}

#[test]
fn the_keyring_decides_who_may_sign() {
    let key = Key::new();
    let (project, _) = project_with(&suite(), &key);
    assert_refused(
        project.write("key", Key::new().armoured()),
        &["no trusted key", &key.fingerprint()],
    );
    assert_refused(
        project.write("key", "<html>"),
        &["no OpenPGP public key", "demo.yaml"],
    );
    let both_copies = key.armoured() + &key.revoked().armoured();
    assert_refused(project.write("key", both_copies), &["revoked"]);
}

#[test]
fn nothing_outside_the_signature_is_believed() {
    let (project, _) = project_with(&suite(), &Key::new());
    let signed = project.text(IN_RELEASE);
    for (text, reason) in [
        (
            signed.replace("Example", "Another"),
            "changed since it was signed",
        ),
        (format!("Origin: Another\n\n{signed}"), "nothing around it"),
        (format!("{signed}\nOrigin: Another\n"), "nothing around it"),
        (suite().write_unsigned(&project), "clear-signed"),
    ] {
        assert_refused(project.write(IN_RELEASE, text), &[reason, "InRelease"]);
        assert!(!project.path("demo.lock").exists());
    }
}

#[test]
fn a_signed_release_must_be_current_strong_and_of_the_suite() {
    let key = Key::new();
    for (from, to, reason) in [
        ("Suite: one", "Suite: two", "for the suite `two`"),
        (
            "Origin: Example",
            "Valid-Until: Wed, 01 Jan 2020 00:00:00 UTC",
            "has expired",
        ),
        ("Origin: Example", "Valid-Until: soon", "not a date"),
        (
            "Origin: Example",
            "Date: Fri, 01 Jan 2100 00:00:00 UTC",
            "not valid yet",
        ),
        ("SHA256:", "SHA1:", "no SHA-256"),
        ("binary-amd64", "binary-i386", "no index for amd64"),
    ] {
        let (project, _) = project_with(&suite(), &key);
        let release = suite().write_unsigned(&project).replace(from, to);
        assert_refused(
            project.write(IN_RELEASE, Key::clear_sign(&[&key], &release)),
            &[reason],
        );
    }
}

#[test]
fn a_changed_index_or_package_is_refused_with_both_digests() {
    for name in [
        "dists/one/main/binary-amd64/Packages.xz",
        "pool/lib_1.5+b1_all.deb",
    ] {
        let (project, _) = project_with(&suite(), &Key::new());
        let path = format!("repo/{name}");
        let sound = project.bytes(&path);
        let mut changed = sound.clone();
        changed[70] ^= 1;
        let digests = [testkit::sha256(&sound), testkit::sha256(&changed)];
        assert_refused(
            project.write(&path, changed),
            &[name, &digests[0], &digests[1]],
        );
        assert_builds(project.write(&path, sound));
    }
}

#[test]
fn a_version_can_be_named_and_a_missing_package_is_explained() {
    let (project, server) = project_with(
        &suite().with(&["top 1; Depends: mid", "mid 1; Depends: gone"]),
        &Key::new(),
    );
    for (packages, words) in [
        ("tooll", ["did you mean `tool`", "demo.yaml:6"]),
        ("tool=3", ["tool 1.0, tool 2.0", "demo.yaml:6"]),
        ("top", ["top 1 -> mid 1 needs gone", "demo.yaml:6"]),
    ] {
        write_recipe(&project, &server.url, "one", packages);
        assert_refused(&project, &words);
    }
    write_recipe(&project, &server.url, "one", "tool=1.0, libc6");
    project.build(&[]).succeeds();
    assert_eq!(project.image().text("/usr/share/tool/version"), "1.0");
    assert_eq!(project.image().text("/usr/share/libc6/version"), "2.40");
}

#[test]
fn a_package_may_be_named_with_a_pattern_or_an_architecture() {
    let suite = suite().with(&["tool 1.2-1", "tool 1.2-10", "tool 1.20-1"]);
    let (project, server) = project_with(&suite, &Key::new());
    for (written, version) in [
        ("'tool=1.2-*'", "1.2-10"),
        ("'tool:amd64'", "2.0"),
        ("'tool:amd64=1.0'", "1.0"),
    ] {
        write_recipe(&project, &server.url, "one", written);
        project.build(&[]).succeeds();
        assert_eq!(project.image().text("/usr/share/tool/version"), version);
    }
    write_recipe(&project, &server.url, "one", "'tool:arm64'");
    project.build(&[]).fails(&["is for arm64", "write `tool`"]);
}

#[test]
fn a_filename_may_lead_out_of_the_repository_on_the_same_server() {
    let (project, key) = (Project::new(), Key::new());
    let mut suite = suite();
    suite.extension = "";
    let release = suite.write_unsigned(&project);
    let index = suite.path("main/binary-amd64/Packages");
    let before = project.text(&index);
    let after = before.replace("Filename: pool", "Filename: ../outside");
    let listed = |text: &str| format!("{} {}", testkit::sha256(text), text.len());
    let release = release.replace(&listed(&before), &listed(&after));
    fs::rename(project.path("repo/pool"), project.path("outside")).unwrap();
    project
        .write(&index, after)
        .write(IN_RELEASE, Key::clear_sign(&[&key], &release))
        .write("key", key.armoured());
    let server = Server::directory(project.root().to_owned());
    write_recipe(&project, &format!("{}/repo", server.url), "one", "tool");
    assert_builds(&project);
    assert!(
        server
            .take_paths()
            .contains(&"/outside/tool_2.0_all.deb".into())
    );
}

#[test]
fn an_index_that_is_forbidden_in_one_form_is_taken_in_the_next() {
    let (project, key) = (Project::new(), Key::new());
    let mut gzip = suite();
    gzip.extension = ".gz";
    let listing = gzip.write_unsigned(&project);
    let (_, gzip_lines) = listing.split_once("SHA256:\n").unwrap();
    let release = suite().write_unsigned(&project) + gzip_lines;
    project
        .write(IN_RELEASE, Key::clear_sign(&[&key], &release))
        .write("key", key.armoured());
    let root = project.path("repo");
    let server = Server::new(move |request| {
        if request.path.ends_with(".xz") {
            return Reply::status(403);
        }
        Reply::ok(fs::read(root.join(&request.path[1..])).unwrap())
    });
    write_recipe(&project, &server.url, "one", "tool");
    assert_builds(&project);
    let paths = server.take_paths();
    assert!(paths.iter().any(|path| path.ends_with("Packages.xz")));
}

#[test]
fn the_lock_knows_no_mirror_and_a_locked_build_reads_no_index() {
    let (project, _) = project_with(&suite(), &Key::new());
    assert_builds(&project);
    let lock = project.text("demo.lock");
    assert_contains(&lock, &["pool/tool_2.0_all.deb", "Example"]);

    let mirror = Server::directory(project.path("repo"));
    let url = mirror.url.replace("://", "://me:secret@");
    write_recipe(&project, &url, "one", "tool");
    project
        .build(&["--locked", "--cache-dir", "other"])
        .succeeds();
    let mut paths = mirror.take_paths();
    paths.sort();
    assert_eq!(
        paths,
        ["/pool/lib_1.5+b1_all.deb", "/pool/tool_2.0_all.deb"]
    );

    fs::remove_file(project.path("demo.lock")).unwrap();
    project.run(&["lock", "demo.yaml"]).succeeds();
    assert_eq!(project.text("demo.lock"), lock);
    assert_eq!(mirror.take_paths(), ["/dists/one/InRelease"]);
}

#[test]
fn two_sources_fetch_their_index_once() {
    let (project, server) = project_with(&suite(), &Key::new());
    let recipe = project.text("demo.yaml");
    let second = recipe.lines().last().unwrap().replace("tools", "more");
    project.write("demo.yaml", recipe + &second);
    project.run(&["lock", "demo.yaml"]).succeeds();
    let paths = server.take_paths();
    assert_eq!(
        paths
            .iter()
            .filter(|path| path.contains("Packages"))
            .count(),
        1
    );
}

#[test]
fn each_architecture_gets_its_own_packages() {
    let suite = Suite::new("repo", "one").with(&["tool 1 amd64", "tool 2 arm64"]);
    let (project, _) = project_with(&suite, &Key::new());
    project.write(
        "demo.yaml",
        project.text("demo.yaml").replace("amd64", "[amd64, arm64]"),
    );
    project.build(&[]).succeeds();
    let arm64 = testkit::Image::read(&project.path("output/demo/arm64/demo.raw"));
    assert_eq!(arm64.text("/usr/share/tool/version"), "2");
    assert_eq!(project.image().text("/usr/share/tool/version"), "1");
}

#[test]
fn latest_is_the_package_that_gvisors_index_signs() {
    let (project, key) = (Project::new(), Key::new());
    let program =
        |name: &str| Item::executable(&format!("./usr/bin/{name}"), static_elf("amd64", name));
    let programs = [
        "runsc",
        "containerd-shim-runsc-v1",
        "gvisor-bin/gvisor_sentry",
    ]
    .map(program);
    Suite::new("bucket", "release")
        .with_files("runsc 20260817.0 amd64; Depends: unlisted", &programs)
        .publish(&project, &key);
    project.write("site/archive.key", key.armoured());
    let bucket = format!("{GVISOR_BUCKET}=bucket");
    let mirrors = ["--mirror", &bucket, "--mirror", "https://gvisor.dev=site"];

    project.recipe("sources: {runsc: {gvisor: latest}}");
    project
        .build(&mirrors)
        .fails(&["6F1DF85E3A71C24918E727D56FC6D554E32BD943"]);

    project.recipe("sources: {runsc: {gvisor: latest, keyring: site/archive.key}}");
    project.build(&mirrors).succeeds();
    assert_eq!(
        project.image().bytes("/usr/bin/runsc"),
        static_elf("amd64", "runsc")
    );
    let address = format!("{GVISOR_BUCKET}/pool/runsc_20260817.0_amd64.deb");
    assert_contains(&project.text("demo.lock"), &[&address]);
}

#[test]
fn another_path_of_a_flat_repository_makes_the_lock_stale() {
    let mut flat = suite();
    flat.name = "./".into();
    let (project, server) = project_with(&flat, &Key::new());
    assert_builds(&project);
    write_recipe(&project, &format!("{}/v2", server.url), "./", "tool");
    project.build(&["--locked"]).fails(&["stale"]);
}
