//! Builds that are killed, interrupted or run at once.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use testkit::*;

/// A download that takes a while to build, in two versions.
struct Scene {
    project: Project,
    server: Server,
}

type State = (BTreeMap<String, String>, String);

impl Scene {
    fn new() -> Self {
        let project = Project::new();
        let data = noise(1, 1 << 20).repeat(6);
        for version in ["1", "2"] {
            let items = [
                Item::file("usr/share/data", &data),
                Item::file("usr/share/version", version),
            ];
            project.write(&format!("served/{version}.tar"), tar(&items));
        }
        let server = Server::directory(project.path("served"));
        Self { project, server }
    }

    fn choose(&self, version: &str) -> &Project {
        let digest = sha256(self.project.bytes(&format!("served/{version}.tar")));
        self.project.recipe(&format!(
            "sources: {{a: {{url: '{}/{version}.tar', sha256: '{digest}'}}}}",
            self.server.url
        ))
    }

    fn built(&self, version: &str) -> State {
        self.choose(version).build(&[]).succeeds();
        self.state()
    }

    fn state(&self) -> State {
        (
            self.project.digests("output/demo"),
            self.project.text("demo.lock"),
        )
    }

    fn start(&self) -> Child {
        let mut command = self.project.command(&["build", "demo.yaml"]);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    fn litter(&self) -> Vec<String> {
        let entries = ["", "output", "cache/v1/tmp"]
            .into_iter()
            .flat_map(|directory| self.project.path(directory).read_dir().unwrap());
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with('.')).collect()
    }
}

/// Returns once the child has said `word`.
pub fn wait_for(child: &mut Child, word: &str) {
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(
        lines.any(|line| line.unwrap().contains(word)),
        "it never said `{word}`"
    );
}

#[test]
fn a_kill_at_any_point_leaves_one_whole_version_and_the_next_run_clears_up() {
    const STEPS: u32 = 8;
    let scene = Scene::new();
    let started = Instant::now();
    let new = scene.built("2");
    let duration = started.elapsed();
    let old = scene.built("1");
    let mut was_cut_short = false;
    for step in 0..=STEPS {
        std::fs::remove_dir_all(scene.project.path("cache")).unwrap();
        scene.choose("2");
        let mut child = scene.start();
        match step {
            STEPS => wait_for(&mut child, "writing"),
            _ => std::thread::sleep(duration * step / STEPS),
        }
        child.kill().unwrap();
        let was_killed = child.wait().unwrap().signal() == Some(Signal::KILL.as_raw());
        // The first kill comes before the build has done anything.
        was_cut_short |= was_killed && step > 0;
        let (output, lock) = scene.state();
        assert!(
            output == old.0 || output == new.0,
            "step {step}: {output:#?}"
        );
        assert!(lock == old.1 || lock == new.1, "step {step}: {lock}");
        assert_eq!(scene.built("2"), new);
        assert_eq!(scene.litter(), [""; 0], "step {step}");
        scene.built("1");
    }
    assert!(was_cut_short, "every build ended before its kill");
}

#[test]
fn what_a_killed_run_left_goes_with_the_next() {
    let scene = Scene::new();
    for name in [
        "output/.demo.nodegraft-partial/half",
        "output/.other.nodegraft-partial/half",
        "cache/v1/tmp/.tmpHalf",
        ".demo.lock.nodegraft-partial",
    ] {
        scene.project.write(name, "half");
    }
    assert!(!scene.built("1").0.contains_key("half"));
    assert_eq!(scene.litter(), [""; 0]);
}

#[test]
fn ctrl_c_clears_up_at_once() {
    let scene = Scene::new();
    let old = scene.built("1");
    // xz keeps the writers busy for long enough.
    let project = scene.choose("2");
    project.write(
        "demo.yaml",
        project.text("demo.yaml") + "outputs: {sysext: {compression: xz}}\n",
    );
    let mut child = scene.start();
    wait_for(&mut child, "writing");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert_eq!(scene.state(), old);
    assert_eq!(scene.litter(), [""; 0]);
}

#[test]
fn builds_on_one_cache_and_one_output_take_turns() {
    let scene = Scene::new();
    scene.choose("1");
    std::fs::create_dir(scene.project.path("output")).unwrap();
    let held = std::fs::File::open(scene.project.path("output")).unwrap();
    held.lock().unwrap();
    let mut children = [scene.start(), scene.start()];
    children
        .iter_mut()
        .for_each(|child| wait_for(child, "waiting for another run"));
    drop(held);
    for child in children {
        Run::from(child.wait_with_output().unwrap()).succeeds();
    }
    assert_eq!(scene.litter(), [""; 0]);
    assert_eq!(scene.state(), scene.built("1"));
}
