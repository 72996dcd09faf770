//! The cache's size, and pruning it.

use std::time::{Duration, SystemTime};

use testkit::*;

#[test]
fn pruning_removes_what_was_not_used() {
    let project = Project::new();
    let build = |seed: u64, more: &[&str]| {
        let bytes = noise(seed, 100_000);
        let source = format!(
            "{{url: 'https://example.org/{seed}', sha256: '{}', files: [{{to: /usr/share/a}}]}}",
            sha256(&bytes)
        );
        project
            .write(&format!("mirror/{seed}"), bytes)
            .recipe(&format!("sources: {{a: {source}}}"))
            .build(more)
    };
    let size = || {
        let on_disk: usize = project
            .digests("cache/v1")
            .keys()
            .map(|name| project.bytes(&format!("cache/v1/{name}")).len())
            .sum();
        assert_eq!(
            project.run(&["cache", "info", "--json"]).succeeds().json()["size"],
            on_disk
        );
        on_disk
    };
    for seed in [1, 2] {
        build(seed, &["--mirror", "https://example.org=mirror"]).succeeds();
    }
    let full = size();
    project
        .run(&["cache", "prune"])
        .succeeds()
        .prints(&["Removed 0 entries"]);

    for name in project.digests("cache/v1").keys() {
        let file = std::fs::File::open(project.path(&format!("cache/v1/{name}"))).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(24 * 31))
            .unwrap();
    }
    build(2, &["--offline"]).succeeds();
    project
        .run(&["cache", "prune", "--older-than", "32"])
        .succeeds();
    assert_eq!(size(), full);
    project.run(&["cache", "prune"]).succeeds();
    assert!(
        size() > 200_000,
        "the download stays with what was prepared from it"
    );
    build(2, &["--offline"]).succeeds();
    build(1, &["--offline"]).fails(&["not in the cache"]);

    project
        .run(&["cache", "prune", "--max-size", "150KiB"])
        .succeeds();
    assert!((100_000..=150 << 10).contains(&size()));
    project.run(&["cache", "prune", "--all"]).succeeds();
    assert_eq!(size(), 0);
}
