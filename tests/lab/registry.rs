//! Debian's docker-registry takes a push, and skopeo, crane and oras read it.

use std::fs::File;
use std::process::Child;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{repository, shell, tool};
use testkit::{Project, Reply, Run, Server, noise, sha256};

const LOGIN: &str = "builder:lab-password";
/// The same, hashed with bcrypt.
const HTPASSWD: &str = "builder:$2y$04$nodegraftlabregistry0u.pR5wwgIq02..nxadRZzo/tdv4NQJiK";

/// A registry on loopback, which stops on drop. Its files are in the project's `registry/`.
pub struct Registry {
    /// `127.0.0.1:PORT`
    pub host: String,
    process: Child,
}

impl Registry {
    pub fn plain(project: &Project) -> Self {
        Self::start(project, json!({}))
    }

    /// With TLS and a password. Its CA is `certs/ca.crt`, and its login is in `login/config.json`.
    pub fn guarded(project: &Project) -> Self {
        project.write("registry/htpasswd", HTPASSWD);
        let script = "mkdir certs
            new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 \"$@\"; }
            new -subj /CN=lab-ca -keyout registry/ca.key -out certs/ca.crt
            new -subj /CN=registry -keyout registry/tls.key -out registry/tls.crt \
              -CA certs/ca.crt -CAkey registry/ca.key \
              -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        shell(project.root(), script).succeeds();
        let registry = Self::start(
            project,
            json!({
                "http": {"tls": {"certificate": "tls.crt", "key": "tls.key"}},
                "auth": {"htpasswd": {"realm": "lab", "path": "htpasswd"}},
            }),
        );
        let login = json!({"auths": {&registry.host: {"auth": BASE64_STANDARD.encode(LOGIN)}}});
        project.write("login/config.json", login.to_string());
        registry
    }

    fn start(project: &Project, mut config: Value) -> Self {
        config["version"] = "0.1".into();
        config["http"]["addr"] = "127.0.0.1:0".into();
        config["storage"]["filesystem"]["rootdirectory"] = json!(project.path("registry/data"));
        project.write("registry/config.yml", config.to_string());
        let log = File::create(project.path("registry/log")).unwrap();
        let mut command = tool("docker-registry");
        command
            .args(["serve", "config.yml"])
            .current_dir(project.path("registry"));
        let process = command
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut registry = Self {
            host: String::new(),
            process,
        };
        for _ in 0..600 {
            if let Some((_, rest)) = project.text("registry/log").split_once("listening on ") {
                registry.host = rest.split(['"', ',']).next().unwrap().to_owned();
                return registry;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!(
            "the registry did not start:\n{}",
            project.text("registry/log")
        );
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // A panic here would hide the test's own.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn built() -> Project {
    let project = Project::new();
    project.write("data/usr/share/demo/noise", noise(1, 6 << 20));
    let recipe = "schema: 1\nname: demo\nversion: 1\narch: [amd64, arm64]\nbase: {distro: any}\n\
        sources: {data: {path: data}}\n";
    project.write("demo.yaml", recipe).build(&[]).succeeds();
    project
}

#[track_caller]
fn assert_pulled(project: &Project) {
    assert_eq!(
        project.digests("pulled/demo"),
        project.digests("output/demo")
    );
    std::fs::remove_dir_all(project.path("pulled")).unwrap();
}

/// `flags` sets `skopeo`, `crane` and `oras` to what each needs to reach the registry.
fn others_read(project: &Project, pushed: &Value, flags: &str) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (reference, digest) = (text(&pushed["reference"]), text(&pushed["digest"]));
    let (directory, sysext) = (text(&pushed["folder"]), text(&pushed["sysexts"]["arm64"]));
    let script = format!(
        r#"export HOME=$PWD; {flags}
        skopeo copy --quiet --all --preserve-digests $skopeo docker://{reference} oci:by-skopeo:1
        diff -r by-skopeo/blobs output/demo/oci/blobs
        [ "$(crane $crane digest {reference})" = {digest} ]
        crane $crane export --platform linux/arm64 {reference} - |
          tar -xO usr/share/demo/noise | cmp - data/usr/share/demo/noise
        oras pull $oras -o by-oras {directory}
        (cd output/demo && find . -type f -empty -exec install -D {{}} ../../by-oras/{{}} \;)
        diff -r -x blobs by-oras output/demo
        oras pull $oras -o alone {sysext}
        [ "$(ls alone)" = demo.raw ]
        cmp alone/demo.raw output/demo/arm64/demo.raw
        oras discover $oras --format json {reference}"#
    );
    let digest_of = |reference: &str| reference.split_once('@').unwrap().1.to_owned();
    let listed = shell(
        project.root(),
        &format!("{{ {script} >listed; }} >&2; cat listed"),
    );
    listed
        .succeeds()
        .prints(&[&digest_of(&directory), &digest_of(&sysext)]);
}

#[test]
fn a_plain_registry_serves_a_push_to_every_client() {
    let project = built();
    let registry = Registry::plain(&project);
    let name = format!("{}/team/demo", registry.host);
    let push = |name: &str| {
        project
            .run(&["push", "output/demo", name, "--json"])
            .succeeds()
            .json()
    };
    let pull = |name: &str| {
        project
            .run(&["pull", &format!("{name}:1"), "-o", "pulled", "--plain-http"])
            .succeeds();
        assert_pulled(&project);
    };
    let pushed = push(&name);
    assert!(pushed["bytes_sent"].as_u64().unwrap() > 12 << 20);
    pull(&name);
    others_read(
        &project,
        &pushed,
        "skopeo=--src-tls-verify=false crane=--insecure oras=--plain-http",
    );

    let (mounted, copied) = (format!("{name}-mounted"), format!("{name}-copied"));
    assert_eq!(push(&name)["bytes_sent"], 0);
    assert_eq!(push(&mounted)["bytes_sent"], 0);
    pull(&mounted);
    let copy =
        format!("HOME=$PWD oras cp -r --from-plain-http --to-plain-http {name}:1 {copied}:1");
    shell(project.root(), &copy).succeeds();
    pull(&copied);

    shell(
        project.root(),
        "docker-registry garbage-collect registry/config.yml",
    )
    .succeeds();
    pull(&name);
}

#[test]
fn a_registry_with_tls_and_a_password_serves_a_push_to_every_client() {
    let project = built();
    let registry = Registry::guarded(&project);
    let reference = format!("{}/team/demo:1", registry.host);
    let push = [
        "push",
        "output/demo",
        &reference,
        "--json",
        "--ca-file",
        "certs/ca.crt",
    ];
    let logged_in =
        |arguments: &[&str]| Run::of(project.command(arguments).env("DOCKER_CONFIG", "login"));
    logged_in(&push[..3]).fails(&["certificate", "--ca-file"]);
    project.run(&push).fails(&["401", "docker login"]);
    let pushed = logged_in(&push).succeeds().json();
    logged_in(&[
        "pull",
        &reference,
        "-o",
        "pulled",
        "--ca-file",
        "certs/ca.crt",
    ])
    .succeeds();
    assert_pulled(&project);
    let flags =
        "export DOCKER_CONFIG=login REGISTRY_AUTH_FILE=login/config.json SSL_CERT_FILE=certs/ca.crt
        skopeo=--src-cert-dir=certs crane= oras=--ca-file=certs/ca.crt";
    others_read(&project, &pushed, flags);
}

#[test]
fn the_commands_of_the_manual_work() {
    let project = built();
    let registry = Registry::plain(&project);
    // Under this name oras needs no flag to go without TLS.
    let host = registry.host.replace("127.0.0.1", "localhost");
    let manual = std::fs::read_to_string(repository("docs/registries.md")).unwrap();
    let blocks = manual.split("```sh\n").skip(1);
    let script: String = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();
    let script = format!(
        "export HOME=$PWD XDG_CACHE_HOME=$PWD/user-cache; nodegraft() {{ '{}' \"$@\"; }}\n{}",
        testkit::nodegraft(),
        script.replace("registry.example.org", &host),
    );
    shell(project.root(), &script).succeeds();
    assert_pulled(&project);
}

#[test]
fn an_image_is_a_source_and_a_base_wherever_skopeo_puts_it() {
    let project = Project::new();
    let registry = Registry::plain(&project);
    let name = format!("{}/upstream/tool", registry.host);
    project.write("lower/usr/lib/os-release", "ID=debian\nVERSION_ID=13\n");
    project.write("lower/usr/share/tool/gone", "removed by the upper layer");
    project.write("upper/usr/share/tool/.wh.gone", "");
    project.write("upper/usr/share/tool/noise", noise(2, 1 << 20));
    let script = format!(
        "export HOME=$PWD; tar -C lower -cf lower.tar usr; tar -C upper -cf upper.tar usr
        crane append --insecure -f lower.tar -f upper.tar -t {name}:bare
        crane mutate --insecure --set-platform linux/amd64 -t {name}:made {name}:bare
        copy() {{ skopeo copy --quiet --src-tls-verify=false --dest-tls-verify=false docker://{name}:made \"$@\"; }}
        copy docker://{name}:docker --format v2s2
        copy docker://{name}-zstd:oci --format oci --dest-compress-format zstd
        crane index append --insecure --docker-empty-base -m {name}:docker -t {name}:list
        copy oci:layout:1
        copy oci-archive:oci.tar:1
        copy docker-archive:docker.tar:example.org/tool:1"
    );
    shell(project.root(), &script).succeeds();
    let remote = [":docker", ":list", "-zstd:oci"].map(|rest| format!("{name}{rest}"));
    let local = [
        "oci:layout:1",
        "oci-archive:oci.tar",
        "docker-archive:docker.tar",
    ];
    for image in remote.into_iter().chain(local.map(str::to_owned)) {
        let recipe = format!(
            "schema: 1\nname: demo\narch: amd64\nbase: {{image: '{image}'}}\n\
            sources: {{tool: {{image: '{image}', files: [{{from: 'usr/share/tool/*', to: /usr/share/demo/}}]}}}}\n"
        );
        project
            .write("demo.yaml", recipe)
            .build(&["--cache-dir", &format!("cache-{}", sha256(&image))])
            .succeeds();
        assert_eq!(
            project.json("output/demo/manifest.json")["base"]["distro"],
            "debian",
            "{image}"
        );
        let listed = shell(project.root(), "unsquashfs -lc output/demo/amd64/demo.raw").succeeds();
        assert!(!listed.stdout.contains("gone"), "{image}");
        assert!(
            project.image().bytes("/usr/share/demo/noise") == noise(2, 1 << 20),
            "{image}"
        );
    }
}

#[test]
fn a_site_with_only_a_registry_builds_from_the_shared_cache() {
    let (first, second) = (Project::new(), Project::new());
    let registry = Registry::plain(&first);
    let upstream = Server::new(|request| match request.repeat {
        0 => Reply::ok(noise(3, 1 << 20)),
        _ => Reply::status(404),
    });
    let (url, sha256) = (&upstream.url, sha256(noise(3, 1 << 20)));
    let recipe = format!(
        "sources: {{a: {{url: '{url}/a', sha256: '{sha256}', files: [{{to: /usr/share/a}}]}}}}"
    );
    let cache = ["--cache-registry", &format!("{}/cache", registry.host)];
    first.recipe(&recipe).build(&cache).succeeds();
    shell(
        first.root(),
        "docker-registry garbage-collect --delete-untagged registry/config.yml",
    )
    .succeeds();
    second
        .recipe(&recipe)
        .write("demo.lock", first.bytes("demo.lock"));
    second.build(&[]).fails(&["404", "--cache-registry"]);
    second.build(&cache).succeeds();
    assert_eq!(second.digests("output"), first.digests("output"));
}

#[test]
fn a_self_signed_registry_is_trusted_by_its_own_certificate_alone() {
    let project = built();
    let script = "mkdir registry
        for name in own other; do
          openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=registry -addext subjectAltName=IP:127.0.0.1 \\
            -keyout $name.key -out $name.crt
        done
        openssl x509 -in own.crt -key own.key -days -1 -out expired.crt";
    shell(project.root(), script).succeeds();
    for (shown, trusted, host, fault) in [
        ("own", "own", "127.0.0.1", None),
        ("own", "other", "127.0.0.1", Some("UnknownIssuer")),
        ("own", "own", "localhost", Some("not valid for name")),
        ("expired", "expired", "127.0.0.1", Some("xpired")),
    ] {
        let tls = json!({"certificate": format!("../{shown}.crt"), "key": "../own.key"});
        let registry = Registry::start(&project, json!({"http": {"tls": tls}}));
        let reference = format!("{}/demo", registry.host.replace("127.0.0.1", host));
        let run = project.run(&[
            "push",
            "output/demo",
            &reference,
            "--ca-file",
            &format!("{trusted}.crt"),
        ]);
        match fault {
            None => run.succeeds(),
            Some(word) => run.fails(&[word]),
        };
    }
}
