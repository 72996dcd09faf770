//! Downloads from servers that work, and from those that do not.

use testkit::*;

fn body() -> Vec<u8> {
    noise(7, 300_000)
}

fn project_for(url: &str, pin: &str) -> Project {
    let project = Project::new();
    project.recipe(&format!(
        "sources:\n  a:\n    url: {url}\n    {pin}\n    files: [{{to: /usr/share/a}}]"
    ));
    project
}

fn pinned(url: &str) -> Project {
    project_for(url, &format!("sha256: '{}'", sha256(body())))
}

fn builds(project: &Project, arguments: &[&str]) -> Ended {
    let ended = project.build(arguments).succeeds();
    assert!(project.image().bytes("/usr/share/a") == body());
    ended
}

#[test]
fn a_wrong_digest_shows_the_address_and_both_digests_and_keeps_nothing() {
    let server = Server::new(|_| Reply::ok("other"));
    let url = format!("{}/a", server.url);
    let project = pinned(&url);
    project
        .build(&[])
        .fails(&[&url, &sha256(body()), &sha256("other"), "demo.yaml:6"]);
    assert!(project.digests("cache/v1").is_empty());
    assert!(!project.path("demo.lock").exists() && !project.path("output/demo").exists());
}

#[test]
fn a_checksum_file_vouches_for_a_download() {
    let sums = format!(
        "\u{feff}{}  b\r\nSHA512 (à b) = {}",
        sha256("b"),
        sha512(body()).to_uppercase()
    );
    let server = Server::new(move |request| match &*request.path {
        "/SUMS" => Reply::ok(&sums),
        _ => Reply::ok(body()),
    });
    let checksums = format!("checksums: {}/SUMS", server.url);
    let address = format!("{}/%C3%A0%20b", server.url);
    builds(&project_for(&address, &checksums), &[]);
    project_for(&format!("{}/b", server.url), &checksums)
        .build(&[])
        .fails(&[&sha256("b"), &sha256(body())]);
}

#[test]
fn an_unpinned_download_needs_consent_and_is_then_verified_against_the_lock() {
    let server = Server::new(|request| {
        Reply::ok(if request.repeat == 0 {
            body()
        } else {
            noise(8, 300_000)
        })
    });
    let project = project_for(&format!("{}/a", server.url), "");
    project.build(&[]).fails(&["unpinned-source"]);
    assert!(server.requests().is_empty());
    project.write(
        "demo.yaml",
        project.text("demo.yaml") + "allow: [unpinned-source]\n",
    );
    builds(&project, &[]);
    project
        .build(&["--cache-dir", "empty"])
        .fails(&[&sha256(body())]);
    // Only a repeated request gets the changed bytes.
    assert!(server.requests().len() > 1);
}

#[test]
fn transient_failures_are_tried_again_and_permanent_ones_are_not() {
    let server = Server::new(|request| match (&*request.path, request.repeat) {
        ("/gone", _) => Reply::status(404),
        ("/down", _) | (_, 0) => Reply::status(503).header("Retry-After", "0"),
        (_, 1) => Reply::status(429).header("Retry-After", "0"),
        _ => Reply::ok(body()),
    });
    builds(&pinned(&format!("{}/a", server.url)), &[]);
    pinned(&format!("{}/gone", server.url))
        .build(&[])
        .fails(&["/gone", "404", "--mirror"]);
    pinned(&format!("{}/down", server.url))
        .build(&[])
        .fails(&["/down", "503"]);
    assert_eq!(
        server.take_paths(),
        [
            "/a", "/a", "/a", "/gone", "/down", "/down", "/down", "/down"
        ]
    );
}

#[test]
fn a_broken_transfer_goes_on_whether_or_not_the_server_knows_ranges() {
    let server = Server::new(|request| match (&*request.path, request.repeat) {
        (path, 0) => Reply {
            cut_at: Some(1000),
            stall: path == "/stalls",
            ..Reply::ok(body())
        },
        ("/ignores", _) => Reply::ok(body()),
        _ => Reply {
            status: 206,
            ..Reply::ok(&body()[1000..])
        }
        .header("Content-Range", "bytes 1000-299999/300000"),
    });
    for path in ["resumes", "ignores", "stalls"] {
        builds(
            &pinned(&format!("{}/{path}", server.url)),
            &["--timeout", "2"],
        )
        .says(&["trying again"]);
        assert_eq!(
            server.requests().last().unwrap().headers["range"],
            "bytes=1000-"
        );
    }
}

#[test]
fn a_server_that_never_delivers_ends_the_build() {
    let server = Server::new(|_| Reply {
        cut_at: Some(0),
        stall: true,
        ..Reply::ok(body())
    });
    pinned(&format!("{}/a", server.url))
        .build(&["--timeout", "1"])
        .fails(&["stalled", "--timeout"]);
}

#[test]
fn an_error_page_is_recognised_and_never_pinned() {
    let server = Server::new(|_| Reply::ok("<!DOCTYPE html><title>Sign in</title>"));
    let url = format!("{}/a", server.url);
    pinned(&url).build(&[]).fails(&["web page"]);
    let project = project_for(&url, "");
    project.write(
        "demo.yaml",
        project.text("demo.yaml") + "allow: [unpinned-source]\n",
    );
    project.build(&[]).fails(&["web page"]);
    assert!(!project.path("demo.lock").exists());
}

#[test]
fn a_download_longer_than_its_locked_size_is_cut_off() {
    let endless = Reply {
        cut_at: Some(400_000),
        stall: true,
        ..Reply::ok(noise(7, 500_000))
    };
    let server = Server::new(move |request| {
        if request.repeat == 0 {
            Reply::ok(body())
        } else {
            endless.clone()
        }
    });
    let project = pinned(&format!("{}/a", server.url));
    builds(&project, &[]);
    project
        .build(&["--cache-dir", "empty"])
        .fails(&["longer than the 300000 bytes"]);
}

#[test]
fn a_password_goes_to_its_own_host_and_nowhere_else() {
    let elsewhere = Server::new(|_| Reply::ok(body()));
    let target = format!("{}/a", elsewhere.url);
    let server = Server::new(move |request| {
        match request.headers.get("authorization").map(String::as_str) {
            Some("Basic bWU6aHVudGVyMg==") if request.path.starts_with("/a") => {
                Reply::status(302).header("Location", &target)
            }
            _ => Reply::status(401),
        }
    });
    let with_password = server.url.replace("://", "://me:hunter2@");
    let mirror = format!("https://example.org={with_password}");
    for (address, arguments) in [
        (&*with_password, &["-v"][..]),
        ("https://example.org", &["-v", "--mirror", &mirror]),
    ] {
        let project = pinned(&format!("{address}/a?token=hunter2"));
        let ended = builds(&project, arguments);
        let refused = pinned(&format!("{address}/b?token=hunter2"))
            .build(&[arguments, &["--json"]].concat())
            .fails(&["401"]);
        let files = [
            project.text("demo.lock"),
            project.text("output/demo/manifest.json"),
        ];
        for text in [ended.stdout, ended.stderr, refused.stdout, refused.stderr]
            .iter()
            .chain(&files)
        {
            assert!(!text.contains("hunter2"), "{text}");
        }
    }
    for request in elsewhere.requests() {
        assert!(
            !request.headers.contains_key("authorization")
                && !request.headers.contains_key("referer")
        );
    }
}

#[test]
fn the_proxy_variables_are_honoured() {
    let (origin, proxy) = (
        Server::new(|_| Reply::ok(body())),
        Server::new(|_| Reply::ok(body())),
    );
    let url = format!("{}/a", origin.url);
    for (no_proxy, through_proxy, direct) in
        [("", vec![&*url], vec![]), ("127.0.0.1", vec![], vec!["/a"])]
    {
        let project = pinned(&url);
        Run::of(
            project
                .command(&["build", "demo.yaml"])
                .env("http_proxy", &proxy.url)
                .env("no_proxy", no_proxy),
        )
        .succeeds();
        assert_eq!(proxy.take_paths(), through_proxy);
        assert_eq!(origin.take_paths(), direct);
    }
}

#[test]
fn downloads_run_side_by_side() {
    // Neither is answered until both have been asked for.
    let both = std::sync::Barrier::new(2);
    let server = Server::new(move |request| {
        both.wait();
        Reply::ok(if request.repeat == 0 {
            &request.path
        } else {
            "too late"
        })
    });
    let source = |name: &str| {
        let digest = sha256(format!("/{name}"));
        format!(
            "  {name}: {{url: '{}/{name}', sha256: '{digest}', files: [{{to: /usr/share/}}]}}\n",
            server.url
        )
    };
    let project = Project::new();
    project.recipe(&format!("sources:\n{}{}", source("a"), source("b")));
    for cache in ["while-locking", "when-locked"] {
        project.build(&["--cache-dir", cache]).succeeds();
        assert_eq!(server.take_paths().len(), 2);
    }
}

#[test]
fn a_new_address_with_the_old_digest_fails_with_a_warm_cache_too() {
    let server = Server::new(|request| {
        Reply::ok(if request.path == "/v1" {
            body()
        } else {
            "new".into()
        })
    });
    let project = pinned(&format!("{}/v1", server.url));
    builds(&project, &[]);
    project.write("demo.yaml", project.text("demo.yaml").replace("/v1", "/v2"));
    project.build(&[]).fails(&["/v2", &sha256("new")]);
}
