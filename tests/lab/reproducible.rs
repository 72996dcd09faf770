//! Same inputs, same bytes, whoever builds and however.

use crate::harness::{
    GVISOR_RELEASE, Suite, build, cache, debian_repository, network_variables, shell, tool,
};
use testkit::{GVISOR_BUCKET, Item, Project, Run, Server, gzip, nodegraft, noise, sha256, tar};

const UPSTREAM: &str = "https://downloads.example.org";

/// A recipe with every kind of source, and its local files, in the order in which to write them.
fn inputs() -> Vec<(String, Vec<u8>)> {
    let archive = gzip(&tar(&[
        Item::file("usr/share/plugin/data", noise(1, 700_000)),
        Item::hard_link("usr/share/plugin/twin", "usr/share/plugin/data"),
    ]));
    let recipe = format!(
        "
schema: 1
name: demo
version: 1.10
arch: amd64
base: {{distro: debian, release: 13}}
sources:
  runsc: {{gvisor: {GVISOR_RELEASE}}}
  crun: {{apt: [crun], repository: {repository}}}
  plugin: {{url: '{UPSTREAM}/plugin.tgz', sha256: '{digest}'}}
  site: {{path: site}}
handlers:
  runsc: {{type: gvisor, flags: {{platform: systrap, network: sandbox}}}}
  crun: {{type: runc, binary: /usr/bin/crun}}
containerd: {{dropins: [dropin.toml]}}
nodes: {{labels: {{example.org/a: one, example.org/b: two}}}}
allow: [private-file]
",
        repository = debian_repository(Suite::Trixie),
        digest = sha256(&archive),
    );
    let dropin =
        "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nmax_concurrent_downloads = 7\n";
    let mut files = vec![
        ("demo.yaml".to_owned(), recipe.into_bytes()),
        ("dropin.toml".to_owned(), dropin.into()),
        ("mirror/plugin.tgz".to_owned(), archive),
        ("site/usr/bin/hello".to_owned(), "#!/bin/sh\n".into()),
    ];
    let page = |n: u64| {
        (
            format!("site/usr/share/site/{n}"),
            noise(n, 3000 * n as usize),
        )
    };
    files.extend((0..30).map(page));
    files
}

#[test]
fn two_builds_with_nothing_but_their_inputs_in_common_give_the_same_bytes() {
    let inputs = inputs();

    // As root, on one thread, from directories.
    let first = Project::new();
    for (name, bytes) in &inputs {
        first.write(name, bytes);
    }
    shell(first.root(), "chmod +x site/usr/bin/hello").succeeds();
    let mirror = format!("{UPSTREAM}={}", first.path("mirror").display());
    build(&first, &["demo.yaml", "--jobs", "1", "--mirror", &mirror]).succeeds();

    // As nobody, with private and older files, on five threads, from servers.
    let second = Project::new();
    for (name, bytes) in inputs.iter().rev() {
        second.write(&format!("some where/{name}"), bytes);
    }
    Run::of(tool("cp").arg(nodegraft()).arg(second.root())).succeeds();
    let disguise = "chmod +x */site/usr/bin/hello; chmod -R go= .; chown -R nobody:nogroup .
        find . -exec touch -d 2001-02-03 {} +";
    shell(second.root(), disguise).succeeds();
    let gvisor = Server::directory(cache("gvisor"));
    let plugin = Server::directory(second.path("some where/mirror"));
    let mut command = tool("setpriv");
    command
        .current_dir(second.root())
        .env_clear()
        .envs(network_variables())
        .envs([("TZ", "Pacific/Kiritimati"), ("LC_ALL", "tr_TR.UTF-8")])
        .args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"])
        .args(["/bin/sh", "-c", r#"umask 077; exec ./nodegraft "$@""#, "-"])
        .args(["build", "some where/demo.yaml", "-o", "elsewhere"])
        .args(["--jobs", "5", "--cache-dir", "another cache"])
        .args(["--mirror", &format!("{GVISOR_BUCKET}={}", gvisor.url)])
        .args(["--mirror", &format!("{UPSTREAM}={}", plugin.url)]);
    Run::of(&mut command).succeeds();
    assert!(!gvisor.requests().is_empty() && !plugin.requests().is_empty());

    let digests = first.digests("output/demo");
    assert!(digests.contains_key("amd64/demo.raw") && digests.contains_key("oci/index.json"));
    assert_eq!(first.text("demo.lock"), second.text("some where/demo.lock"));
    assert_eq!(
        first.text("output/demo/manifest.json"),
        second.text("elsewhere/demo/manifest.json")
    );
    assert_eq!(digests, second.digests("elsewhere/demo"));
}
