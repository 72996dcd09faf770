//! Images made from Debian's real packages.

use std::fs;

use crate::harness::{Suite, build, debian_repository, repository, shell};
use testkit::{Project, assert_contains};

#[test]
fn the_quickstart_image_holds_a_runsc_that_runs() {
    let project = Project::new();
    let recipe = fs::read(repository("recipes/quickstart.yaml")).unwrap();
    project.write("quickstart.yaml", recipe);
    let summary = build(&project, &["quickstart.yaml", "--strict"]).succeeds();
    // Only a machine with no containerd leaves something unchecked.
    for line in summary
        .stdout
        .lines()
        .filter(|line| line.contains("not checked"))
    {
        assert_contains(line, &["comes with containerd"]);
    }

    let run = "unsquashfs -q -n -d image output/*/amd64/*.raw
        image/usr/bin/runsc --version
        LD_LIBRARY_PATH=image/usr/lib/x86_64-linux-gnu image/usr/bin/crun --version";
    shell(project.root(), run)
        .succeeds()
        .prints(&["runsc version", "crun version"]);
}

#[test]
fn an_arm64_image_is_built_from_arm64_packages() {
    let recipe = format!(
        "
schema: 1
name: arm
arch: aarch64
base: {{distro: debian, release: 13}}
sources:
  crun: {{apt: [crun], repository: {}}}
handlers:
  crun: {{type: runc, binary: /usr/bin/crun}}
",
        debian_repository(Suite::Trixie)
    );
    let project = Project::new();
    project.write("arm.yaml", recipe);
    build(&project, &["arm.yaml"]).succeeds();

    let run = |script| shell(project.root(), script).succeeds().stdout;
    run("unsquashfs -q -n -d image output/arm/arm64/arm.raw");
    for program in [
        "readelf -h image/usr/bin/crun",
        "readelf -h image/usr/lib/aarch64-linux-gnu/libyajl.so.2",
    ] {
        assert_contains(&run(program), &["AArch64"]);
    }
    assert_eq!(run("find image -name 'libc.so*' -o -name '*x86_64*'"), "");
    let release = "source image/usr/lib/extension-release.d/extension-release.arm
        echo $ID $VERSION_ID $ARCHITECTURE";
    assert_eq!(run(release), "debian 13 arm64\n");
    let platform =
        "skopeo --override-arch arm64 inspect -f '{{.Os}}/{{.Architecture}}' oci:output/arm/oci";
    assert_eq!(run(platform), "linux/arm64\n");
}
