//! The wiring on real nodes, judged by the running containerd.

use std::path::PathBuf;

use crate::harness::{Job, Suite, Tier, repository, shell, tool};
use testkit::{Project, Run, golden, static_elf};

/// Builds an extension from all of a recipe but its first lines, and returns its image.
fn extension(project: &Project, name: &str, recipe: &str) -> PathBuf {
    let file = format!("{name}.yaml");
    project.write(&file, format!("schema: 1\nname: {name}\n{recipe}"));
    project.run(&["build", &file]).succeeds();
    project.path(&format!("output/{name}/amd64/{name}.raw"))
}

/// The nodes run side by side, since they spend much of their time waiting.
pub fn passes_everywhere(job: &Job) {
    let outcomes = std::thread::scope(|scope| {
        let boot = |suite| scope.spawn(move || (suite, job.try_on(Tier::Container, suite)));
        Suite::ALL.map(boot).map(|node| node.join().unwrap())
    });
    let passed = outcomes.map(|(suite, outcome)| {
        println!("{suite:?}:\n{}{}", outcome.stdout, outcome.stderr);
        outcome.code == Some(0)
    });
    assert_eq!(passed, [true; 3], "on {:?}", Suite::ALL);
}

/// `selection` is `long` for the hosts that are marked so, and empty for the others.
pub fn corpus_passes(corpus: &str, selection: &str) {
    let project = Project::new();
    for name in [
        "runsc",
        "containerd-shim-runsc-v1",
        "containerd-shim-wasmtime-v1",
    ] {
        project.write_executable(&format!("files/usr/bin/{name}"), static_elf("amd64", name));
    }
    project.write_executable("files/usr/bin/other-runc", "#!/bin/sh\nexec runc \"$@\"\n");
    let recipe = "
base: {distro: any}
sources: {files: {path: files}}
handlers:
  aaa: {type: runc, binary: /usr/bin/other-runc}
  runsc: {type: gvisor}
  wasm: {type: io.containerd.wasmtime.v1}
";
    let job = Job::new(&format!(
        "python3 -ISu /job/corpus.py /job/corpus.txt {selection}"
    ))
    .file("corpus.py", include_str!("wiring/corpus.py"))
    .file("corpus.txt", corpus)
    .extension(extension(&project, "demo", recipe));
    passes_everywhere(&job);
}

#[test]
fn any_configuration_gains_the_handlers_and_nothing_else() {
    corpus_passes(include_str!("wiring/configurations.txt"), "");
}

#[test]
fn any_command_line_is_kept() {
    corpus_passes(include_str!("wiring/units.txt"), "");
}

#[test]
fn whatever_fails_containerd_runs() {
    let project = Project::new();
    project.write("debug.toml", "debug.address = '/run/debug/debug.sock'\n");
    let recipe = "
base: {distro: any}
handlers: {picky: {type: runc, containerd: {base_runtime_spec: /etc/spec.json}}}
containerd: {dropins: [debug.toml]}
";
    let job = Job::new(include_str!("wiring/failures.sh"));
    passes_everywhere(&job.extension(extension(&project, "demo", recipe)));
}

#[test]
fn a_drop_in_of_either_schema_takes_effect_on_either() {
    let project = Project::new();
    let mut job = Job::new(include_str!("wiring/dropins.sh"));
    let two = ("two", include_str!("wiring/two.toml"));
    for (name, text) in [two, ("three", include_str!("wiring/three.toml"))] {
        project.write(&format!("{name}.toml"), text);
        let recipe = format!(
            "base: {{distro: any}}\nhandlers: {{mine: {{type: runc}}}}\n\
             containerd: {{dropins: [{name}.toml], enable_selinux: false}}\n"
        );
        job = job.extension(extension(&project, name, &recipe));
    }
    // Every key that a real containerd prints is known, and breaks no other version.
    for suite in Suite::ALL {
        let name = suite.name();
        let mut print = tool("chroot");
        print
            .arg(suite.root())
            .args(["containerd", "config", "default"]);
        project.write(
            &format!("{name}.toml"),
            Run::of(&mut print).succeeds().stdout,
        );
        let recipe = format!(
            "base: {{distro: any}}\ncontainerd: {{dropins: [{name}.toml]}}\n\
             allow: [no-containerd-counterpart]\n"
        );
        job = job.extension(extension(&project, name, &recipe));
    }
    passes_everywhere(&job);
}

#[test]
fn extensions_work_side_by_side_from_the_first_boot() {
    let project = Project::new();
    for (unit, service) in [
        ("daemon", "ExecStart=/bin/sleep infinity"),
        (
            "once",
            "Type=oneshot\nExecStart=/bin/sh -c 'echo ran >>/run/once'",
        ),
        ("unlisted", "ExecStart=/bin/true"),
        (
            "early",
            "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sleep 1\n[Unit]\nBefore=containerd.service",
        ),
        (
            "late",
            "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n[Unit]\nAfter=containerd.service",
        ),
    ] {
        let path = format!("units/usr/lib/systemd/system/{unit}.service");
        project.write(&path, format!("[Service]\n{service}\n"));
    }
    for size in ["1", "2"] {
        let text = format!("[plugins.cri]\nmax_container_log_line_size = {size}\n");
        project.write(&format!("{size}.toml"), text);
    }
    let first = "
base: {distro: any}
sources: {units: {path: units}}
units: [daemon.service, once.service, early.service, late.service]
handlers: {one: {type: runc}, shared: {type: runc, options: {Root: /run/shared, SystemdCgroup: true}}}
containerd: {dropins: [1.toml]}
";
    let second = "
base: {distro: any, cgroup_driver: systemd}
handlers: {two: {type: runc}, forced: {type: runc}, shared: {type: runc, options: {Root: /run/shared}}}
containerd: {dropins: [2.toml]}
";
    let reload = r#"
        case $(chroot "$ROOT" systemctl --version) in "systemd 252"*)
          cp nodegraft-reload.service "$ROOT/etc/systemd/system/"
          chroot "$ROOT" systemctl enable nodegraft-reload.service
        esac"#;
    let job = Job::new(include_str!("wiring/extensions.sh"))
        .copy(
            "nodegraft-reload.service",
            repository("overlays/nodegraft-reload.service"),
        )
        .prepare(reload)
        .extension(extension(&project, "first", first))
        .extension(extension(&project, "first-b", second));
    passes_everywhere(&job);
}

/// The extensions of `wiring/starts.sh`: each one's name, handlers and drop-in.
const STARTS: [(&str, &str, &str); 10] = [
    ("a-mute", "", "plugins.cri.stream_idle_timeout = 'x'"),
    ("a-new", "new: {type: runc}", ""),
    ("a-socket", "", "debug.address = '/dev/null/debug.sock'"),
    (
        "gvisor",
        "sandbox: {type: gvisor}, runsc: {type: gvisor}",
        "",
    ),
    (
        "hosts",
        "",
        "plugins.cri.registry.config_path = '/etc/certs.d'",
    ),
    (
        "layers",
        "",
        "plugins.cri.containerd.discard_unpacked_layers = false",
    ),
    (
        "mistyped",
        "",
        "plugins.cri.max_container_log_line_size = 'long'",
    ),
    (
        "picky",
        "picky: {type: runc, containerd: {base_runtime_spec: /etc/absent.json}}",
        "",
    ),
    ("weaker", "sandbox: {type: runc}, other: {type: runc}", ""),
    ("z-new", "new: {type: runc}", ""),
];

/// Runs the cases of `wiring/starts.sh` that `selection` names.
pub fn starts_pass(selection: &str) {
    let project = golden();
    for name in ["runsc", "containerd-shim-runsc-v1"] {
        project.write_executable(&format!("files/usr/bin/{name}"), static_elf("amd64", name));
    }
    let script = format!("{}\n{selection}", include_str!("wiring/starts.sh"));
    let mut job = Job::new(&script).extension(project.path("built/demo/amd64/demo.raw"));
    for (name, handlers, dropin) in STARTS {
        project.write(&format!("{name}.toml"), dropin);
        let mut recipe = format!(
            "base: {{distro: any}}\nhandlers: {{{handlers}}}\ncontainerd: {{dropins: [{name}.toml]}}\n\
             allow: [bad-containerd-setting]\n"
        );
        if name == "gvisor" {
            recipe += "sources: {files: {path: files}}\n";
        }
        job = job.extension(extension(&project, name, &recipe));
    }
    passes_everywhere(&job);
}

#[test]
fn no_node_loses_containerd_and_a_fault_costs_one_extension() {
    starts_pass("quick_cases");
}

#[test]
fn the_composer_and_its_tests_pass_shellcheck() {
    let check = "shellcheck -xa -P SCRIPTDIR overlays/composer/{main,command-line,place}.sh tests/lab/wiring/*.sh";
    shell(&repository(""), check).succeeds();
}
