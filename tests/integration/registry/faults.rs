//! Registries that are busy, slow, broken or wrong, and runs that are cut short.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use super::Setup;
use testkit::mock_registry::refusal;
use testkit::{Reply, Request, sha256};

/// Has `reply` answer the first `times` requests of `method` that name the amd64 sysext.
fn spoil(setup: &Setup, method: &'static str, times: usize, reply: Reply) {
    let (sysext, seen) = (sha256(setup.sysext()), AtomicUsize::new(0));
    setup.registry.misbehave(move |request| {
        let is_meant = request.method == method && request.path.contains(&sysext);
        (is_meant && seen.fetch_add(1, Ordering::Relaxed) < times).then(|| reply.clone())
    });
}

fn half(setup: &Setup, stall: bool) -> Reply {
    Reply {
        cut_at: Some(50_000),
        stall,
        ..Reply::ok(setup.sysext())
    }
}

#[test]
fn a_busy_registry_is_asked_again() {
    let setup = Setup::new();
    let seen = AtomicUsize::new(0);
    setup.registry.misbehave(move |request| {
        let status = [429, 500, 502, 503, 504, 408][seen.fetch_add(1, Ordering::Relaxed) % 6];
        let is_opening = request.method == "POST";
        (request.repeat == 0 || (request.repeat == 1 && !is_opening))
            .then(|| Reply::status(status).header("Retry-After", "0"))
    });
    setup.push().succeeds().says(&["trying again"]);
    setup.registry.take_requests();
    setup
        .comes_back(&setup.reference, &[])
        .says(&["trying again"]);
}

#[test]
fn a_failed_push_leaves_the_tag_as_it_was() {
    let setup = Setup::new();
    setup.push().succeeds();
    let before = setup.project.digests("output/demo");
    setup.project.write("data/usr/share/demo/more", "more");
    setup.build("", &[]);
    spoil(&setup, "PUT", usize::MAX, refusal(413, "over\u{1b} quota"));
    setup.push().fails(&["amd64/demo.raw", "413", "over quota"]);
    setup.registry.misbehave(|request| {
        let is_listing = request.method == "PUT" && request.path.contains("/manifests/sha256-");
        is_listing.then(|| refusal(400, "immutable"))
    });
    setup.push().fails(&["immutable", "referrers API"]);
    setup.pull(&setup.reference, &[]).succeeds();
    assert_eq!(setup.project.digests("pulled/demo"), before);
    setup.registry.misbehave(|_| None);
    setup.round_trip();
}

#[test]
fn a_forgotten_upload_starts_again() {
    let setup = Setup::new();
    spoil(&setup, "PUT", 1, refusal(404, "blob upload unknown"));
    setup.round_trip();
    setup.registry.assert_misbehaved();
}

#[test]
fn a_stalled_upload_starts_again() {
    let setup = Setup::new();
    let (sysext, (_release, held)) = (sha256(setup.sysext()), mpsc::channel::<()>());
    let held = std::sync::Mutex::new(held);
    setup.registry.misbehave(move |request| {
        let is_meant =
            request.method == "PUT" && request.path.contains(&sysext) && request.repeat == 0;
        is_meant
            .then(|| held.lock().unwrap().recv())
            .map(|_| Reply::status(500))
    });
    let push = ["push", "output/demo", &setup.reference, "--timeout", "2"];
    setup
        .project
        .run(&push)
        .succeeds()
        .says(&["upload timed out"]);
    setup.comes_back(&setup.reference, &[]);
}

#[test]
fn a_registry_may_deny_what_it_lacks_and_refuse_mounts() {
    let setup = Setup::new();
    setup
        .push_to(&setup.registry.reference("other/demo:1"))
        .succeeds();
    setup.registry.take_requests();
    setup.registry.misbehave(|request| match &*request.method {
        "HEAD" if request.path.contains("/blobs/") => Some(Reply::status(403)),
        "POST" if request.path.contains("mount=") => Some(Reply::status(400)),
        _ => None,
    });
    setup.round_trip();
    let requests = setup.registry.take_requests();
    for (method, part) in [("HEAD", "/blobs/"), ("POST", "mount=")] {
        let met_the_fault = |line: &String| line.starts_with(method) && line.contains(part);
        assert!(requests.iter().any(met_the_fault), "{requests:#?}");
    }
}

#[test]
fn a_broken_download_goes_on_where_it_stopped() {
    let setup = Setup::new();
    setup.push().succeeds();
    for stall in [false, true] {
        setup.registry.take_requests();
        spoil(&setup, "GET", 1, half(&setup, stall));
        setup.comes_back(&setup.reference, &["--timeout", "2"]);
        let resumes = |request: &Request| {
            request
                .headers
                .get("range")
                .is_some_and(|range| range == "bytes=50000-")
        };
        assert!(setup.registry.server.requests().iter().any(resumes));
    }
}

#[test]
fn wrong_bytes_are_refused_and_the_last_directory_stays() {
    let setup = Setup::new();
    setup.round_trip();
    let before = setup.project.digests("pulled");
    let mut flipped = setup.sysext();
    flipped[5000] ^= 1;
    for (reply, words) in [
        (Reply::ok(flipped), "digest is wrong"),
        (
            Reply::ok([setup.sysext(), vec![0]].concat()),
            "bytes that are stated",
        ),
        (Reply::ok("<html>Log in</html>"), "proxy"),
        (
            Reply::status(307).header("Location", "?again"),
            "redirects more than",
        ),
        (refusal(404, "blob unknown"), "blob unknown"),
    ] {
        spoil(&setup, "GET", usize::MAX, reply);
        setup
            .pull(&setup.reference, &[])
            .fails(&["amd64/demo.raw", words]);
        setup.registry.assert_misbehaved();
    }
    for (part, body, words) in [
        (
            "/manifests/1",
            b"<html>Log in</html>".to_vec(),
            "neither an OCI",
        ),
        ("/manifests/1", vec![b' '; 5 << 20], "limit of 4 MiB"),
        (
            "/manifests/sha256:",
            br#"{"layers":[]}"#.to_vec(),
            "digest is wrong",
        ),
    ] {
        setup
            .registry
            .misbehave(move |request| request.path.contains(part).then(|| Reply::ok(&body)));
        setup.pull(&setup.reference, &[]).fails(&[words]);
    }
    setup.registry.misbehave(|_| None);
    setup
        .pull(&setup.reference, &["--max-unpacked", "150KiB"])
        .fails(&["--max-unpacked"]);
    assert_eq!(setup.project.digests("pulled"), before);
}

#[test]
fn a_killed_pull_leaves_the_last_directory_and_no_litter() {
    let setup = Setup::new();
    setup.round_trip();
    let before = setup.project.digests("pulled");
    let (sysext, reply, (asked, heard)) =
        (sha256(setup.sysext()), half(&setup, true), mpsc::channel());
    setup.registry.misbehave(move |request| {
        request
            .path
            .contains(&sysext)
            .then(|| asked.send(()))
            .map(|_| reply.clone())
    });
    let mut pull = setup
        .project
        .command(&["pull", &setup.reference, "-o", "pulled"]);
    let mut pull = pull.stderr(Stdio::null()).spawn().unwrap();
    heard.recv_timeout(Duration::from_secs(60)).unwrap();
    pull.kill().unwrap();
    pull.wait().unwrap();
    assert_ne!(setup.project.digests("pulled"), before);
    assert_eq!(
        setup.project.digests("pulled/demo"),
        setup.project.digests("output/demo")
    );
    setup.registry.misbehave(|_| None);
    setup.comes_back(&setup.reference, &[]);
    assert_eq!(setup.project.digests("pulled"), before);
}
