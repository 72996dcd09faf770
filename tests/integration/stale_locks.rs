//! A lock is stale whenever the recipe would fetch something else, and one of schema 1 keeps its pins.

use serde_json::{Value, json};
use testkit::apt_repository::{Key, Suite};
use testkit::*;

const LIST: &str = "root/etc/apt/sources.list.d/tool.list";

/// A recipe that takes `tool` from the repository `v1.33`, beside which the server has `v1.34`.
fn with_repositories() -> (Project, Server, Key) {
    let (project, key) = (Project::new(), Key::new());
    let server = Server::directory(project.root().to_owned());
    for version in ["1.33", "1.34"] {
        let suite = Suite::new(&format!("v{version}"), "one").with(&[&format!("tool {version}")]);
        suite.publish(&project, &key);
    }
    let repository = format!("{{url: '{}/v1.33', suite: one, keyring: key}}", server.url);
    project.write("key", key.armoured());
    project.recipe(&format!(
        "sources: {{a: {{apt: [tool], repository: {repository}}}}}"
    ));
    project.run(&["lock", "demo.yaml"]).succeeds();
    (project, server, key)
}

/// A recipe that takes `tool` from a base whose [`LIST`] names the repository `v1.33`.
fn with_a_base_that_lists_the_repository() -> Project {
    let (project, server, key) = with_repositories();
    let os_release = "ID=debian\nVERSION_ID=13\nVERSION_CODENAME=trixie\n";
    project
        .write("root/usr/lib/os-release", os_release)
        .write("root/etc/apt/trusted.gpg.d/tool.asc", key.armoured())
        .write(LIST, format!("deb {}/v1.33 one main\n", server.url))
        .recipe("sources: {a: {apt: [tool]}}")
        .replace("demo.yaml", "distro: any", "rootfs: root");
    project
}

/// A recipe of version 1 whose download and checksum are chosen by `query`.
fn with_query(query: &str) -> (Project, Server) {
    let server = Server::new(|request| {
        let (path, query) = request.path.split_once('?').unwrap();
        let file = query.split('&').next().unwrap();
        Reply::ok(if path == "/get" {
            file.to_owned()
        } else {
            sha256(file)
        })
    });
    let (project, url) = (Project::new(), &server.url);
    project.recipe(&format!(
        "version: 1\nsources: {{a: {{url: '{url}/get?{query}', checksums: '{url}/sum?{query}', files: [{{to: /usr/share/a}}]}}}}"
    ));
    project.build(&[]).succeeds();
    (project, server)
}

/// Rewrites the lock as the first release wrote it. That release hashed `definition` for the only source.
fn as_schema_1(project: &Project, definition: Value, change: impl FnOnce(&mut Value)) {
    let mut lock = project.json("demo.lock");
    lock["schema"] = 1.into();
    lock["sources"][0]["definition"] = sha256(definition.to_string()).into();
    change(&mut lock["sources"][0]);
    project.write("demo.lock", lock.to_string());
}

/// A lock of schema 1 that pins `tool` 1.33, while its repository has moved on to 1.33.1.
fn with_an_outdated_pin_of_schema_1() -> Project {
    let (project, _, key) = with_repositories();
    let definition =
        json!({"apt": ["tool"], "suites": ["one/main"], "profile": null, "installed": null});
    as_schema_1(&project, definition, |_| {});
    Suite::new("v1.33", "one")
        .with(&["tool 1.33.1"])
        .publish(&project, &key);
    project
}

#[test]
fn another_path_of_a_repository_is_stale_and_another_host_is_a_mirror() {
    let (project, server, _) = with_repositories();
    let mirror = Server::directory(project.root().to_owned());
    project
        .replace("demo.yaml", &server.url, &mirror.url)
        .replace("demo.yaml", "v1.33", "v1.33/");
    project.build(&["--locked"]).succeeds();
    project
        .replace("demo.yaml", "v1.33", "v1.34")
        .build(&["--locked"])
        .fails(&["stale"]);
    project.build(&[]).succeeds();
    assert_eq!(project.image().text("/usr/share/tool/version"), "1.34");
}

#[test]
fn another_path_of_a_bases_own_third_party_is_stale() {
    let project = with_a_base_that_lists_the_repository();
    project.build(&[]).succeeds();
    project
        .replace(LIST, "v1.33", "v1.34")
        .build(&["--locked"])
        .fails(&["stale"]);
}

#[test]
fn another_key_is_stale_and_another_form_of_the_same_key_is_not() {
    let (project, _server, key) = with_repositories();
    project
        .write("key", key.binary())
        .build(&["--locked"])
        .succeeds();
    project
        .write("key", Key::new().armoured())
        .build(&["--locked"])
        .fails(&["stale"]);
    project.build(&[]).fails(&["no trusted key"]);
}

#[test]
fn the_whole_query_counts_unless_the_recipe_has_the_digest() {
    let (project, server) = with_query("key=tool-{version}");
    project
        .replace("demo.yaml", "version: 1", "version: 2")
        .build(&["--locked"])
        .fails(&["stale"]);
    project.build(&[]).succeeds();
    assert_eq!(project.image().text("/usr/share/a"), "key=tool-2");

    let (url, digest) = (&server.url, sha256("v=1"));
    project.recipe(&format!("sources: {{a: {{url: '{url}/get?v=1&md5=old', sha256: '{digest}', files: [{{to: /usr/share/a}}]}}}}"));
    project.build(&[]).succeeds();
    project
        .replace("demo.yaml", "md5=old", "md5=new")
        .build(&["--locked"])
        .succeeds();
}

#[test]
fn an_apt_pin_of_schema_1_is_kept_and_from_then_on_tied_to_its_repository() {
    let project = with_an_outdated_pin_of_schema_1();
    for arguments in [&["--locked"][..], &[]] {
        project
            .build(arguments)
            .succeeds()
            .says(&["schema 1", "--update a"]);
        assert_eq!(project.image().text("/usr/share/tool/version"), "1.33");
    }
    assert_eq!(project.json("demo.lock")["schema"], 2);
    project.build(&["--locked", "--strict"]).succeeds();
    project
        .replace("demo.yaml", "v1.33", "v1.34")
        .build(&["--locked"])
        .fails(&["stale"]);
}

#[test]
fn a_url_pin_of_schema_1_loses_its_query_and_holds_only_for_its_version() {
    let (project, server) = with_query("key=tool-{version}&md5=secret");
    let [url, checksums] = ["get", "sum"].map(|path| format!("{}/{path}?md5=secret", server.url));
    let definition = json!({"url": url, "digest": null, "checksums": checksums});
    as_schema_1(&project, definition, |entry| {
        entry["files"][0]["address"] = url.into()
    });
    project
        .replace("demo.yaml", "version: 1", "version: 2")
        .build(&["--locked"])
        .fails(&["stale"]);
    project.replace("demo.yaml", "version: 2", "version: 1");
    for arguments in [&["--locked"][..], &["--locked", "--offline"], &[]] {
        project.build(arguments).succeeds();
        assert!(!project.text("output/demo/manifest.json").contains("md5"));
    }
    assert!(!project.text("demo.lock").contains("md5"));
}

#[test]
fn a_shared_lock_of_schema_1_keeps_the_pins_of_the_recipes_that_are_not_built() {
    let project = with_an_outdated_pin_of_schema_1();
    project.write(
        "other.yaml",
        project
            .text("demo.yaml")
            .replace("demo", "other")
            .replace("{a:", "{b:"),
    );
    project
        .run(&["lock", "other.yaml", "--lock", "demo.lock"])
        .succeeds();
    assert_eq!(project.json("demo.lock")["schema"], 2);
    project.build(&["--locked"]).succeeds();
    assert_eq!(project.image().text("/usr/share/tool/version"), "1.33");
}

#[test]
fn pools_of_one_command_resolve_a_shared_source_once() {
    let (project, server) = with_query("v=1");
    project.write(
        "other.yaml",
        project.text("demo.yaml").replace("demo", "other"),
    );
    for command in [
        &["build", "--lock", "a.lock"][..],
        &["bundle", "-o", "b", "--lock", "b.lock"],
    ] {
        server.take_paths();
        project
            .run(&[command, &["demo.yaml", "other.yaml"]].concat())
            .succeeds();
        assert_eq!(server.take_paths(), ["/sum?v=1"]);
    }
}

#[test]
fn a_bundle_and_its_lock_cannot_be_one_file() {
    let (project, _server) = with_query("v=1");
    project
        .run(&["bundle", "demo.yaml", "-o", "one", "--lock", "one"])
        .fails(&["two different files"]);
    assert!(!project.path("one").exists());
}

#[test]
fn a_rebuild_needs_the_lock() {
    let (project, _server) = with_query("v=1");
    std::fs::rename(project.path("demo.lock"), project.path("elsewhere.lock")).unwrap();
    let rebuild = ["verify", "output/demo", "--rebuild", "demo.yaml"];
    project
        .run(&rebuild)
        .fails(&["demo.lock is missing", "--lock FILE"]);
    assert!(!project.path("demo.lock").exists());
    let with_lock = [&rebuild[..], &["--lock", "elsewhere.lock"]].concat();
    project.run(&with_lock).succeeds();
    project
        .replace("demo.yaml", "v=1", "v=1&again")
        .run(&with_lock)
        .fails(&["stale"]);
}

#[test]
fn another_key_for_gvisors_latest_is_stale() {
    let (project, key) = (Project::new(), Key::new());
    let runsc = [Item::executable("./usr/bin/runsc", static_elf("amd64", ""))];
    Suite::new("bucket", "release")
        .with_files("runsc 20261116.0 amd64", &runsc)
        .publish(&project, &key);
    project
        .write("key", key.armoured())
        .recipe("sources: {a: {gvisor: latest, keyring: key}}");
    let mirror = format!("--mirror={GVISOR_BUCKET}=bucket");
    project.run(&["lock", "demo.yaml", &mirror]).succeeds();
    project.write("key", Key::new().armoured());
    project.build(&["--locked", &mirror]).fails(&["stale"]);
}

#[test]
fn a_pin_of_schema_1_for_a_base_with_packages_is_kept() {
    let project = with_a_base_that_lists_the_repository();
    let stanza = |name| {
        format!(
            "Package: {name}\nStatus: install ok installed\nVersion: 1\nArchitecture: amd64\n\n"
        )
    };
    project.write("root/var/lib/dpkg/status", stanza("z") + &stanza("b"));
    project.run(&["lock", "demo.yaml"]).succeeds();
    let definition = json!({"apt": ["tool"], "suites": ["one/main"], "profile": null, "installed": sha256("b 1, z 1")});
    as_schema_1(&project, definition, |_| {});
    project.build(&["--locked"]).succeeds().says(&["schema 1"]);
}
