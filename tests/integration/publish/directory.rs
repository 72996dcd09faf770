//! The flat directory, its sums and their signature.

use std::fs;

use super::{
    KEY, URL, assert_signed_by, assert_sums_cover_the_site, build, build_version, built, publish,
    publish_at, write_key, yaml,
};
use testkit::{Project, Run, assert_contains, sha256};

#[test]
fn versions_and_extensions_share_a_flat_directory() {
    let project = built();
    publish(&project, &["--unsigned-updates"]).succeeds();
    let first = project.digests("site");
    build_version(&project, "1.1");
    publish(&project, &["--unsigned-updates"]).succeeds();
    build(
        &project,
        "name: demo-kvm\nversion: 3\narch: amd64\nbase: {distro: any}",
    );
    project
        .run(&["publish", "output/demo-kvm", "site", "--url", URL])
        .succeeds();

    let all = project.digests("site");
    let changed = first.iter().filter(|(name, digest)| all[*name] != **digest);
    assert_eq!(
        Vec::from_iter(changed.map(|(name, _)| name)),
        ["SHA256SUMS"]
    );
    assert_eq!(
        Vec::from_iter(all.keys().filter(|name| name.ends_with(".raw"))),
        [
            "demo-kvm_3_x86-64.raw",
            "demo_1.0_arm64.raw",
            "demo_1.0_x86-64.raw",
            "demo_1.1_arm64.raw",
            "demo_1.1_x86-64.raw"
        ]
    );
    assert_eq!(
        all["demo_1.1_arm64.raw"],
        sha256(project.bytes("output/demo/arm64/demo.raw"))
    );
    assert_sums_cover_the_site(&project);
    let transfer = project.text("site/demo.transfer");
    assert_contains(&transfer, &["Verify=no\n", "MatchPattern=demo_@v_%a.raw\n"]);
}

#[test]
fn a_second_run_touches_nothing() {
    use std::os::unix::fs::MetadataExt;
    let project = built();
    write_key(&project, "key", None);
    let inodes = || {
        let names = project.digests("site").into_keys();
        Vec::from_iter(names.map(|name| project.path("site").join(name).metadata().unwrap().ino()))
    };
    let run = || {
        publish(&project, &["--gpg-key", "key", "--json"])
            .succeeds()
            .json()
    };
    let (mut first, before) = (run(), inodes());
    let mut second = run();
    assert_eq!(inodes(), before);
    assert_eq!(
        [first["changed"].take(), second["changed"].take()],
        [true, false]
    );
    assert_eq!(first, second);
}

#[test]
fn a_version_keeps_its_bytes() {
    let project = built();
    publish(&project, &[]).succeeds();
    let before = project.digests("site");
    build(
        &project,
        "name: demo\nversion: 1.0\narch: amd64\nbase: {distro: debian}",
    );
    publish(&project, &[]).fails(&[
        "demo 1.0 is already published with other bytes",
        "new `version`",
    ]);
    assert_eq!(project.digests("site"), before);
}

#[test]
fn architectures_may_come_from_separate_builds() {
    let project = built();
    for arch in ["amd64", "arm64"] {
        project.build(&["--arch", arch]).succeeds();
        publish(&project, &[]).succeeds();
    }
    let apart = project.digests("site");
    project.build(&[]).succeeds();
    publish(&project, &[]).succeeds();
    assert_eq!(project.digests("site"), apart);
}

#[test]
fn damage_is_mended_and_deleted_versions_are_unlisted() {
    let project = built();
    publish(&project, &[]).succeeds();
    build_version(&project, "2");
    publish(&project, &[]).succeeds();
    fs::remove_file(project.path("site/demo_1.0_arm64.raw")).unwrap();
    fs::remove_file(project.path("site/demo_2_arm64.raw")).unwrap();
    project.write("site/demo_2_x86-64.raw", "cut short");
    let installer = project.text("site/demo_2_x86-64.install.sh");
    project.write("site/demo_2_x86-64.install.sh", "exit 0");
    publish(&project, &[])
        .succeeds()
        .says(&["deleted: demo_1.0_arm64.raw\n"]);
    assert_sums_cover_the_site(&project);
    assert_eq!(
        project.bytes("site/demo_2_x86-64.raw"),
        project.bytes("output/demo/amd64/demo.raw")
    );
    assert!(project.text("site/demo_2_x86-64.install.sh") == installer);
}

#[test]
fn what_sysupdate_cannot_follow_is_published_without_it() {
    for (version, url, reason) in [
        ("", URL, "no `version`"),
        ("version: 1~rc1", URL, "`~`"),
        ("version: 1", "s3://bucket/nodes", "`s3://`"),
    ] {
        let project = Project::new();
        build(
            &project,
            &format!("name: demo\n{version}\narch: amd64\nbase: {{distro: any}}"),
        );
        let run = publish_at(&project, url, &["--json"]).succeeds();
        let report = run.says(&["no systemd-sysupdate file", reason]).json();
        let files = report["files"].as_array().unwrap();
        assert!(files.iter().all(|file| file["kind"] != "sysupdate"));
        let of_kind = |kind| files.iter().find(|file| file["kind"] == kind).unwrap();
        let ignition = yaml(&project, of_kind("ignition")["name"].as_str().unwrap());
        let address = &of_kind("sysext")["url"];
        assert_eq!(
            ignition["storage"]["files"][0]["contents"]["source"],
            *address
        );
        assert!(
            address
                .as_str()
                .unwrap()
                .starts_with(&format!("{url}/demo"))
        );
    }
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let project = built();
    project.write("text", "no key and no certificate");
    write_key(&project, "key", None);
    for (url, more, words) in [
        ("https://me:hunter2@example.org/", &[][..], "password"),
        ("https://hunter2@example.org/", &[], "user name"),
        ("https://example.org/a?token=hunter2", &[], "`?`"),
        ("me:hunter2@example.org/a", &[], "https://HOST/PATH"),
        ("example.org/a", &[], "https://HOST/PATH"),
        ("s3://bucket/a b", &[], "key prefix"),
        ("https://${BUCKET}.example/a", &[], "placeholder"),
        ("https://example.org/{{ prefix }}", &[], "placeholder"),
        ("s3://<bucket>/a", &[], "placeholder"),
        ("https://$BUCKET.example/a", &[], "not a valid name"),
        ("s3://$BUCKET/a", &[], "not a valid name"),
        ("https://.example/a", &[], "not a valid name"),
        ("https:///a", &[], "not a valid name"),
        (
            "http://example.org/a",
            &["--unsigned-updates"],
            "needs an `https://`",
        ),
        (
            "s3://bucket/a",
            &["--unsigned-updates"],
            "needs an `https://`",
        ),
        (URL, &["--ca", "text"], "no certificate"),
        (URL, &["--gpg-key", "text"], "no OpenPGP secret key"),
        (URL, &["--gpg-key", "key.pub"], "--export-secret-keys"),
        (URL, &["--image", "me:hunter2@example.org/a"], "--image"),
    ] {
        let run = publish_at(&project, url, more).fails(&[words]);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
    let inside = ["publish", "output/demo", "output/demo/site", "--url", URL];
    project.run(&inside).fails(&["within the output directory"]);
    project.write("output/demo/arm64/demo.raw", "changed");
    publish(&project, &[]).fails(&["arm64/demo.raw"]);
    assert!(!project.path("site").exists());

    project.build(&[]).succeeds();
    project.write("site/SHA256SUMS", format!("{}  ./a\n", sha256("")));
    publish(&project, &[]).fails(&["line 1", "bare file name"]);
    assert_eq!(project.digests("site").len(), 1);
}

#[test]
fn signed_sums_stay_signed_and_by_the_same_key() {
    let project = built();
    write_key(&project, "key", None);
    write_key(&project, "other", None);
    let run = publish(&project, &["--gpg-key", "key"]).succeeds();
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    assert_signed_by(&project, "key");
    assert_contains(&project.text("site/demo.transfer"), &["Verify=yes\n"]);
    assert_eq!(
        project.bytes("site/demo.pubring.gpg"),
        project.bytes("key.pub")
    );

    build_version(&project, "2");
    publish(&project, &[]).fails(&["would stop updating", "--gpg-key"]);
    publish(&project, &["--gpg-key", "other"]).fails(&["does not vouch"]);
    let sums = project.text("site/SHA256SUMS");
    project.write("site/demo_9_x86-64.raw", "foreign");
    project.write(
        "site/SHA256SUMS",
        format!("{sums}{}  demo_9_x86-64.raw\n", sha256("foreign")),
    );
    publish(&project, &["--gpg-key", "key"]).fails(&["does not vouch"]);
    assert!(!project.path("site/demo_2_x86-64.raw").exists());

    project.write("site/SHA256SUMS", &sums);
    publish(&project, &KEY).succeeds();
    assert_signed_by(&project, "key");
}

#[test]
fn a_locked_key_takes_its_passphrase_from_the_environment() {
    let project = built();
    write_key(&project, "key", Some("sesame"));
    publish(&project, &["--gpg-key", "key"]).fails(&["NODEGRAFT_GPG_PASSPHRASE"]);
    let arguments = [
        "publish",
        "output/demo",
        "site",
        "--url",
        URL,
        "--gpg-key",
        "key",
    ];
    Run::of(
        project
            .command(&arguments)
            .env("NODEGRAFT_GPG_PASSPHRASE", "sesame"),
    )
    .succeeds();
    assert_signed_by(&project, "key");
}

#[test]
fn a_file_that_publish_did_not_write_is_never_replaced() {
    const OWN: &str = "[Transfer]\n";
    for name in [
        "demo.conf",
        "demo.pubring.gpg",
        "demo_1.0_arm64.ign",
        "demo_1.0_x86-64.install.sh",
    ] {
        let project = built();
        write_key(&project, "key", None);
        project.write(&format!("site/{name}"), OWN);
        let before = project.digests("site");
        publish(&project, &KEY).fails(&[name, "did not write it"]);
        assert_eq!(project.digests("site"), before);
    }

    // Another builder's sums may list its own definition.
    let project = built();
    project.write("site/demo.conf", OWN);
    project.write("site/SHA256SUMS", format!("{}  demo.conf\n", sha256(OWN)));
    publish(&project, &["--unsigned-updates"]).fails(&["demo.conf", "did not write it"]);
    publish(&project, &[]).succeeds();
    assert_eq!(project.text("site/demo.conf"), OWN);

    project.symlink("site/demo_2_arm64.ign", "elsewhere");
    build_version(&project, "2");
    publish(&project, &[]).fails(&["demo_2_arm64.ign", "did not write it"]);
}

#[test]
fn a_published_file_that_was_edited_is_not_replaced() {
    let project = built();
    publish(&project, &["--unsigned-updates"]).succeeds();
    let edited = project
        .text("site/demo.conf")
        .replace("InstancesMax=3", "InstancesMax=9");
    project.write("site/demo.conf", &edited);
    build_version(&project, "2");
    publish(&project, &["--unsigned-updates"]).fails(&["demo.conf was changed"]);
    publish(&project, &[]).succeeds();
    assert_eq!(project.text("site/demo.conf"), edited);
}

#[test]
fn a_new_version_keeps_the_daemonsets_pool_and_architectures() {
    let flags = ["--image", "example.org/demo", "--pool", "a=b"];
    let project = built();
    publish(&project, &flags).succeeds();
    build_version(&project, "2");
    publish(&project, &flags[..2]).fails(&["demo_1.0.daemonset.yaml", "--instance"]);
    project.build(&["--arch", "amd64"]).succeeds();
    publish(&project, &flags).fails(&["would lose arm64", "--force"]);
    assert!(!project.path("site/demo_2_x86-64.raw").exists());
    publish(&project, &[&flags[..], &["--force"]].concat()).succeeds();
    assert!(!project.text("site/demo_2.daemonset.yaml").contains("arm64"));
}

#[test]
fn one_instance_does_not_take_the_image_of_another() {
    let project = built();
    let instance = |name| {
        publish(
            &project,
            &["--image", "example.org/demo", "--instance", name],
        )
    };
    instance("blue").succeeds();
    let before = project.digests("site");
    project.build(&["--arch", "amd64"]).succeeds();
    instance("green").fails(&["would no longer hold the image", "blue"]);
    assert_eq!(project.digests("site"), before);
}
