//! What each command prints when it succeeds and when it fails, so that a change of wording shows in review.
//!
//! `INSTA_UPDATE=always cargo test transcripts` writes the snapshots again.

use std::collections::BTreeSet;
use std::fmt::Write;

use testkit::mock_registry::Registry;
use testkit::{Project, static_elf};

const RECIPE: &str = "schema: 1
name: demo
version: \"1\"
arch: amd64
base: {distro: any}
sources:
  crun: {path: crun, files: [{to: /usr/bin/crun}]}
handlers:
  crun: {type: runc, binary: /usr/bin/crun}
";

/// The references of these commands are tested elsewhere, and too long to review here.
const LONG_OUTPUT: [&str; 3] = ["completions", "man", "schema"];
/// These commands succeed only with libguestfs and QEMU, so the lab checks what they print then.
const NEED_THE_LAB: [&str; 2] = ["bake", "test"];

/// Each line runs in turn, and must end with its status. `REGISTRY` stands for a repository on loopback.
const RUNS: &[(i32, &str)] = &[
    (0, "init"),
    (1, "init"),
    (0, "check demo.yaml"),
    (1, "check misspelt.yaml"),
    (0, "lock demo.yaml"),
    (1, "lock gvisor.yaml --offline"),
    (0, "outdated demo.yaml"),
    (1, "outdated demo.yaml --source cron"),
    (0, "update demo.yaml"),
    (1, "update misspelt.yaml"),
    (0, "build demo.yaml"),
    (0, "build newer.yaml -o newer"),
    (1, "build no-binary.yaml"),
    (0, "bundle demo.yaml -o demo.tar"),
    (1, "bundle demo.yaml -o newer.yaml"),
    (0, "inspect output/demo"),
    (1, "inspect demo.yaml"),
    (0, "verify output/demo"),
    (1, "verify output/demo --rebuild newer.yaml"),
    (0, "diff output/demo newer/demo"),
    (0, "diff output newer --markdown"),
    (1, "diff output/demo absent"),
    (0, "push output/demo REGISTRY:1"),
    (1, "push newer/demo REGISTRY:1"),
    (0, "pull REGISTRY:1 -o pulled"),
    (1, "pull REGISTRY:9 -o pulled"),
    (0, "publish output/demo site --url https://example.org/site"),
    (1, "publish output/demo site --url example.org"),
    (0, "node status --root root"),
    (1, "node install absent --root root"),
    (1, "bake output/demo --disk crun -o node.raw"),
    (1, "test --disk absent.qcow2"),
    (0, "cache prune --all"),
    (1, "cache info --cache-dir demo.yaml"),
    (0, "schema"),
    (2, "schema demo.yaml"),
    (0, "completions bash"),
    (2, "completions cmd"),
    (0, "man"),
    (2, "man build"),
];

fn project() -> Project {
    let project = Project::new();
    project
        .write_executable("crun", static_elf("amd64", "crun"))
        .write("demo.yaml", RECIPE)
        .write("newer.yaml", RECIPE.replace("\"1\"", "\"2\""))
        .write("misspelt.yaml", RECIPE.replace("handlers", "handler"))
        .write(
            "no-binary.yaml",
            RECIPE.replace(", binary: /usr/bin/crun", ""),
        )
        .write("root/usr/lib/os-release", "ID=debian\nVERSION_ID=13\n");
    project
}

fn command_of(line: &str) -> &str {
    line.split(' ').next().unwrap()
}

#[test]
fn each_command_prints_what_its_snapshot_shows() {
    let (project, registry) = (project(), Registry::start());
    let repository = registry.reference("demo");
    let mut transcript = String::new();
    for &(status, line) in RUNS {
        let filled = line.replace("REGISTRY", &repository);
        let mut ended = project
            .run(&Vec::from_iter(filled.split(' ')))
            .exits(status);
        if status == 0 && LONG_OUTPUT.contains(&command_of(line)) {
            ended.stdout = ended
                .stdout
                .lines()
                .take(2)
                .flat_map(|line| [line, "\n"])
                .collect();
        }
        writeln!(transcript, "$ nodegraft {line}").unwrap();
        for line in ended.stderr.lines() {
            writeln!(transcript, "{}", format!("stderr: {line}").trim_end()).unwrap();
        }
        writeln!(transcript, "{}exit {status}\n", ended.stdout).unwrap();
    }
    let transcript = transcript.replace(project.root().to_str().unwrap(), "[project]");
    let filters = vec![
        (r"127\.0\.0\.1:\d+", "[registry]"),
        ("[0-9a-f]{12,}", "[digest]"),
        (r"\.tmp\w{6}", "[scratch]"),
        (r"[\d.]+ (B|bytes|[KM]iB)\b", "[size]"),
        (r" +\[size\]", " [size]"),
        (env!("CARGO_PKG_VERSION"), "[version]"),
    ];
    insta::with_settings!({filters => filters, omit_expression => true}, {
        insta::assert_snapshot!("commands", transcript);
    });
}

#[test]
fn every_command_has_a_success_and_a_failure() {
    let help = Project::new().run(&["--help"]).succeeds().stdout;
    let (_, listed) = help.split_once("Commands:\n").unwrap();
    let lines = listed.lines().take_while(|line| !line.is_empty());
    let names = lines.map(|line| command_of(line.strip_prefix("  ").unwrap()));
    let commands: BTreeSet<_> = names.filter(|name| !["", "help"].contains(name)).collect();
    for succeeds in [true, false] {
        let runs = RUNS.iter().filter(|(status, _)| (*status == 0) == succeeds);
        let mut covered: BTreeSet<_> = runs.map(|(_, line)| command_of(line)).collect();
        covered.extend(NEED_THE_LAB.into_iter().filter(|_| succeeds));
        assert_eq!(covered, commands);
    }
}
