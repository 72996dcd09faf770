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

fn passes_everywhere(job: &Job) {
    let passed = Suite::ALL.map(|suite| {
        let outcome = job.try_on(Tier::Container, suite);
        println!("{suite:?}:\n{}{}", outcome.stdout, outcome.stderr);
        outcome.code == Some(0)
    });
    assert_eq!(passed, [true; 3], "on {:?}", Suite::ALL);
}

fn corpus_passes(corpus: &str) {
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
    let job = Job::new("python3 -ISu /job/corpus.py /job/corpus.txt")
        .file("corpus.py", include_str!("wiring/corpus.py"))
        .file("corpus.txt", corpus)
        .extension(extension(&project, "demo", recipe));
    passes_everywhere(&job);
}

#[test]
fn any_configuration_gains_the_handlers_and_nothing_else() {
    corpus_passes(include_str!("wiring/configurations.txt"));
}

#[test]
fn any_command_line_is_kept() {
    corpus_passes(include_str!("wiring/units.txt"));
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
units: [daemon.service, once.service]
handlers: {one: {type: runc}, shared: {type: runc, options: {NoNewKeyring: true}}}
containerd: {dropins: [1.toml]}
";
    let second = "
base: {distro: any, cgroup_driver: systemd}
handlers: {two: {type: runc}, forced: {type: runc}, shared: {type: runc, options: {Root: /run/second}}}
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

/// A node runs the newest composer that it has, on the data of every extension.
#[test]
fn an_extension_of_the_first_release_works_beside_a_new_one() {
    let project = golden();
    let script = r#"
        systemctl daemon-reload
        restart_containerd
        equal "$(cri handlers)" 'new runc runsc'
        equal "$(cri status | json '[size for key, size in j["config"].items() if key.startswith("maxContainerLog")]')" '[4096]'"#;
    let recipe = "base: {distro: any}\nhandlers: {new: {type: runc}}\n";
    let job = Job::new(script)
        .extension(project.path("built/demo/amd64/demo.raw"))
        .extension(extension(&project, "new", recipe));
    passes_everywhere(&job);
}

#[test]
fn the_composer_and_its_tests_pass_shellcheck() {
    let check = "shellcheck -x -P SCRIPTDIR overlays/composer/*.sh tests/lab/wiring/*.sh";
    shell(&repository(""), check).succeeds();
}
