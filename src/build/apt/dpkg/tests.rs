use super::Script;
use crate::support::text;

/// The links that a script makes, then a `?` before each that cannot be read.
fn links(script: &str) -> String {
    let script = Script::read(&script.replace("UA", "update-alternatives"));
    let mut found = Vec::new();
    for alternative in &script.alternatives {
        for link in [&alternative.link]
            .into_iter()
            .chain(&alternative.followers)
        {
            found.push(format!("{}>{}", link.path, link.target));
        }
    }
    found.extend(
        script
            .unreadable
            .iter()
            .map(|line| format!("?{}", line.link)),
    );
    found.join(" ")
}

#[test]
fn literal_lines_are_read_however_they_are_written() {
    for script in [
        "UA --install /a a /b 10",
        "if [ \"$1\" = configure ]; then UA --quiet \\\n\t--install '/a' \"a\" /\\b -5; fi",
        "case $1 in\n configure|abort-upgrade) /usr/bin/UA --install /a a /b 1 >/dev/null 2>&1 || true;; esac",
        "command -v UA >/dev/null && LC_ALL=C UA --install /a a /b 1 # --slave /c c /d",
        "name=a dir=/\nto=\"${dir}b\"\nUA --install $DPKG_ROOT/$name $name \"$to\" $(priority)",
        "run='UA --install'\nlink() {\n local to=/b\n $run /a a $to 1\n}\nlink",
        "cat <<-'END'\n\tdon't: UA --install /c c /d 1\n\tEND\nUA --install /a a /b 1",
        "# it's UA --install /c c /d 1\necho \"UA --install\"\nUA --remove c \"$old\"\nUA --install /a a /b 1",
        "[ -x /usr/bin/UA -a \"$1\" ] && UA --install /a a /b 1\nx=$(UA --query a)",
    ] {
        assert_eq!(links(script), "/a>/b", "{script}");
    }
}

#[test]
fn loops_over_plain_words_are_unrolled() {
    let script = "tools='a b'\nfor tool in $tools\ndo\n for kind in x y; do\n\
        UA --install /$tool$kind $tool /t 1 --slave /s/${tool}.1 s /u\n done\ndone";
    assert_eq!(
        links(script),
        "/ax>/t /s/a.1>/u /ay>/t /s/a.1>/u /bx>/t /s/b.1>/u /by>/t /s/b.1>/u"
    );
}

#[test]
fn what_only_a_run_would_tell_is_not_guessed() {
    for (script, expected) in [
        ("UA --install /a a \"$(which b)\" 1", "?/a"),
        ("UA --install /a a `which b` 1", "?/a"),
        ("for x in /opt/*; do UA --install /a a $x 1; done", "?/a"),
        ("for x in $(ls); do UA --install /$x $x /b 1; done", "?/$x"),
        (
            "t=/b\nif test; then t=/c; fi\nUA --install /a a $t 1",
            "?/a",
        ),
        ("t=/b\ntest && t=/c\nUA --install /a a $t 1", "?/a"),
        ("t=/b\nt+=c\nUA --install /a a $t 1", "?/a"),
        ("t=/b\nwhile read t; do UA --install /a a $t 1; done", "?/a"),
        ("add() { UA --install /$1 $1 /b 1; }\nadd a", "?/$1"),
        ("UA --quiet $arguments", "?$arguments"),
        ("UA --install /a a /b 1 $(more)", "/a>/b ?$(more)"),
        ("UA --install /a a /b 1 --slave /c c $d", "/a>/b ?/c"),
        ("eval 'UA --install'", "?eval update-alternatives --install"),
        (
            "system('UA', '--install');",
            "?update-alternatives, --install",
        ),
    ] {
        assert_eq!(links(script), expected, "{script}");
    }
}

#[test]
fn a_script_that_would_expand_without_end_is_unreadable() {
    let line = "UA --install /a a /$x 1\n";
    let doubling = format!("x=b\n{}{line}", "x=$x$x\n".repeat(200));
    assert_eq!(links(&doubling), "?/a");
    let loops = "for x in a b c d; do\n".repeat(5000);
    assert!(links(&format!("{loops}{line}{}", "done\n".repeat(5000))).contains("?/a"));
}

#[test]
fn diversions_are_read_but_for_those_of_the_move_into_usr() {
    let script = Script::read(
        "dpkg-divert --package p --add --rename --divert /a.other /a
        dpkg-divert /b --rename
        dpkg-divert --no-rename --divert /lib/c.usr-is-merged --add /lib/c
        dpkg-divert --list /d
        dpkg-divert --remove /e",
    );
    let diversions = script.diversions.iter();
    let moves = text::list(diversions.map(|one| format!("{}>{}", one.from, one.to)));
    assert_eq!(moves, "/a>/a.other, /b>/b.distrib");
    assert_eq!(text::list(&script.restored), "/e");
}
