//! Builds that run out of disk, and hostile input under a memory cap.

use crate::harness::shell;
use testkit::{Item, Project, nodegraft, noise, sha256, tar, zstd};

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let binary = nodegraft();
    let project = Project::new();
    for (version, size) in [(1, 1000), (2, 3 << 20)] {
        let archive = tar(&[Item::file("usr/share/data", noise(version, size))]);
        let source = format!(
            "{{url: 'https://example.org/{version}.tar', sha256: '{}'}}",
            sha256(&archive)
        );
        project.write(&format!("mirror/{version}.tar"), archive);
        project.recipe(&format!("sources: {{a: {source}}}"));
        project.write(&format!("{version}.yaml"), project.text("demo.yaml"));
    }
    let script = format!(
        r#"
        build() {{ '{binary}' build "$1.yaml" -q --lock lock/demo.lock --cache-dir cache --mirror https://example.org=mirror; }}
        state() {{ find output lock -type f | sort | xargs sha256sum; }}
        # A cache of 5 MiB holds the download, but not its contents too.
        for case in output:2m cache:2m cache:5m lock:2m; do
            small=${{case%:*}}
            rm -rf output cache lock && mkdir output cache lock
            mount -t tmpfs -o size=${{case#*:}} none $small
            build 1
            if [ $small = lock ]; then cat /dev/zero >lock/filler 2>/dev/null || true; fi
            state >before
            status=0 && build 2 2>said || status=$?
            cat said
            [ $status = 1 ]
            grep -q 'No space left' said
            grep -q "$small" said
            state | cmp - before
            [ -z "$(find cache/v1/tmp -type f)" ]
            mount -o remount,size=20m $small
            build 2
            (cd output/demo && sha256sum --quiet -c SHA256SUMS)
            umount $small
        done"#
    );
    project.write("script", script);
    shell(project.root(), "unshare --mount bash -euo pipefail script").succeeds();
}

#[test]
fn what_is_past_a_limit_is_refused_within_256_mib() {
    let binary = nodegraft();
    let project = Project::new();
    let entries = |thousand: usize| {
        let name = |number| Item::file(&format!("usr/share/{thousand}/{number}"), "");
        zstd(&tar(&(0..1000).map(name).collect::<Vec<_>>())[..512_000])
    };
    let mut zeros = tar::Header::new_gnu();
    zeros.set_path("usr/share/zeros").unwrap();
    zeros.set_mode(0o644);
    zeros.set_size(17 << 30);
    zeros.set_cksum();
    let aliases =
        (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    project
        .write(
            "entries.tar.zst",
            (0..1001).flat_map(entries).collect::<Vec<_>>(),
        )
        .write(
            "bytes.tar.zst",
            [
                zstd(zeros.as_bytes()),
                zstd(&vec![0; 16 << 20]).repeat(17 << 6),
            ]
            .concat(),
        );
    for (recipe, words) in [
        (
            "sources: {a: {path: entries.tar.zst}}".to_owned(),
            "1000000 entries",
        ),
        ("sources: {a: {path: bytes.tar.zst}}".to_owned(), "16 GiB"),
        (
            format!("a0: &a0 x\n{}", aliases.collect::<String>()),
            "alias",
        ),
        (format!("units: {}", "[".repeat(100_000)), "64"),
        (format!("# {}", "x".repeat(1 << 20)), "1 MiB"),
    ] {
        project.recipe(&recipe);
        shell(
            project.root(),
            &format!("command time -qf%M -o peak '{binary}' build demo.yaml --cache-dir cache"),
        )
        .fails(&[words]);
        let peak: u64 = project.text("peak").trim().parse().unwrap();
        assert!(peak < 256 << 10, "{words}: {peak} KiB");
    }
}
