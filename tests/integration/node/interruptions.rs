//! Runs that are killed, and runs that meet.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::*;
use crate::faults::wait_for;

/// Two versions with enough in them for a kill to land anywhere.
fn with_two_large_versions() -> Project {
    let project = with_root(252);
    for (seed, version) in [(1, "1"), (2, "2")] {
        for index in 0..40 {
            let name = format!("payload-{version}/usr/share/demo/{}", index + 10 * seed);
            project.write(&name, noise(100 * seed + index, 5000));
        }
        build(&project, "demo", version, "");
    }
    project
}

fn node_command(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.command(&[&["node"], arguments, &["--root", "root"]].concat());
    // A killed run cannot delete its copy of the installer.
    command.env("TMPDIR", project.root());
    command
}

fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// Takes the lock that a run holds while it changes the root.
fn lock_root(project: &Project) -> fs::File {
    let root = fs::File::open(project.path("root")).unwrap();
    root.lock().unwrap();
    root
}

/// Kills the installer and its programs too, since they would finish the change on their own.
fn kill_after(project: &Project, arguments: &[&str], delay: Duration) {
    let mut child = start(node_command(project, arguments).process_group(0));
    std::thread::sleep(delay);
    kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
    child.wait().unwrap();
    // The lock comes free when the last of those programs has ended.
    lock_root(project);
}

#[test]
fn a_kill_at_any_point_is_settled_by_the_next_run() {
    const LEAST_ROUNDS: u32 = 6;
    // Multiples of this ratio spread the kills evenly over a run, however many there are.
    const STRIDE: f64 = 0.618;
    for form in FORMS {
        let project = with_two_large_versions();
        let images =
            ["1", "2"].map(|version| project.bytes(&format!("{version}/demo/amd64/demo.raw")));
        let steps = [
            [&["install", "1/demo"], form].concat(),
            [&["install", "2/demo"], form].concat(),
            vec!["remove", "demo"],
        ];
        // The record cannot list the directories above it, so a kill could leave them behind.
        project.write("root/var/lib/own", "");
        let undisturbed = steps.each_ref().map(|step| {
            let started = Instant::now();
            node(&project, step, &[]).succeeds();
            (started.elapsed(), snapshot(&project))
        });
        let mut was_caught_midway = false;
        for round in 1..=60 {
            for (step, (duration, expected)) in steps.iter().zip(&undisturbed) {
                let before = snapshot(&project);
                let share = (f64::from(round) * STRIDE).fract();
                kill_after(&project, step, duration.mul_f64(share));
                was_caught_midway |= ![&before, expected].contains(&&snapshot(&project));
                if let Ok(image) = fs::read(project.path(IMAGE)) {
                    assert!(images.contains(&image));
                }
                let next = node(&project, step, &[]);
                assert!(
                    next.code == Some(0) || next.stderr.contains("not installed"),
                    "{next:?}"
                );
                assert_eq!(&snapshot(&project), expected, "{step:?} in round {round}");
            }
            if was_caught_midway && round >= LEAST_ROUNDS {
                break;
            }
        }
        assert!(was_caught_midway, "no kill fell within a change: {form:?}");
    }
}

/// Starts four installations while the root is locked, and then lets all of them go at once.
fn assert_take_turns(install_command: impl Fn(&Project, &str) -> Command) {
    let project = with_two_large_versions();
    let before = snapshot(&project);
    let held = lock_root(&project);
    let mut children = ["1/demo", "2/demo", "1/demo", "2/demo"]
        .map(|output| start(&mut install_command(&project, output)));
    for child in &mut children {
        wait_for(child, "waiting for another");
    }
    assert_eq!(snapshot(&project), before);
    drop(held);
    for child in children {
        Run::from(child.wait_with_output().unwrap()).succeeds();
    }
    remove(&project, "demo").succeeds();
    assert_eq!(snapshot(&project), before);
}

#[test]
fn runs_at_once_take_turns() {
    for form in FORMS {
        assert_take_turns(|project, output| {
            node_command(project, &[&["install", output], form].concat())
        });
    }
}

#[test]
fn runs_of_the_script_at_once_take_turns() {
    assert_take_turns(|project, output| {
        let script = format!("{output}/install/install.sh");
        let mut shell = Command::new("/bin/sh");
        shell.args([&script, "install", "--root", "root"]);
        shell.current_dir(project.root()).stdin(Stdio::null());
        shell
    });
}
