//! Runs that are killed, and runs that meet.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Instant;

use super::*;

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

#[test]
fn a_kill_at_any_point_is_settled_by_the_next_run() {
    const KILLS: u32 = 6;
    let mut was_cut_short = false;
    for form in FORMS {
        let project = with_two_large_versions();
        let images =
            ["1", "2"].map(|version| project.bytes(&format!("{version}/demo/amd64/demo.raw")));
        let steps = [
            [&["install", "1/demo"], form].concat(),
            [&["install", "2/demo"], form].concat(),
            vec!["remove", "demo"],
        ];
        // The directories that hold the record cannot be in it.
        project.write("root/var/lib/own", "");
        let undisturbed = steps.each_ref().map(|step| {
            let started = Instant::now();
            node(&project, step, &[]).succeeds();
            (started.elapsed(), snapshot(&project))
        });
        for kill in 1..=KILLS {
            for (step, (duration, expected)) in steps.iter().zip(&undisturbed) {
                let mut command =
                    project.command(&[&["node"], &step[..], &["--root", "root"]].concat());
                let mut child = command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
                std::thread::sleep(*duration * kill / KILLS);
                child.kill().unwrap();
                was_cut_short |= child.wait().unwrap().signal() == Some(9);
                if let Ok(image) = fs::read(project.path(IMAGE)) {
                    assert!(images.contains(&image));
                }
                let next = node(&project, step, &[]);
                assert!(
                    next.code == Some(0) || next.stderr.contains("not installed"),
                    "{next:?}"
                );
                assert_eq!(&snapshot(&project), expected, "{step:?} after kill {kill}");
            }
        }
    }
    assert!(was_cut_short, "every run ended before its kill");
}

#[test]
fn runs_at_once_take_turns() {
    for form in FORMS {
        let project = with_two_large_versions();
        let before = snapshot(&project);
        std::thread::scope(|scope| {
            for subject in ["1/demo", "2/demo", "1/demo", "2/demo"] {
                scope.spawn(|| install(&project, subject, form).succeeds());
            }
        });
        remove(&project, "demo").succeeds();
        assert_eq!(snapshot(&project), before);
    }
}
