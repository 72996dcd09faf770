//! Inputs that are cut short, change while they are read, or come over a way that anyone could change.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use testkit::*;

#[test]
fn a_tar_that_is_cut_between_two_members_needs_a_digest() {
    let whole = tar(&["a", "b", "c"].map(|name| Item::file(&format!("usr/share/{name}"), name)));
    let cut = &whole[..1024];
    let project = Project::new();
    project.write("cut.tar", cut).write("cut.tgz", gzip(cut));
    project.write("outer.tar", tar(&[Item::file("cut.tar", cut)]));
    let build = |source: &str| {
        project.recipe(&format!(
            "sources: {{a: {{{source}}}}}\nallow: [unpinned-source]"
        ));
        project.build(&["--mirror", "https://example.org=."])
    };
    for (source, file) in [
        ("path: cut.tar", "cut.tar"),
        ("path: cut.tgz", "cut.tgz"),
        ("url: 'https://example.org/cut.tar'", "cut.tar"),
        (
            "path: outer.tar, files: [{from: cut.tar, to: /, unpack: true}]",
            "outer.tar",
        ),
    ] {
        build(&format!(
            "{source}, sha256: '{}'",
            sha256(project.bytes(file))
        ))
        .succeeds();
        assert_eq!(project.image().payload(), ["/usr/share/a"]);
        // What the cache now has of these bytes does not vouch for them.
        build(source).fails(&["no end marker", "`sha256`"]);
    }
    project.recipe("handlers: {a: {type: runc}}").replace(
        "demo.yaml",
        "distro: any",
        "rootfs: cut.tar",
    );
    project.build(&[]).fails(&["no end marker"]);
}

#[test]
fn a_file_that_is_written_while_its_directory_is_read_is_refused() {
    let project = Project::new();
    project
        .write("a/usr/share/log", "")
        .recipe("sources: {a: {path: a}}");
    // Reading these zeros takes long enough for the writer to get a turn.
    let slow = File::create(project.path("a/usr/share/slow")).unwrap();
    slow.set_len(64 << 20).unwrap();
    let mut log = File::create(project.path("a/usr/share/log")).unwrap();
    let is_done = AtomicBool::new(false);
    let run = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                log.write_all(b"x").unwrap();
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let run = project.build(&[]);
        is_done.store(true, Ordering::Relaxed);
        run
    });
    run.fails(&["usr/share/log changed while it was being read"]);
    assert!(!project.path("output").exists());
}

#[test]
fn an_unpinned_download_starts_again_unless_the_rest_is_of_the_same_file() {
    let (old, new) = (noise(1, 4000), noise(2, 4000));
    for (first_tag, later_tag, later, ranges) in [
        ("\"1\"", "\"2\"", &new, [false, true, false].as_slice()),
        ("W/\"1\"", "W/\"1\"", &new, &[false, false]),
        ("\"1\"", "\"1\"", &old, &[false, true]),
    ] {
        let (first, rest) = (old.clone(), later.clone());
        // This server ignores `If-Range`.
        let server = Server::new(move |request| {
            if request.repeat == 0 {
                let cut = Reply {
                    cut_at: Some(1000),
                    ..Reply::ok(&first)
                };
                cut.header("ETag", first_tag)
            } else if request.headers.contains_key("range") {
                let partial = Reply {
                    status: 206,
                    ..Reply::ok(&rest[1000..])
                };
                partial
                    .header("Content-Range", "bytes 1000-3999/4000")
                    .header("ETag", later_tag)
            } else {
                Reply::ok(&rest).header("ETag", later_tag)
            }
        });
        let project = Project::new();
        let source = format!("{{url: '{}/a', files: [{{to: /usr/share/}}]}}", server.url);
        project.recipe(&format!(
            "sources: {{a: {source}}}\nallow: [unpinned-source]"
        ));
        project.build(&[]).succeeds();
        assert!(project.image().bytes("/usr/share/a") == *later);
        assert_contains(&project.text("demo.lock"), &[&sha256(later)]);
        let asked = server
            .requests()
            .into_iter()
            .map(|request| request.headers.contains_key("range"));
        assert_eq!(asked.collect::<Vec<_>>(), ranges);
    }
}

#[test]
fn checksums_without_tls_pin_nothing() {
    let project = Project::new();
    let check = |checksums: &str| {
        project.recipe(&format!(
            "sources: {{a: {{url: 'https://example.org/a', checksums: '{checksums}'}}}}"
        ));
        project.run(&["check", "demo.yaml"])
    };
    check("http://example.org/sums").fails(&["unpinned-source", "without TLS"]);
    check("https://example.org/sums").succeeds();
    check("http://127.0.0.1/sums").succeeds();
}

#[test]
fn a_redirect_may_not_lead_to_plain_http_off_this_machine() {
    let server = Server::new(|_| Reply::status(302).header("Location", "http://example.org/sums"));
    // Were the redirect followed, it would end at this proxy.
    let proxy = Server::new(|_| Reply::ok(sha256("a")));
    let project = Project::new();
    project.recipe(
        "sources: {a: {url: 'https://example.org/a', checksums: 'https://example.org/sums'}}",
    );
    let mirror = format!("https://example.org={}", server.url);
    let mut build = project.command(&["build", "demo.yaml", "--mirror", &mirror]);
    build
        .env("http_proxy", &proxy.url)
        .env("no_proxy", "127.0.0.1");
    Run::of(&mut build).fails(&["redirects to http://example.org, which has no TLS"]);
    assert_eq!((server.requests().len(), proxy.requests().len()), (1, 0));
}
