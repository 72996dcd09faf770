//! The command line itself.

use testkit::Project;

#[test]
fn a_wrong_command_line_exits_2() {
    let project = Project::new();
    for arguments in [
        &["--jobs", "0", "schema"][..],
        &["biuld"],
        &[],
        &["push"],
        &["build", "a.yaml", "--arch", "mips"],
    ] {
        let ended = project.run(arguments).exits(2);
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn a_bad_mirror_is_not_repeated() {
    let run = Project::new().run(&["schema", "--mirror", "https://me:hunter2@example.org"]);
    assert!(!run.exits(2).says(&["FROM=TO"]).stderr.contains("hunter2"));
}
