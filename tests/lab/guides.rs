//! The commands in the README and the guides, run as a reader would type them.

mod ci;
mod scanning;

use std::fs;

use crate::harness::{GVISOR_RELEASE, Job, Suite, Tier, build, repository, shell};
use testkit::{Item, Project, gzip, nodegraft, sha256, static_elf, tar};

/// The text of each fenced block in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(repository(page)).unwrap();
    let fence = format!("```{language}\n");
    let blocks = text.split(&fence).skip(1);
    blocks
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// Saves the page's recipes under the names in their first lines, and runs its nodegraft commands.
/// Stand-ins with upstream's layout take the place of downloads.
fn follow(page: &str, prepare: impl FnOnce(&Project)) -> (Project, String) {
    let binary = nodegraft();
    let project = Project::new();
    prepare(&project);
    for recipe in blocks(page, "yaml") {
        project.write(
            recipe.lines().next().unwrap().trim_start_matches("# "),
            &recipe,
        );
    }
    let mirrors = format!(
        "--mirror '{}' --mirror https://example.org=upstream",
        project.gvisor_mirror("20261116.0")
    );
    let mut commands = blocks(page, "sh");
    // `.ci/run` and the packaging test run those.
    commands.retain(|block| !block.contains("cargo "));
    // These need a real gVisor and a disk, so the tests of baking run them.
    commands.retain(|block| !block.contains("--disk ") && !block.starts_with("aws "));
    assert!(!commands.is_empty(), "{page}");
    let script = format!(
        "export NODEGRAFT_CACHE_DIR=cache\nnodegraft() {{ '{binary}' \"$@\" {mirrors}; }}\n{}",
        commands.concat()
    );
    let printed = shell(project.root(), &script).succeeds().stdout;
    (project, printed)
}

#[test]
fn the_readme_builds_what_its_table_lists() {
    let (project, _) = follow("README.md", |_| ());
    for name in [
        "arm64/gvisor.raw",
        "oci/index.json",
        "kubernetes/node-labels",
        "install/install.sh",
        "sbom.spdx.json",
    ] {
        assert!(project.path("output/gvisor").join(name).is_file(), "{name}");
    }
}

#[test]
fn flatcar_gets_an_ignition_file() {
    let (project, printed) = follow("docs/guides/flatcar.md", |_| ());
    let ignition = printed
        .lines()
        .find(|line| line.starts_with("site/") && line.ends_with(".ign"))
        .unwrap();
    assert!(
        project
            .text(ignition)
            .contains("https://files.example.org/sysext/")
    );
}

#[test]
fn a_signed_directory_is_published() {
    let make_key = "
export GNUPGHOME=$PWD/gnupg
mkdir -m 700 gnupg
trap 'gpgconf --kill gpg-agent' EXIT
gpg --batch --pinentry-mode loopback --passphrase '' --quick-generate-key site ed25519 sign
gpg --export-secret-keys >secret.key";
    let (project, _) = follow("docs/publishing.md", |project| {
        shell(project.root(), make_key).succeeds();
    });
    assert!(project.text("site/gvisor.transfer").contains("Verify=yes"));
}

#[test]
fn an_ami_is_baked() {
    let (project, _) = follow("docs/guides/ami.md", |project| {
        let root = Suite::Bookworm.root();
        shell(
            project.root(),
            &format!("cp -a '{}' rootfs", root.display()),
        )
        .succeeds();
    });
    assert!(project.path("rootfs/usr/bin/runsc").is_file());
    assert!(
        project
            .path("output/gvisor/install/packer.pkr.hcl")
            .is_file()
    );
}

#[test]
fn a_project_publishes_every_pool() {
    let (project, _) = follow("docs/project.md", |project| {
        project.write("nodegraft.toml", &blocks("docs/project.md", "toml")[0]);
    });
    let files = ["batch_1.4.0_arm64.raw", "web_1.4.0_x86-64.raw"];
    testkit::assert_contains(&project.text("site/SHA256SUMS"), &files);
}

#[test]
fn another_runtime_is_built() {
    let (_, printed) = follow("docs/guides/another-runtime.md", |project| {
        let sums = [("amd64", "x86_64"), ("arm64", "aarch64")].map(|(arch, spelling)| {
            let archive = gzip(&tar(&[Item::executable(
                "myrun-1.2.0/bin/myrun",
                static_elf(arch, "myrun"),
            )]));
            project.write(
                &format!("upstream/v1.2.0/myrun-{spelling}.tar.gz"),
                &archive,
            );
            format!("{}  myrun-{spelling}.tar.gz\n", sha256(archive))
        });
        project.write("upstream/v1.2.0/SHA256SUMS", sums.concat());
    });
    assert!(printed.contains("/usr/bin/myrun"), "{printed}");
}

#[test]
fn a_node_tells_how_it_is() {
    let project = Project::new();
    project.recipe(&format!(
        "sources: {{runsc: {{gvisor: {GVISOR_RELEASE}}}}}\nhandlers: {{runsc: {{type: gvisor}}}}"
    ));
    build(&project, &["demo.yaml"]).succeeds();
    let job = Job::new(&blocks("docs/guides/pod-does-not-start.md", "sh").concat());
    let printed = job
        .nodegraft()
        .extension(project.path("output/demo/amd64/demo.raw"))
        .passes_on(Tier::Container, Suite::Trixie);
    testkit::assert_contains(
        &printed,
        &[
            "status=composed",
            "runtime.feature.node.kubernetes.io/runsc=true",
        ],
    );
}
