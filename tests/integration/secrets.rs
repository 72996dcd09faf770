//! No secret reaches an image, a lock or the terminal unasked, and what holds one is private.

use std::fs;
use std::process::Command;

use testkit::mock_registry::Registry;
use testkit::*;

const PASSWORD: &str = "hunter2";
const CRI: &str = "[plugins.'io.containerd.grpc.v1.cri']";
const WHOLE_DIRECTORY: &str = "sources: {all: {path: ., files: [{to: /usr/lib/demo/}]}}";

/// An empty project, and a private key for it.
fn with_key() -> (Project, String) {
    (Project::new(), audited::sample("").text("our.key"))
}

fn holds(project: &Project, name: &str, secret: &str) -> bool {
    String::from_utf8_lossy(&project.bytes(name)).contains(secret)
}

fn files_in(project: &Project, directory: &str) -> Vec<String> {
    let names = project.digests(directory).into_keys();
    names.map(|name| format!("{directory}/{name}")).collect()
}

#[track_caller]
fn assert_private(project: &Project, names: &[String]) {
    assert!(!names.is_empty());
    for name in names {
        assert_eq!(project.mode(name) & 0o077, 0, "{name}");
    }
}

#[test]
fn a_whole_directory_gives_no_history_output_cache_lock_bundle_or_key() {
    let (project, key) = with_key();
    project.write("tool", "tool").write("sign.key", &key);
    project
        .write(".git/config", PASSWORD)
        .write("vendor/.git", "gitdir: ..")
        .write("vendor/lib", "");
    project
        .recipe(WHOLE_DIRECTORY)
        .build(&["--key", "sign.key"])
        .fails(&["private-key", "/usr/lib/demo/sign.key"]);

    project.replace("demo.yaml", "path: .,", "path: ., exclude: [sign.key],");
    fs::create_dir(project.path("output")).unwrap();
    project.build(&["--key", "sign.key"]).succeeds();
    let expected = ["tool", "vendor/lib"].map(|name| format!("/usr/lib/demo/{name}"));
    assert_eq!(project.image().payload(), expected);

    // What these commands leave behind changes no byte of the next image.
    let first = project.bytes("output/demo/amd64/demo.raw");
    project
        .run(&["bundle", "demo.yaml", "-o", "all.bundle"])
        .succeeds();
    assert!(
        !holds(&project, "all.bundle", PASSWORD) && !holds(&project, "all.bundle", "PRIVATE KEY")
    );
    for command in [
        &["bundle", "demo.yaml", "-o", "air.gap"][..],
        &[
            "publish",
            "output/demo",
            "site",
            "--url",
            "https://example.org/site",
        ],
    ] {
        project.run(command).succeeds();
    }
    project
        .build(&["-o", "deep/er", "--cache-dir", ".cache/nodegraft"])
        .succeeds();
    for _ in 0..2 {
        project.build(&["--lock", "pins.json"]).succeeds();
        assert!(project.bytes("output/demo/amd64/demo.raw") == first);
    }
}

#[test]
fn history_is_taken_only_by_a_from_that_spells_it_out() {
    let project = Project::new();
    let names = [".git/HEAD", ".git/config", "config"];
    project.write("a.tar", tar(&names.map(|name| Item::file(name, ""))));
    for name in names {
        project.write(&format!("a/{name}"), "");
    }
    for path in ["a", "a.tar"] {
        for (rules, expected) in [
            ("{to: /usr/x/}", &["/usr/x/config"][..]),
            ("{from: '*', to: /usr/x/}", &["/usr/x/config"]),
            ("{from: .git/HEAD, to: /usr/x/}", &["/usr/x/HEAD"]),
            (
                "{from: .git/HEAD, to: /usr/y}, {from: '**/config', to: /usr/x/}",
                &["/usr/x/config", "/usr/y"],
            ),
            (
                "{from: .git/HEAD, to: /usr/y}, {to: /usr/x/}",
                &["/usr/x/.git/HEAD", "/usr/x/config", "/usr/y"],
            ),
        ] {
            project.recipe(&format!(
                "sources: {{a: {{path: {path}, files: [{rules}]}}}}"
            ));
            project.build(&[]).succeeds();
            assert_eq!(project.image().payload(), expected, "{path} {rules}");
        }
    }
}

#[test]
fn a_secret_file_that_is_asked_for_is_private_wherever_it_goes() {
    let (_, key) = with_key();
    let login = r#"{"auths": {"example.org": {"auth": "bWU6cHc="}}}"#.to_owned();
    let logins = [
        &login,
        "[host.'https://m'.header]\nAuthorization = 'Basic bWU6cHc='",
        "machine example.org\n  login me\n  password pw\n",
        "https://me:pw@example.org\n",
        "extends: demo.yaml\nsources: {a: {url: 'https://me:pw@example.org/a'}}\n",
    ];
    let logins = logins.map(|login| (login.to_owned(), "credentials-in-image"));
    for (secret, check) in logins.into_iter().chain([(key, "private-key")]) {
        let project = Project::new();
        project.write("a/secret", &secret);
        let source = |rule| format!("sources: {{a: {{path: a, files: [{{{rule}to: /usr/x/}}]}}}}");
        for rule in ["", "from: '*', "] {
            project
                .recipe(&source(rule))
                .build(&[])
                .fails(&[check, "/usr/x/secret"]);
        }
        for recipe in [
            source("from: secret, "),
            format!("{}\nallow: [{check}=/usr/x/secret]", source("")),
        ] {
            project.recipe(&recipe).build(&[]).succeeds();
            assert_eq!(project.image().mode("/usr/x/secret"), 0o600);
            assert_private(&project, &files_in(&project, "output"));
        }
    }
}

#[test]
fn a_bundle_does_not_carry_a_key_that_the_image_leaves_out() {
    let (project, key) = with_key();
    project.write("a/key", &key).write("a/tool", "");
    project.write(
        "a.tar",
        tar(&[Item::file("key", &key), Item::file("tool", "")]),
    );
    project.recipe("sources: {a: {path: a, exclude: [/usr/x/key], files: [{to: /usr/x/}]}}");
    let bundle = ["bundle", "demo.yaml", "-o", "all.bundle"];
    project
        .run(&bundle)
        .fails(&["a private key", "`exclude: [key]`"]);
    project.replace("demo.yaml", "path: a,", "path: a.tar,");
    project.run(&bundle).succeeds().says(&["a private key"]);
    assert_private(&project, &["all.bundle".into()]);
}

#[test]
fn what_was_private_is_refused_until_it_has_a_mode() {
    let project = Project::new();
    project.write("a/conf", "").chmod("a/conf", 0o600);
    project
        .write("conf.gz", gzip(b"conf"))
        .chmod("conf.gz", 0o640);
    project.write("b/in/conf", "").chmod("b/in", 0o700);
    let closed = [Item::directory("in").mode(0o700), Item::file("in/conf", "")];
    project
        .write("b.tar", tar(&closed))
        .write("b.zip", zip(&closed));
    for (source, path, mode) in [
        ("path: a, files: [{to: /usr/x/}]", "/usr/x/conf", "0600"),
        (
            "path: a/conf, files: [{to: /usr/x/}]",
            "/usr/x/conf",
            "0600",
        ),
        (
            "path: conf.gz, files: [{to: /usr/x/conf, unpack: true}]",
            "/usr/x/conf",
            "0600",
        ),
        ("path: b, files: [{to: /usr/x/}]", "/usr/x/in", "0700"),
        ("path: b.tar, files: [{to: /usr/x/}]", "/usr/x/in", "0700"),
        ("path: b.zip, files: [{to: /usr/x/}]", "/usr/x/in", "0700"),
    ] {
        let build = |source: &str| {
            project
                .recipe(&format!("sources: {{a: {{{source}}}}}"))
                .build(&[])
        };
        let modes = format!("modes: {{{path}: \"{mode}\"}}");
        build(source).fails(&["private-file", &modes]);
        build(&format!("{source}, modes: {{'/usr/x/**': '0644'}}")).succeeds();
        build(&source.replace("{to:", "{mode: '0644', to:")).succeeds();
        build(&format!("{source}, {modes}")).succeeds();
        assert_private(&project, &files_in(&project, "output"));
        let listing = project
            .run(&["inspect", "output/demo", "--files", "--json"])
            .succeeds()
            .json();
        let mut files = listing["files"].as_array().unwrap().iter();
        assert_eq!(
            files.find(|file| file["path"] == path).unwrap()["mode"],
            mode
        );
    }
}

fn with_dropin(text: &str, rest: &str) -> Project {
    let project = Project::new();
    project.write("site.toml", format!("version = 2\n{text}\n"));
    project.recipe(&format!("containerd: {{dropins: [site.toml]}}\n{rest}"));
    project
}

#[test]
fn a_registrys_password_is_refused_and_once_waived_every_copy_is_private() {
    let dropin = format!("{CRI}\nregistry.configs.a.auth.password = '{PASSWORD}'");
    let project = with_dropin(&dropin, "");
    let bundle = ["bundle", "demo.yaml", "-o", "all.bundle"];
    for command in [
        &["check", "demo.yaml"][..],
        &["build", "demo.yaml"],
        &bundle,
    ] {
        let ended = project
            .run(command)
            .fails(&["credentials-in-image", "site.toml:3"]);
        assert!(!ended.stderr.contains(PASSWORD));
    }

    let project = with_dropin(&dropin, "allow: [credentials-in-image]");
    let registry = Registry::start();
    let reference = registry.reference("demo:1");
    project.build(&[]).succeeds();
    project.run(&bundle).succeeds();
    project
        .run(&[
            "build",
            "--bundle",
            "all.bundle",
            "-o",
            "again",
            "--cache-dir",
            "cold",
        ])
        .succeeds();
    project.run(&["push", "output/demo", &reference]).succeeds();
    project
        .run(&["pull", &reference, "-o", "pulled"])
        .succeeds();
    assert_private(&project, &["all.bundle".into(), "output/demo".into()]);
    for directory in ["output", "again", "pulled"] {
        assert_private(&project, &files_in(&project, directory));
    }
    let publish = [
        "publish",
        "output/demo",
        "site",
        "--url",
        "https://example.org/site",
    ];
    project
        .run(&publish)
        .succeeds()
        .says(&["readable by you alone"]);
    let mut published = files_in(&project, "site");
    published.retain(|name| name != "site/SHA256SUMS");
    assert_private(&project, &published);
    for cache in ["cache", "cold"] {
        let mut entries = files_in(&project, cache);
        entries.retain(|name| holds(&project, name, PASSWORD));
        assert_private(&project, &entries);
    }
}

#[test]
fn a_whole_directory_gives_no_drop_in_that_has_a_password() {
    let dropin = format!("{CRI}\nregistry.configs.a.auth.password = '{PASSWORD}'");
    let project = with_dropin(
        &dropin,
        &format!("{WHOLE_DIRECTORY}\nallow: [credentials-in-image]"),
    );
    project.write("tool", "").build(&[]).succeeds();
    assert_eq!(project.image().payload(), ["/usr/lib/demo/tool"]);
}

/// The manifest and the file of gVisor's shim, which every user may read, repeat a handler's settings.
#[test]
fn a_password_in_a_handler_cannot_be_waived() {
    let address = format!("'https://u:{PASSWORD}@h'");
    for base in ["any", "talos", "any, runtime: cri-o"] {
        for keys in [
            format!("containerd: {{pod_annotations: [{address}]}}"),
            format!("options: {{log_path: {address}}}"),
            format!("flags: {{debug-log: {address}}}"),
        ] {
            let project = Project::new();
            let mirror = project.gvisor_mirror("20261116.0");
            project
                .recipe(&format!(
                    "sources: {{runsc: {{gvisor: 20261116.0}}}}
handlers: {{a: {{type: gvisor, {keys}}}}}
allow: [credentials-in-image]"
                ))
                .replace("demo.yaml", "distro: any", &format!("distro: {base}"));
            let ended = project
                .build(&["--json", "--mirror", &mirror])
                .fails(&["no waiver covers"]);
            assert!(!ended.stdout.contains(PASSWORD) && !ended.stderr.contains(PASSWORD));
        }
    }
}

#[test]
fn a_drop_ins_password_is_only_in_files_for_root_on_each_kind_of_host() {
    let dropin = format!("{CRI}\nregistry.configs.a.auth.password = '{PASSWORD}'");
    for base in ["any", "any, kubernetes: k0s", "talos"] {
        let project = with_dropin(&dropin, "allow: [credentials-in-image]");
        project.replace("demo.yaml", "distro: any", &format!("distro: {base}"));
        project.build(&[]).succeeds();
        let mut modes = Vec::new();
        for blob in files_in(&project, "output/demo/oci/blobs") {
            // The blobs that are not compressed are JSON documents.
            let Ok(layer) = ::zstd::decode_all(&*project.bytes(&blob)) else {
                continue;
            };
            for entry in ::tar::Archive::new(&*layer).entries().unwrap() {
                let entry = entry.unwrap();
                let mode = entry.header().mode().unwrap();
                if std::io::read_to_string(entry).unwrap().contains(PASSWORD) {
                    modes.push(mode);
                }
            }
        }
        modes.dedup();
        assert_eq!(modes, [0o600], "{base}");
    }
}

#[test]
fn drop_in_data_is_for_root_and_no_command_prints_a_password_in_it() {
    let plain = with_dropin("oom_score = -5", "");
    plain.build(&[]).succeeds();
    let image = plain.image();
    assert_eq!(image.mode("/usr/lib/nodegraft/v1/demo/containerd.2"), 0o600);
    let plain = plain.path("output/demo").display().to_string();
    for dropin in [
        format!("{CRI}\nregistry.mirrors.a.endpoint = ['https://u:{PASSWORD}@m']"),
        format!(
            "[stream_processors.a]\naccepts = ['a']\nreturns = 'b'\npath = 'c'\nenv = ['DB_PASS={PASSWORD}']"
        ),
    ] {
        let project = with_dropin(&dropin, "");
        let refused = project
            .build(&["--strict"])
            .fails(&["credentials-in-image"]);
        assert!(!refused.stderr.contains(PASSWORD), "{}", refused.stderr);
        let project = with_dropin(
            &dropin,
            "allow: [credentials-in-image, containerd-needs-more]",
        );
        for command in [
            &["check", "demo.yaml"][..],
            &["build", "demo.yaml"],
            &["inspect", "output/demo", "--files"],
            &["diff", &plain, "output/demo"],
        ] {
            for flag in ["-v", "--json"] {
                let Ended { stdout, stderr } = project.run(&[command, &[flag]].concat()).succeeds();
                assert!(
                    !stdout.contains(PASSWORD) && !stderr.contains(PASSWORD),
                    "{stdout}{stderr}"
                );
            }
        }
        assert_private(&project, &files_in(&project, "output"));
    }
}

#[test]
fn a_diff_names_a_changed_secret_without_its_digest() {
    let project = Project::new();
    project.recipe(
        "sources:
  token: {path: token, files: [{to: /usr/lib/demo/token, mode: '0600'}]}
host: {files: {/etc/token: {path: token, mode: '0640'}}}",
    );
    let secrets = ["hunter1", PASSWORD];
    for (output, secret) in ["old", "new"].into_iter().zip(secrets) {
        project.write("token", secret);
        project.build(&["-o", output]).succeeds();
    }
    let diff = |form| project.run(&["diff", "old", "new", form]).succeeds();
    for form in ["-v", "--markdown", "--json"] {
        let changed = ["token: input", "/usr/lib/demo/token", "/host/etc/token"];
        let shown = diff(form).prints(&changed).stdout;
        for secret in secrets {
            assert!(!shown.contains(&sha256(secret)[..12]), "{shown}");
        }
    }
    diff("--markdown").prints(&["| `0600 (hidden)` | `0600 (hidden)` |"]);
}

#[test]
fn a_message_does_not_quote_the_content_of_a_file() {
    let project = Project::new();
    for entry in [
        format!("owner: a b, content: {PASSWORD}"),
        format!("content: 'é {PASSWORD}', owner: a b"),
    ] {
        project.recipe(&format!("host: {{files: {{/etc/token: {{{entry}}}}}}}"));
        let refused = project.build(&[]).fails(&["/etc/token", "content: ***"]);
        assert!(!refused.stderr.contains(PASSWORD), "{}", refused.stderr);
    }
}

#[test]
fn no_value_of_a_query_is_recorded_anywhere() {
    let server = Server::new(|request| match request.path.split_once('?') {
        Some(("/tool", query)) if query.contains(PASSWORD) => Reply::ok("tool"),
        Some(("/sums", query)) if query.contains(PASSWORD) => Reply::ok(sha256("tool")),
        _ => Reply::status(403),
    });
    let address = |name| format!("'{}/{name}?md5={PASSWORD}&expires=4102444800'", server.url);
    let project = Project::new();
    project.recipe(&format!(
        "sources: {{a: {{url: {}, checksums: {}, files: [{{to: /usr/share/}}]}}}}
outputs: {{sysext: {{compression: none}}, oci: {{compression: none}}}}",
        address("tool"),
        address("sums")
    ));
    let built = project.build(&["-v", "--json"]).succeeds();
    project
        .run(&["bundle", "demo.yaml", "-o", "all.bundle"])
        .succeeds();
    project
        .run(&["verify", "output/demo", "--bundle", "all.bundle"])
        .succeeds();
    let mut written = files_in(&project, ".");
    written.retain(|name| name != "./demo.yaml");
    for value in [PASSWORD, "4102444800"] {
        assert!(!built.stdout.contains(value) && !built.stderr.contains(value));
        for name in &written {
            assert!(!holds(&project, name, value), "{name}");
        }
    }
}

#[test]
fn everything_that_is_written_honours_the_umask() {
    for (umask, bundle_mode) in [(0o077, 0o600), (0o002, 0o664)] {
        let project = Project::new();
        let script = format!(
            "set -e; umask {umask:o}; \"$0\" init new; \"$0\" bundle demo.yaml -o all.bundle
            \"$0\" build demo.yaml other.yaml
            \"$0\" publish output/demo site --url https://example.org/site"
        );
        project.recipe("handlers: {a: {type: runc}}");
        project.write(
            "other.yaml",
            project.text("demo.yaml").replace("demo", "other"),
        );
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", &script, nodegraft()])
            .current_dir(project.root());
        Run::of(shell.env_clear().env("NODEGRAFT_CACHE_DIR", "cache")).succeeds();
        assert_eq!(project.mode("all.bundle"), bundle_mode);
        assert_eq!(project.mode("output/demo"), 0o777 & !umask);
        let mut written = files_in(&project, ".");
        written.retain(|name| name != "./demo.yaml" && name != "./other.yaml");
        for name in written {
            assert_eq!(project.mode(&name) & umask, 0, "{name}");
        }
    }
}

#[test]
fn a_download_that_needed_a_login_is_private_in_the_cache() {
    let server = Server::new(|_| Reply::ok("tool"));
    let url = server.url.replace("://", &format!("://me:{PASSWORD}@"));
    let digest = sha256("tool");
    let project = Project::new();
    project.recipe(&format!(
        "sources: {{a: {{url: '{url}/tool', sha256: '{digest}', files: [{{to: /usr/share/}}]}}}}"
    ));
    project.build(&[]).succeeds();
    assert_private(&project, &[format!("cache/v1/blobs/{digest}")]);
}

#[test]
fn the_manuals_example_ships_its_key_and_its_login() {
    let (_, rest) = include_str!("../../docs/secrets.md")
        .split_once("```yaml\n")
        .unwrap();
    let (project, key) = with_key();
    project
        .write("agent/client.key", key)
        .chmod("agent/client.key", 0o600);
    project.write(
        "login.toml",
        format!("{CRI}\nregistry.configs.a.auth.password = '{PASSWORD}'"),
    );
    project
        .recipe(rest.split_once("```").unwrap().0)
        .build(&["--strict"])
        .succeeds();
    assert_eq!(project.image().mode("/usr/lib/agent/client.key"), 0o600);
    assert_eq!(
        project.json("output/demo/manifest.json")["holds_secrets"],
        true
    );
}
