//! `containerd.registries` and images that bring containerd, at build time. The lab runs them.

use testkit::apt_repository::{Key, Suite};
use testkit::{HEAD, Item, Project, static_elf};

const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----
MIIBezCCASGgAwIBAgIURRLCYzxb0aqjuaeMQg07y1LQV8UwCgYIKoZIzj0EAwIw
EjEQMA4GA1UEAwwHZXhhbXBsZTAgFw0yNjEyMjkxNzIzMDRaGA8yMTI2MTIwNTE3
MjMwNFowEjEQMA4GA1UEAwwHZXhhbXBsZTBZMBMGByqGSM49AgEGCCqGSM49AwEH
A0IABArVCo+jw84F/+px+6WX3RlczLuD9ODzU8QAwybazVjDmMAWOx+oGAe0j/Lv
8pn9txpewlrpz0kZckiN6e94fwCjUzBRMB0GA1UdDgQWBBSJbxDjYMic0vcxJ08E
pAaFm8bgKTAfBgNVHSMEGDAWgBSJbxDjYMic0vcxJ08EpAaFm8bgKTAPBgNVHRMB
Af8EBTADAQH/MAoGCCqGSM49BAMCA0gAMEUCIQCjPgnzuImulUadYL2lYXUPnYmp
OW05dPthR/II1bfLMgIgHN4r5QHqShqH7H1ATrzGbrunc557GEagxJYhaEfROXE=
-----END CERTIFICATE-----
";
const DATA: &str = "/usr/lib/nodegraft/v1/demo";
const REGISTRIES: &str =
    "containerd: {registries: {docker.io: {mirrors: ['https://a.example.org'], ca: site.pem}}}";

fn with_registries() -> Project {
    let project = Project::new();
    project.write("site.pem", CERTIFICATE).recipe(REGISTRIES);
    project
}

#[test]
fn a_ca_gives_the_same_image_however_it_was_saved_and_from_a_bundle() {
    let project = with_registries();
    project.build(&[]).succeeds();
    assert_eq!(
        project.image().text(&format!("{DATA}/ca.docker.io.pem")),
        CERTIFICATE
    );
    let image = project.bytes("output/demo/amd64/demo.raw");

    let from_windows = format!("\u{feff}subject=CN = example\n{CERTIFICATE}").replace('\n', "\r\n");
    project
        .write("site.pem", from_windows)
        .build(&[])
        .succeeds();
    assert!(project.bytes("output/demo/amd64/demo.raw") == image);

    project
        .run(&["bundle", "demo.yaml", "-o", "all.tar"])
        .succeeds();
    let elsewhere = Project::new();
    elsewhere.write("all.tar", project.bytes("all.tar"));
    elsewhere.run(&["build", "--bundle", "all.tar"]).succeeds();
    assert!(elsewhere.bytes("output/demo/amd64/demo.raw") == image);
}

#[test]
fn a_ca_that_containerd_could_not_use_is_refused() {
    let project = with_registries();
    let block = |kind| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n");
    for (text, words) in [
        ("<html>".to_owned(), "not a PEM file"),
        (block("CERTIFICATE"), "not a PEM file"),
        (CERTIFICATE[..200].to_owned(), "not a PEM file"),
        (
            CERTIFICATE.to_owned() + &block("PRIVATE KEY"),
            "holds a private key",
        ),
    ] {
        project.write("site.pem", text);
        project
            .run(&["check", "demo.yaml"])
            .fails(&[words, "demo.yaml:5"]);
    }
    std::fs::remove_file(project.path("site.pem")).unwrap();
    project
        .run(&["check", "demo.yaml"])
        .fails(&["site.pem", "demo.yaml:5"]);
}

#[test]
fn what_containerd_would_pass_over_is_refused() {
    let project = with_registries();
    for (registry, words) in [
        (
            "'https://docker.io': {ca: site.pem}",
            "as an image's name has them",
        ),
        (
            "docker.io/library: {ca: site.pem}",
            "as an image's name has them",
        ),
        ("dockerhub: {ca: site.pem}", "as an image's name has them"),
        ("'..': {ca: site.pem}", "as an image's name has them"),
        (
            "'example.org:99999': {ca: site.pem}",
            "as an image's name has them",
        ),
        ("registry-1.docker.io: {ca: site.pem}", "write `docker.io`"),
        ("'*': {ca: site.pem}", "write `_default`"),
        ("docker.io: {mirrors: []}", "has no settings"),
        (
            "docker.io: {mirrors: ['example.org:5000']}",
            "with its scheme",
        ),
        (
            "docker.io: {mirrors: ['https://example.org/?a=b']}",
            "what follows `?`",
        ),
        (
            "docker.io: {mirrors: ['https://me:hunter2@example.org']}",
            "ignores a login",
        ),
    ] {
        project.recipe(&format!("containerd: {{registries: {{{registry}}}}}"));
        let ended = project.build(&[]).fails(&[words, "demo.yaml:5"]);
        assert!(!ended.stderr.contains("hunter2"), "{}", ended.stderr);
    }
}

#[test]
fn a_target_with_its_own_registry_settings_refuses_them() {
    let project = with_registries();
    for (base, place) in [
        ("any, kubernetes: k3s", "/etc/rancher/k3s/registries.yaml"),
        ("any, kubernetes: rke2", "/etc/rancher/rke2/registries.yaml"),
        ("any, kubernetes: k0s", "/etc/k0s/containerd.d"),
        ("any, runtime: cri-o", "registries.conf.d"),
        ("kairos", "remove `registries`"),
        ("talos", "machine config"),
    ] {
        project.write("demo.yaml", HEAD.replace("any", base) + REGISTRIES);
        project
            .run(&["check", "demo.yaml"])
            .fails(&["unsupported-setting", place]);
    }
}

#[test]
fn a_hosts_file_among_a_sources_files_points_to_the_key() {
    let project = Project::new();
    project.write(
        "files/etc/containerd/certs.d/docker.io/hosts.toml",
        "[host]",
    );
    project.recipe("sources: {files: {path: files}}");
    project
        .build(&[])
        .fails(&["stray-file", "`containerd.registries`"]);
}

#[test]
fn diff_shows_a_changed_mirror() {
    let project = with_registries();
    project.build(&["-o", "old"]).succeeds();
    project.replace("demo.yaml", "a.example", "b.example");
    project.build(&["-o", "new"]).succeeds();
    project
        .run(&["diff", "old/demo", "new/demo"])
        .succeeds()
        .prints(&[
            "registries.docker.io.mirrors",
            "https://a.example.org",
            "https://b.example.org",
        ]);
}

#[test]
fn containerd_may_replace_the_bases_but_nothing_beside_it_may() {
    let project = Project::new();
    project.write("root/usr/lib/os-release", "ID=debian\nVERSION_ID=13\n");
    for program in ["containerd", "ctr", "runc"] {
        for directory in ["root", "files"] {
            let path = format!("{directory}/usr/bin/{program}");
            project.write_executable(&path, static_elf("amd64", directory));
        }
    }
    let head = HEAD.replace("distro: any", "rootfs: root");
    project.write("demo.yaml", head + "sources: {files: {path: files}}");
    let ended = project.build(&[]).fails(&["/usr/bin/runc of"]);
    assert!(!ended.stderr.contains("/usr/bin/c"), "{}", ended.stderr);

    project.replace(
        "demo.yaml",
        "path: files",
        "path: files, exclude: usr/bin/runc",
    );
    project.build(&["--strict"]).succeeds();
    project.replace(
        "demo.yaml",
        "usr/bin/runc",
        "[usr/bin/runc, usr/bin/containerd]",
    );
    project.build(&[]).fails(&["/usr/bin/ctr of"]);
}

#[test]
fn a_containerd_that_is_only_a_dependency_may_not_hide_the_nodes() {
    let (project, key) = (Project::new(), Key::new());
    let program = Item::executable("usr/bin/containerd", static_elf("amd64", "new"));
    Suite::new("repo", "one")
        .with(&["tool 1; Depends: containerd"])
        .with_files("containerd 2", &[program])
        .publish(&project, &key);
    project.write("key", key.armoured());
    for (package, is_meant) in [("containerd", true), ("tool", false)] {
        project.recipe(&format!(
            "sources: {{a: {{apt: {package}, repository: {{url: 'https://example.org', suite: one, keyring: key}}}}}}"
        ));
        project
            .build(&["--mirror=https://example.org=repo"])
            .succeeds();
        project.write_executable("root/usr/bin/containerd", static_elf("amd64", "old"));
        project.write("root/usr/lib/os-release", "ID=debian\n");
        let install = project.run(&["node", "install", "output/demo", "--root", "root"]);
        if is_meant {
            install.succeeds();
        } else {
            install.fails(&["would hide the node's own file /usr/bin/containerd"]);
        }
        std::fs::remove_dir_all(project.path("root")).unwrap();
        std::fs::remove_file(project.path("demo.lock")).unwrap();
    }
}
