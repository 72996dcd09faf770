//! Large inputs give the right image. How their time grows is measured by `benches/growth`.

use std::process::Command;

use testkit::*;

use crate::archives::project_with;

#[test]
fn a_thousand_sources_need_no_more_than_256_open_files() {
    let project = Project::new();
    let content = |number: u64| noise(number, if number % 100 == 99 { 300_000 } else { 10 });
    let mut recipe = "outputs: {sysext: {}}\nsources:\n".to_owned();
    for number in 0..1000 {
        project.write(&format!("in/{number}"), content(number));
        recipe += &format!("  s{number}: {{path: in/{number}, files: [{{to: /usr/share/}}]}}\n");
    }
    project.recipe(&recipe);
    let script = "ulimit -n 256 && exec \"$0\" build demo.yaml --cache-dir cache";
    // The second build reads what the first has cached.
    for output in ["cold", "warm"] {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!("{script} -o {output}"), nodegraft()]);
        Run::of(command.env_clear().current_dir(project.root())).succeeds();
        let image = Image::read(&project.path(&format!("{output}/demo/amd64/demo.raw")));
        for number in 0..1000 {
            assert!(image.bytes(&format!("/usr/share/{number}")) == content(number));
        }
    }
}

#[test]
fn each_of_many_rules_and_globs_takes_its_own_files() {
    let project = Project::new();
    let (mut items, mut rules, mut exclude, mut modes) = (vec![], vec![], vec![], vec![]);
    for number in 0..300 {
        for name in ["kept", "excluded"] {
            items.push(Item::file(
                &format!("top/{number}/{name}"),
                number.to_string(),
            ));
        }
        let from = ["top/N/", "top/N/*", "**/N/{kept,excluded}"][number % 3];
        let from = from.replace('N', &number.to_string());
        rules.push(format!("{{from: '{from}', to: /usr/share/{number}/}}"));
        exclude.push(format!("'*/{number}/ex*'"));
        modes.push(format!("'/usr/*/{number}/*': '06{}4'", number % 2 * 4));
    }
    let [rules, exclude, modes] = [rules, exclude, modes].map(|list| list.join(", "));
    project.write("a.tar", tar(&items)).recipe(&format!(
        "sources: {{a: {{path: a.tar, files: [{rules}], exclude: [{exclude}], modes: {{{modes}}}}}}}"
    ));
    project.build(&[]).succeeds();
    let image = project.image();
    assert_eq!(image.payload().len(), 300);
    for number in 0..300 {
        let path = format!("/usr/share/{number}/kept");
        assert_eq!(image.text(&path), number.to_string());
        assert_eq!(image.mode(&path), [0o604, 0o644][number % 2]);
    }
}

#[test]
fn a_deep_tree_is_placed_through_its_links() {
    let directory = |level: usize| format!("usr/share{}", "/d".repeat(level));
    let mut items = Vec::new();
    for level in 0..250 {
        items.push(Item::file(
            &format!("{}/file", directory(level)),
            level.to_string(),
        ));
        items.push(Item::symlink(&format!("{}/link", directory(level)), "d"));
        items.push(Item::file(
            &format!("{}/link/through", directory(level)),
            level.to_string(),
        ));
    }
    let project = project_with(&tar(&items));
    project.build(&[]).succeeds();
    let image = project.image();
    for level in 0..250 {
        assert_eq!(
            image.text(&format!("/{}/file", directory(level))),
            level.to_string()
        );
        assert_eq!(
            image.text(&format!("/{}/through", directory(level + 1))),
            level.to_string()
        );
    }
}

#[test]
fn a_link_that_comes_later_redirects_a_directory_that_was_looked_up_before() {
    let items = [
        Item::symlink("usr/share/a", "b/file"),
        Item::symlink("usr/share/b", "c"),
        Item::file("usr/share/b/file", ""),
    ];
    let project = project_with(&tar(&items));
    project.build(&[]).succeeds();
    let names = ["a -> b/file", "b -> c", "c/file"];
    assert_eq!(
        project.image().payload(),
        names.map(|name| format!("/usr/share/{name}"))
    );
}

#[test]
fn thousands_of_bare_digests_that_agree_verify_the_file() {
    let archive = tar(&[Item::file("usr/share/a", "a")]);
    let project = Project::new();
    project
        .write(
            "served/sums",
            format!("{}\n", sha256(&archive)).repeat(4000),
        )
        .write("served/a.tar", archive);
    let url = Server::directory(project.path("served")).url;
    project.recipe(&format!(
        "sources: {{a: {{url: '{url}/a.tar', checksums: '{url}/sums'}}}}"
    ));
    project.build(&[]).succeeds();
    assert_eq!(project.image().text("/usr/share/a"), "a");
}

#[test]
fn a_file_past_the_limit_is_refused_without_being_read() {
    let project = Project::new();
    // The file is one hole, and nothing could hash it within a test.
    let file = std::fs::File::create(project.path("huge")).unwrap();
    file.set_len(1 << 40).unwrap();
    for source in ["path: huge", "path: huge, unpack: false"] {
        project
            .recipe(&format!(
                "sources: {{a: {{{source}, files: [{{to: /usr/share/}}]}}}}"
            ))
            .build(&["--max-unpacked", "500GiB"])
            .fails(&["limit of 500 GiB", "--max-unpacked"]);
    }
}
