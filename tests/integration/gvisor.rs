//! gVisor's release bucket, in each of its layouts.

use testkit::*;

const RELEASE: &str = "20261116.0";
const DIRECTORY: &str = "bucket/release/20261116.0/x86_64";

/// A project whose bucket has these files, each with its `.sha512`, and the value for `--mirror`.
fn bucket(files: &[(&str, Vec<u8>)], extra: &str) -> (Project, String) {
    let project = Project::new();
    for (name, bytes) in files {
        project.write(&format!("{DIRECTORY}/{name}"), bytes);
        project.write(
            &format!("{DIRECTORY}/{name}.sha512"),
            format!("{}  {name}\n", sha512(bytes)),
        );
    }
    project.recipe(&format!(
        "sources:\n  runsc: {{gvisor: {RELEASE}, {extra}}}\nhandlers:\n  runsc: {{type: gvisor}}"
    ));
    let server = Server::directory(project.path("bucket"));
    (project, format!("{GVISOR_BUCKET}={}", server.url))
}

fn archive() -> Vec<u8> {
    tar(&gvisor_items("amd64", RELEASE))
}

fn loose() -> Vec<(&'static str, Vec<u8>)> {
    ["runsc", "containerd-shim-runsc-v1"]
        .map(|name| (name, static_elf("amd64", name)))
        .into()
}

fn locked_names(project: &Project) -> Vec<String> {
    let lock = project.json("demo.lock");
    let name = |file: &serde_json::Value| {
        let prefix = format!("{GVISOR_BUCKET}/release/{RELEASE}/x86_64/");
        file["address"]
            .as_str()
            .unwrap()
            .strip_prefix(&prefix)
            .unwrap()
            .to_owned()
    };
    lock["sources"][0]["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(name)
        .collect()
}

#[test]
fn zstd_comes_before_bzip2_and_that_before_loose_files() {
    let all = [
        vec![
            ("gvisor.tar.zstd", zstd(&archive())),
            ("gvisor.tar.bz2", bzip2(&archive())),
        ],
        loose(),
    ]
    .concat();
    let programs = ["/usr/bin/containerd-shim-runsc-v1", "/usr/bin/runsc"];
    let with_sidecar = [
        programs[0],
        "/usr/bin/gvisor-bin/gvisor_sentry",
        programs[1],
    ];
    for (files, taken, payload) in [
        (&all[..], &["gvisor.tar.zstd"][..], &with_sidecar[..]),
        (&all[1..], &["gvisor.tar.bz2"], &with_sidecar),
        (&all[2..], &["runsc", "containerd-shim-runsc-v1"], &programs),
    ] {
        let (project, mirror) = bucket(files, "");
        if payload == programs {
            // Loose files come without the sidecars that this release needs.
            project
                .build(&["--mirror", &mirror])
                .fails(&["missing-sidecars"]);
            let recipe = project.text("demo.yaml");
            project.write("demo.yaml", recipe + "\nallow: [missing-sidecars]\n");
        }
        project.build(&["--mirror", &mirror]).succeeds();
        assert_eq!(locked_names(&project), taken);
        assert_eq!(project.image().payload(), payload);
        assert_eq!(project.image().mode("/usr/bin/runsc"), 0o755);
        assert_eq!(
            project.json("output/demo/manifest.json")["handlers"][0]["version"],
            RELEASE
        );
    }
}

#[test]
fn the_prefix_takes_the_whole_release() {
    let (project, mirror) = bucket(
        &[("gvisor.tar.zstd", zstd(&archive()))],
        "prefix: /usr/lib/gvisor",
    );
    project.build(&["--mirror", &mirror]).succeeds();
    let expected = [
        "containerd-shim-runsc-v1",
        "gvisor-bin/gvisor_sentry",
        "runsc",
    ]
    .map(|name| format!("/usr/lib/gvisor/{name}"));
    assert_eq!(project.image().payload(), expected);
}

#[test]
fn a_pin_may_be_that_of_either_archive_whatever_the_cache_has() {
    let files = [
        ("gvisor.tar.zstd", zstd(&archive())),
        ("gvisor.tar.bz2", bzip2(&archive())),
    ];
    let (project, mirror) = bucket(&files, &format!("sha512: '{}'", sha512(&files[1].1)));
    for _cache in ["empty", "filled"] {
        project
            .run(&["lock", "demo.yaml", "--update", "--mirror", &mirror])
            .succeeds();
        assert_eq!(locked_names(&project), ["gvisor.tar.bz2"]);
    }
    let (project, mirror) = bucket(&files, &format!("sha256: '{}'", sha256("other")));
    project.build(&["--mirror", &mirror]).fails(&[
        "gvisor.tar.zstd",
        &sha256("other"),
        &sha256(&files[0].1),
    ]);
}

#[test]
fn a_bad_archive_is_no_reason_to_fall_back() {
    let (project, mirror) = bucket(
        &[vec![("gvisor.tar.zstd", zstd(&archive()))], loose()].concat(),
        "",
    );
    project.write(&format!("{DIRECTORY}/gvisor.tar.zstd"), "changed");
    project
        .build(&["--mirror", &mirror])
        .fails(&[&sha512(zstd(&archive())), &sha512("changed")]);
    std::fs::remove_file(project.path(&format!("{DIRECTORY}/gvisor.tar.zstd.sha512"))).unwrap();
    project
        .build(&["--mirror", &mirror])
        .fails(&["has no gvisor.tar.zstd.sha512"]);
}

#[test]
fn a_missing_release_is_named() {
    let (project, mirror) = bucket(&[], "");
    project.build(&["--mirror", &mirror]).fails(&[
        "no gVisor release for amd64",
        RELEASE,
        "demo.yaml:6",
    ]);
}

#[test]
fn the_shipped_recipe_builds_for_both_architectures() {
    let project = Project::new();
    project.write("gvisor.yaml", include_str!("../../recipes/gvisor.yaml"));
    project
        .run(&[
            "build",
            "gvisor.yaml",
            "--mirror",
            &project.gvisor_mirror(RELEASE),
        ])
        .succeeds();
    for arch in ["amd64", "arm64"] {
        let image = Image::read(&project.path(&format!("output/gvisor/{arch}/gvisor.raw")));
        assert_eq!(
            image.bytes("/usr/bin/runsc"),
            gvisor_items(arch, RELEASE)[0].data
        );
    }
}
