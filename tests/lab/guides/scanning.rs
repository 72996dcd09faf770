//! grype and syft read the SBOM of real packages, and the image, with the commands that the manual shows.

use serde_json::Value;
use testkit::{Ended, Project, assert_contains};

use super::blocks;
use crate::harness::{GVISOR_RELEASE, Suite, build, debian_repository, repository, shell};

/// The scanners have no network here, and are told to look for no update.
fn scan(project: &Project, script: &str) -> Ended {
    project.write("scan.sh", script);
    let script = "export HOME=$PWD GRYPE_DB_CACHE_DIR=$PWD/db GRYPE_DB_AUTO_UPDATE=false
        export {GRYPE,SYFT}_CHECK_FOR_APP_UPDATE=false
        unshare --net bash -euo pipefail scan.sh";
    shell(project.root(), script).succeeds()
}

fn list<'a>(document: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    document[key].as_array().unwrap().iter()
}

#[test]
fn scanners_know_each_packages_distribution_and_source() {
    let project = Project::new();
    let recipe = format!(
        "schema: 1\nname: gvisor\narch: amd64\nbase: {{distro: debian, release: 13}}
sources:
  runsc: {{gvisor: {GVISOR_RELEASE}}}
  tools: {{apt: [libyajl2, socat], repository: {}}}",
        debian_repository(Suite::Trixie)
    );
    project.write("gvisor.yaml", recipe);
    build(&project, &[]).succeeds();
    let database = repository("tests/lab/guides/vulnerabilities.sh");
    scan(&project, database.to_str().unwrap());
    let mut commands = blocks("docs/supply-chain.md", "sh");
    commands.retain(|block| block.contains("grype ") || block.contains("syft "));
    let shown = scan(&project, &commands.concat());
    assert_eq!(shown.stderr, "");
    // The last of these is in the image alone.
    shown.prints(&["TEST-SOURCE", "socat", "gvisor.dev/gvisor/runsc"]);

    let report = scan(&project, "grype sbom:output/gvisor/sbom.spdx.json -o json").json();
    let describe = |found: &Value| {
        let names = [&found["artifact"]["name"], &found["vulnerability"]["id"]];
        names.map(|name| name.as_str().unwrap()).join(" ")
    };
    let mut found = Vec::from_iter(list(&report, "matches").map(describe));
    found.sort();
    let expected = [
        "gvisor TEST-GVISOR",
        "libyajl2 TEST-SOURCE",
        "stdlib TEST-GO",
    ];
    assert_eq!(found, expected);

    let read = scan(
        &project,
        "syft convert output/gvisor/sbom.spdx.json -o json",
    )
    .json();
    assert_eq!(read["distro"]["id"], "debian");
    assert_eq!(read["distro"]["versionID"], "13");
    let package = |name: &str| list(&read, "artifacts").find(|found| found["name"] == name);
    let yajl = package("libyajl2").unwrap();
    assert_eq!(yajl["metadata"]["source"], "yajl");
    assert_eq!(yajl["licenses"][0]["spdxExpression"], "ISC");
    let gvisor = package("gvisor.dev/gvisor").unwrap();
    assert_eq!(gvisor["type"], "go-module");
    assert_eq!(gvisor["licenses"][0]["spdxExpression"], "Apache-2.0");
    assert_contains(
        &gvisor["cpes"].to_string(),
        &["cpe:2.3:a:google:gvisor:2024"],
    );
}
