//! The lock and the cache: what is pinned, what makes it stale, and what works offline.

use testkit::*;

/// A server whose `NAME-ARCH` files can change, each with a checksum file.
struct Upstream {
    project: Project,
    server: Server,
    mirror: String,
}

impl Upstream {
    fn new() -> Self {
        let project = Project::new();
        let server = Server::directory(project.path("upstream"));
        let mirror = format!("https://example.org={}", server.url);
        let upstream = Self {
            project,
            server,
            mirror,
        };
        upstream.publish("one");
        upstream.write("demo", "amd64", &["a", "b"]);
        upstream
    }

    fn publish(&self, text: &str) {
        for name in ["a-amd64", "a-arm64", "b-amd64", "b-arm64"] {
            let bytes = format!("{name} {text}");
            self.project
                .write(&format!("upstream/{name}.sha256"), sha256(&bytes))
                .write(&format!("upstream/{name}"), bytes);
        }
    }

    fn write(&self, name: &str, arch: &str, sources: &[&str]) {
        let source = |source: &&str| {
            let url = format!("https://example.org/{source}-{{arch}}");
            format!(
                "  {source}: {{url: '{url}', checksums: '{url}.sha256', files: [{{to: /usr/share/{source}}}]}}\n"
            )
        };
        let sources: String = sources.iter().map(source).collect();
        let recipe = format!(
            "schema: 1\nname: {name}\narch: {arch}\nbase: {{distro: any}}\nsources:\n{sources}"
        );
        self.project.write(&format!("{name}.yaml"), recipe);
    }

    fn run(&self, line: &str) -> Run {
        self.server.take_paths();
        self.project.run(
            &line
                .split(' ')
                .chain(["--mirror", &self.mirror])
                .collect::<Vec<_>>(),
        )
    }

    fn fetched(&self) -> Vec<String> {
        let mut paths = self.server.take_paths();
        paths.sort();
        paths
    }

    fn edit(&self, from: &str, to: &str) {
        self.project.replace("demo.yaml", from, to);
    }
}

#[test]
fn the_lock_has_upstreams_address_size_and_digest_for_every_architecture() {
    let upstream = Upstream::new();
    upstream.write("demo", "[amd64, arm64]", &["a"]);
    upstream.run("build demo.yaml --arch amd64").succeeds();
    assert!(!upstream.project.path("output/demo/arm64").exists());
    let lock = upstream.project.json("demo.lock");
    for (index, arch) in ["amd64", "arm64"].into_iter().enumerate() {
        let digest = sha256(format!("a-{arch} one"));
        let file = serde_json::json!([{"address": format!("https://example.org/a-{arch}"), "size": 11, "sha256": digest}]);
        assert_eq!(lock["sources"][index]["files"], file);
    }
}

#[test]
fn an_architecture_that_is_not_built_cannot_fail_the_build() {
    let upstream = Upstream::new();
    upstream.write("demo", "[amd64, arm64]", &["a"]);
    std::fs::remove_file(upstream.project.path("upstream/a-arm64")).unwrap();
    upstream
        .run("build demo.yaml --arch amd64")
        .succeeds()
        .says(&["arm64 is not being built"]);
    upstream
        .run("build demo.yaml --arch amd64 --locked")
        .succeeds();
    upstream
        .run("build demo.yaml --locked")
        .fails(&["lacks source `a` for arm64"]);
}

#[test]
fn a_locked_build_asks_only_for_the_files() {
    let upstream = Upstream::new();
    upstream
        .run("build demo.yaml --locked")
        .fails(&["demo.lock", "missing", "nodegraft lock"]);
    upstream
        .run("lock demo.yaml")
        .succeeds()
        .prints(&["Wrote demo.lock"]);
    upstream
        .run("build demo.yaml --locked --cache-dir empty")
        .succeeds();
    assert_eq!(upstream.fetched(), ["/a-amd64", "/b-amd64"]);
}

#[test]
fn only_a_changed_definition_makes_it_stale() {
    let upstream = Upstream::new();
    upstream.run("build demo.yaml").succeeds();
    let lock = upstream.project.text("demo.lock");
    upstream.edit(
        "sources:",
        "# a comment\nversion: '2'\nnodes: {labels: {a: b}}\nsources:",
    );
    upstream.edit("/usr/share/b", "/usr/share/moved");
    upstream.run("build demo.yaml --locked").succeeds();

    upstream.edit("b-{arch}", "b-arm64");
    upstream
        .run("build demo.yaml --locked")
        .fails(&["stale", "source `b`", "has changed"]);
    assert_eq!(upstream.project.text("demo.lock"), lock);
    upstream.run("build demo.yaml").succeeds();
    assert_eq!(upstream.fetched(), ["/b-arm64", "/b-arm64.sha256"]);

    upstream.write("demo", "amd64", &["a"]);
    upstream
        .run("build demo.yaml --locked")
        .fails(&["stale", "source `b`"]);
    upstream.run("lock demo.yaml").succeeds();
    assert!(!upstream.project.text("demo.lock").contains("b-a"));
}

#[test]
fn update_moves_only_the_named_sources() {
    let upstream = Upstream::new();
    let built = || {
        upstream.run("build demo.yaml").succeeds();
        ["/usr/share/a", "/usr/share/b"].map(|path| upstream.project.image().text(path).to_owned())
    };
    built();
    upstream.publish("two");
    upstream
        .run("lock demo.yaml")
        .succeeds()
        .prints(&["up to date"]);
    assert_eq!(built(), ["a-amd64 one", "b-amd64 one"]);
    upstream.run("lock demo.yaml --update b").succeeds();
    assert_eq!(built(), ["a-amd64 one", "b-amd64 two"]);
    upstream.run("lock demo.yaml --update").succeeds();
    assert_eq!(built(), ["a-amd64 two", "b-amd64 two"]);
    upstream
        .run("lock demo.yaml --update c")
        .fails(&["no source `c`", "a, b"]);
}

#[test]
fn recipes_that_share_a_lock_share_its_pins() {
    let upstream = Upstream::new();
    upstream.write("other", "amd64", &["a"]);
    upstream.run("lock demo.yaml --lock all.lock").succeeds();
    upstream.publish("two");
    upstream.run("build other.yaml --lock all.lock").succeeds();
    assert_eq!(upstream.fetched(), [""; 0]);
    upstream
        .run("build demo.yaml other.yaml --lock all.lock --locked")
        .succeeds();
    assert!(!upstream.project.path("demo.lock").exists());
}

#[test]
fn a_damaged_or_newer_lock_is_left_as_it_is() {
    let upstream = Upstream::new();
    for (lock, words) in [
        ("<<<<<<< ours\n", "merge conflict"),
        ("{\"schema\": 3}", "newer nodegraft"),
        ("{", "line 1"),
    ] {
        upstream.project.write("demo.lock", lock);
        upstream.run("build demo.yaml").fails(&["demo.lock", words]);
        assert_eq!(upstream.project.text("demo.lock"), lock);
    }
}

#[test]
fn a_lock_saved_by_windows_still_holds() {
    let upstream = Upstream::new();
    upstream.run("lock demo.yaml").succeeds();
    let text = format!(
        "\u{feff}{}",
        upstream.project.text("demo.lock").replace('\n', " \r\n")
    );
    upstream.project.write(
        "demo.lock",
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    upstream.run("build demo.yaml --locked").succeeds();
}

#[test]
fn offline_uses_the_cache_and_directories_and_no_server() {
    let upstream = Upstream::new();
    upstream
        .run("build demo.yaml --offline")
        .fails(&["--offline", "a-amd64"]);
    upstream.run("lock demo.yaml").succeeds();
    upstream
        .run("build demo.yaml --offline --cache-dir empty")
        .fails(&["not in the cache", "-amd64"]);
    upstream.run("build demo.yaml --offline").succeeds();
    assert_eq!(upstream.fetched(), [""; 0]);
    upstream
        .project
        .build(&[
            "--offline",
            "--cache-dir",
            "empty",
            "--mirror",
            "https://example.org=upstream",
        ])
        .succeeds();
}

#[test]
fn a_damaged_cache_entry_is_fetched_again_or_named() {
    let upstream = Upstream::new();
    let project = &upstream.project;
    upstream.run("build demo.yaml").succeeds();
    let good = project.digests("output");
    let damage = |name: &String| {
        let mut bytes = project.bytes(&format!("cache/{name}"));
        bytes[3] ^= 1;
        project.write(&format!("cache/{name}"), bytes);
    };
    for name in project.digests("cache").keys() {
        damage(name);
        // A build would reuse the images of the last output, and never read the damaged bytes.
        std::fs::remove_dir_all(project.path("output")).unwrap();
        upstream.run("build demo.yaml").succeeds();
        assert_eq!(project.digests("output"), good, "{name}");
    }
    for name in project.digests("cache").keys() {
        project.write(&format!("cache/{name}"), "damaged");
    }
    upstream
        .run("build demo.yaml --offline")
        .fails(&["cache/v1/blobs/", "is damaged"]);
    upstream.run("build demo.yaml").succeeds();
    assert_eq!(upstream.fetched(), ["/a-amd64", "/b-amd64"]);
    assert_eq!(project.digests("output"), good);
}

#[test]
fn a_failed_build_leaves_the_last_good_lock_and_output() {
    let upstream = Upstream::new();
    upstream.run("build demo.yaml").succeeds();
    let state = || {
        (
            upstream.project.digests("output"),
            upstream.project.text("demo.lock"),
        )
    };
    let good = state();
    upstream.edit("b-{arch}", "b-arm64");
    upstream.edit("/usr/share/b", "/etc/b");
    upstream.run("build demo.yaml").fails(&["/etc/b"]);
    assert_eq!(state(), good);
}
