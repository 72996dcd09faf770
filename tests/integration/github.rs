//! `github` sources, against a GitHub on loopback.

use testkit::github::{GitHub, TOKEN};
use testkit::{Project, Reply, Run, Server, assert_contains, sha256, sha512};

const ASSET: &str = "tool-1.2-amd64";
const ADDRESS: &str = "https://github.com/acme/tool/releases/download/v1.2/tool-1.2-amd64";

struct Setup {
    project: Project,
    github: GitHub,
}

impl Setup {
    /// GitHub has the release `v1.2`, and the recipe takes its asset.
    fn new() -> Self {
        let (project, github) = (Project::new(), GitHub::start());
        github.upload("acme/tool", "v1.2", ASSET, "the tool");
        let setup = Self { project, github };
        setup.recipe("");
        setup
    }

    fn recipe(&self, keys: &str) -> &Self {
        self.project.recipe(&format!(
            "sources:
  tool:
    github: acme/tool
    version: 1.2
    asset: tool-{{version}}-{{arch}}
    files: [{{to: /usr/share/tool}}]
    {keys}"
        ));
        self
    }

    /// Builds with an empty cache.
    fn build(&self, token: &str, arguments: &[&str]) -> Run {
        drop(std::fs::remove_dir_all(self.project.path("cache")));
        let mut command = self.project.command(&["build", "demo.yaml", "-v"]);
        command.args(self.github.mirrors()).args(arguments);
        Run::of(command.env("GITHUB_TOKEN", token))
    }

    fn build_anew(&self, token: &str) -> Run {
        drop(std::fs::remove_file(self.project.path("demo.lock")));
        self.build(token, &[])
    }
}

#[track_caller]
fn assert_saw_no_credential(server: &Server) {
    let requests = server.requests();
    assert!(!requests.is_empty());
    for request in requests {
        assert_eq!(request.headers.get("authorization"), None, "{request:?}");
    }
}

#[test]
fn an_asset_is_pinned_and_a_locked_build_asks_no_api() {
    let setup = Setup::new();
    let Setup { project, github } = &setup;
    setup.build("", &[]).succeeds();
    assert_eq!(project.image().text("/usr/share/tool"), "the tool");
    let pinned = &project.json("demo.lock")["sources"][0];
    assert_eq!(pinned["version"], "1.2");
    assert_eq!(pinned["files"][0]["address"], ADDRESS);
    assert_eq!(pinned["files"][0]["sha256"], sha256("the tool"));
    assert_saw_no_credential(&github.api);
    let headers = &github.api.requests()[0].headers;
    assert_eq!(headers["accept"], "application/vnd.github+json");
    assert_eq!(headers["x-github-api-version"], "2022-11-28");

    github.api.take_paths();
    github.site.take_paths();
    setup.build(TOKEN, &["--locked"]).succeeds();
    assert_eq!(github.api.take_paths(), [""; 0]);
    assert_saw_no_credential(&github.site);

    setup.recipe("track: 1").build("", &["--locked"]).succeeds();
    project.replace("demo.yaml", "1.2", "1.3");
    setup.build("", &["--locked"]).fails(&["stale"]);
}

#[test]
fn the_api_is_asked_once_for_all_architectures() {
    let setup = Setup::new();
    let Setup { project, github } = &setup;
    github.upload("acme/tool", "v1.2", "tool-1.2-arm64", "for arm64");
    project.replace("demo.yaml", "arch: amd64", "arch: [amd64, arm64]");
    setup.build("", &[]).succeeds();
    let tags = "/repos/acme/tool/releases/tags";
    assert_eq!(
        github.api.take_paths(),
        [format!("{tags}/1.2"), format!("{tags}/v1.2")]
    );
    assert_contains(&project.text("demo.lock"), &[&sha256("for arm64")]);
}

#[test]
fn a_tag_may_have_any_form() {
    let setup = Setup::new();
    let Setup { project, github } = &setup;
    github.upload("acme/tool", "shim/v1.2+k3s1", ASSET, "the shim");
    setup.recipe("tag: shim/v{version}+k3s1");
    setup.build("", &[]).succeeds();
    assert_eq!(project.image().text("/usr/share/tool"), "the shim");
}

#[test]
fn bytes_that_differ_from_githubs_digest_are_refused() {
    let setup = Setup::new();
    setup.github.state().forgery = Some(b"forged".into());
    let digests = [&*sha256("the tool"), &sha256("forged")];
    setup.build("", &[]).fails(&digests);
    setup.recipe(&format!("sha512: {}", sha512("forged")));
    setup
        .build("", &[])
        .fails(&["GitHub records another file", digests[0]]);
    assert!(!setup.project.path("demo.lock").exists());
    assert!(!setup.project.path("output/demo").exists());
}

#[test]
fn an_asset_without_a_digest_needs_one_from_elsewhere() {
    let setup = Setup::new();
    let Setup { project, github } = &setup;
    for (name, content) in [("SUMS-1.2", "the tool"), ("WRONG", "other")] {
        let line = format!("{}  {ASSET}\n", sha256(content));
        github.upload("acme/tool", "v1.2", name, line);
    }
    github.amend(|release| release.has_digests = false);
    setup
        .build("", &[])
        .fails(&["unpinned-source", "GitHub has no digest", "demo.yaml:6"]);
    setup.recipe("checksums: WRONG");
    setup.build("", &[]).fails(&[&sha256("other")]);
    for keys in [
        "checksums: SUMS-{version}",
        "checksums: https://github.com/acme/tool/releases/download/v{version}/SUMS-1.2",
        &format!("sha256: {}", sha256("the tool")),
        "\nallow: [unpinned-source]",
    ] {
        setup.recipe(keys).build_anew("").succeeds();
        assert_eq!(project.image().text("/usr/share/tool"), "the tool");
    }
}

#[test]
fn a_private_asset_comes_through_the_api_which_alone_sees_the_token() {
    let setup = Setup::new();
    let Setup { project, github } = &setup;
    github.upload("acme/tool", "v1.2", "SUMS", sha256("the tool"));
    github.state().is_private = true;
    setup.recipe("checksums: SUMS");
    setup.build("", &[]).fails(&["needs GITHUB_TOKEN"]);
    let refused = setup.build("ghp_old", &[]).fails(&["does not accept"]);
    assert!(!refused.stderr.contains("ghp_old"));
    let malformed = setup.build("ghp_a\nb", &[]).exits(1);
    assert!(!malformed.stderr.contains("ghp_a"));

    for arguments in [&[][..], &["--locked"]] {
        let ended = setup.build(&format!("{TOKEN}\n"), arguments).succeeds();
        assert!(!(ended.stdout + &ended.stderr).contains(TOKEN));
        assert_eq!(project.image().text("/usr/share/tool"), "the tool");
    }
    assert_saw_no_credential(&github.site);
    assert_saw_no_credential(&github.storage);
    assert_contains(&project.text("demo.lock"), &[ADDRESS]);
    let files = project.digests("");
    for name in files.keys() {
        let text = String::from_utf8_lossy(&project.bytes(name)).into_owned();
        assert!(!text.contains(TOKEN), "{name}");
    }
    let is_cached =
        |name: &&String| name.starts_with("cache") && files[*name] == sha256("the tool");
    assert_eq!(project.mode(files.keys().find(is_cached).unwrap()), 0o600);
    setup
        .build("", &["--locked"])
        .fails(&["GITHUB_TOKEN is not set"]);
}

#[test]
fn the_token_follows_no_redirect_of_the_api_to_another_host() {
    let setup = Setup::new();
    let other = GitHub::start();
    other.upload("acme/tool", "v1.2", ASSET, "the tool");
    let moved = format!("{}/repos/acme/tool/releases/tags/v1.2", other.api.url);
    let redirect = Reply::status(301).header("Location", &moved);
    setup.github.state().refusals.push(redirect);
    setup.build(TOKEN, &[]).succeeds();
    assert_saw_no_credential(&other.api);
}

#[test]
fn a_mirror_in_the_project_file_gets_no_token() {
    let Setup { project, github } = Setup::new();
    let mirrors = format!(
        "recipes = ['demo.yaml']\n[mirrors]\n'https://api.github.com' = '{}'\n'https://github.com' = '{}'\n",
        github.api.url, github.site.url
    );
    project.write("nodegraft.toml", mirrors);
    Run::of(project.command(&["lock"]).env("GITHUB_TOKEN", TOKEN)).succeeds();
    assert_saw_no_credential(&github.api);
}

#[test]
fn the_password_of_an_address_follows_no_redirect_either() {
    let Setup { project, github } = Setup::new();
    let stored = format!("{}/0", github.storage.url);
    let origin = Server::new(move |request| match &*request.path {
        "/tool" => Reply::status(302).header("Location", "/moved"),
        _ => Reply::status(302).header("Location", &stored),
    });
    let url = origin.url.replace("://", "://me:p%40ss@");
    project.recipe(&format!(
        "sources: {{tool: {{url: '{url}/tool', sha256: {}, files: [{{to: /usr/share/tool}}]}}}}",
        sha256("the tool")
    ));
    project.build(&[]).succeeds();
    let logins = origin.requests().into_iter();
    let logins: Vec<_> = logins
        .map(|sent| sent.headers["authorization"].clone())
        .collect();
    assert_eq!(logins, ["Basic bWU6cEBzcw=="; 2]);
    assert_saw_no_credential(&github.storage);
}

#[test]
fn a_short_rate_limit_is_waited_out_and_a_long_one_is_named() {
    let setup = Setup::new();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let spent = |reset: u64| {
        Reply::status(403)
            .header("x-ratelimit-remaining", "0")
            .header("x-ratelimit-reset", &reset.to_string())
    };
    let secondary = Reply::status(403).header("retry-after", "0");
    setup.github.state().refusals = vec![spent(now), secondary];
    setup.build("", &[]).succeeds().says(&["rate limit"]);
    assert!(setup.github.state().refusals.is_empty());

    let forbidden = Reply::status(403)
        .header("x-ratelimit-remaining", "9")
        .header("x-ratelimit-reset", &now.to_string());
    for (refusal, words) in [
        (spent(now + 1800), ["within 30 min", "set GITHUB_TOKEN"]),
        (forbidden, ["403", "credentials"]),
        (Reply::ok("<html>"), ["cannot read what", "mirror or proxy"]),
    ] {
        setup.github.state().refusals = vec![refusal];
        setup.github.api.take_paths();
        setup.build_anew("").fails(&words);
        assert_eq!(setup.github.api.take_paths().len(), 1);
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let setup = Setup::new();
    for (old, new, message) in [
        ("1.2", "1.3", "no release with the tag `1.3` or `v1.3`"),
        ("tool-{", "tol-{", "did you mean `tool-1.2-amd64`?"),
        ("acme/tool", "https://github.com/acme/tool", "`OWNER/NAME`"),
        ("acme/tool", "acme/..", "`OWNER/NAME`"),
        ("-{arch}", "-*", "write the exact name"),
        ("asset:", "tag:", "which asset to take"),
        ("version: 1.2", "track: 1.2", "which release to take"),
        ("version: 1.2", "tag: a/../b", "is not the name of a tag"),
    ] {
        setup.recipe("").project.replace("demo.yaml", old, new);
        setup.build("", &[]).fails(&[message, "demo.yaml:"]);
    }
}
