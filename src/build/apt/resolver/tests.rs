use std::sync::Arc;

use super::*;
use crate::build::apt::catalog::Suite;
use crate::build::apt::index::Index;
use crate::support::arch::Arch;
use crate::support::error::{Location, SourceText};
use crate::support::text;

/// Packages are written as `NAME VERSION; Field: value; …`.
fn suite(packages: &[&str]) -> Suite {
    let stanzas = packages.iter().map(|package| {
        let (name, rest) = package.split_once(' ').unwrap();
        let rest = rest.replace("; ", "\n");
        format!("Package: {name}\nVersion: {rest}\nArchitecture: amd64\n\n")
    });
    Suite {
        origin: String::new(),
        name: String::new(),
        is_automatic: true,
        is_fallback: false,
        indexes: vec![Index::of_text(&stanzas.collect::<String>())],
    }
}

/// The chosen packages, or the error. A name after a `-` goes into `without`.
/// The base has what every node of the first suite has.
fn outcome(suites: &[Suite], words: &str) -> String {
    let file = Arc::new(SourceText {
        path: "a.yaml".into(),
        text: String::new(),
    });
    let at = Location { file, span: 0..0 };
    let (without, wanted): (Vec<_>, Vec<_>) =
        words.split(' ').partition(|word| word.starts_with('-'));
    let request = |text| Located {
        value: Relation::requested(text, Arch::Amd64).unwrap(),
        at: at.clone(),
    };
    let demand = Demand {
        wanted: wanted.into_iter().map(request).collect(),
        without: without.iter().map(|word| word[1..].to_owned()).collect(),
        tolerates_conflicts: false,
    };
    let catalog = Catalog(suites.iter().collect());
    let base = Catalog(vec![&suites[0]]).minimal_system().unwrap();
    match resolve(&catalog, &base, &demand).unwrap() {
        Ok(Choice { packages, .. }) => {
            text::list(packages.items().iter().map(|one| &one.package.identity))
        }
        Err(Unmet { error, .. }) => format!("{error} ({})", error.report().hint.as_ref().unwrap()),
    }
}

#[test]
fn dependencies_are_chosen_as_apt_would() {
    let cases: &[(&[&str], &str, &str)] = &[
        (
            &[
                "a 1; Depends: b; Pre-Depends: c; Recommends: d",
                "b 1",
                "c 1",
                "d 1",
            ],
            "a",
            "a 1, c 1, b 1",
        ),
        (&["a 1; Depends: b", "b 1; Depends: a"], "a", "a 1, b 1"),
        (&["a 1.9", "a 1.10", "a 1.10~rc1"], "a", "a 1.10"),
        (&["a 1", "a 2"], "a=1 a", "a 1"),
        (
            &["a 1; Depends: b:any (<< 3)", "b 1", "b 2", "b 3"],
            "a",
            "a 1, b 2",
        ),
        (&["a 1; Depends: b | c", "b 1", "c 1"], "a", "a 1, b 1"),
        (&["a 1; Depends: b | c", "b 1", "c 1"], "a c", "a 1, c 1"),
        (&["a 1; Depends: b | c, c", "b 1", "c 1"], "a", "a 1, c 1"),
        (
            &["a 1; Depends: b | c", "b 1", "c 1; Essential: yes"],
            "a",
            "a 1",
        ),
        (
            &["a 1; Depends: b | c", "b 1; Depends: d, gone", "c 1", "d 1"],
            "a",
            "a 1, c 1",
        ),
        (
            &[
                "a 1; Depends: v",
                "b 1; Provides: v",
                "c 1; Provides: v; Priority: standard",
            ],
            "a",
            "a 1, c 1",
        ),
        (
            &[
                "a 1; Depends: v (>= 2)",
                "b 9; Provides: v",
                "c 1; Provides: v (= 2)",
            ],
            "a",
            "a 1, c 1",
        ),
        (&["b 1; Provides: v"], "v", "b 1"),
        (
            &["a 1; Depends: b, d", "b 1; Depends: c | d", "c 1", "d 1"],
            "a",
            "a 1, b 1, d 1",
        ),
        (&["a 1; Priority: required"], "a", "a 1"),
        (
            &["a 1; Depends: b", "b 1", "e 1; Essential: yes; Depends: b"],
            "a",
            "a 1",
        ),
        (
            &[
                "a 1; Depends: b",
                "b 1",
                "c 1",
                "e 1; Essential: yes; Depends: b | c",
            ],
            "a",
            "a 1, b 1",
        ),
        (
            &["a 1; Depends: b, c", "b 1", "b 2", "c 1; Depends: b (= 1)"],
            "a",
            "a 1, b 1, c 1",
        ),
        (
            &["a 2; Architecture: arm64", "a 1; Architecture: all"],
            "a",
            "a 1",
        ),
    ];
    for (packages, wanted, expected) in cases {
        assert_eq!(
            outcome(&[suite(packages)], wanted),
            *expected,
            "{packages:?}"
        );
    }
}

#[test]
fn conflicts_and_without_steer_the_choice() {
    let cases: &[(&[&str], &str, &str)] = &[
        (&["a 2; Breaks: b (<< 2)", "a 1", "b 1"], "a b", "a 1, b 1"),
        (
            &["a 1; Depends: b; Breaks: b (>= 2)", "b 1", "b 2"],
            "a",
            "a 1, b 1",
        ),
        (
            &[
                "a 1; Depends: b | c",
                "b 1",
                "c 1",
                "e 1; Essential: yes; Conflicts: b",
            ],
            "a",
            "a 1, c 1",
        ),
        (&["a 1; Provides: v; Conflicts: v"], "a", "a 1"),
        (
            &["a 1; Depends: b (>= 9)", "b 1; Depends: c", "c 1"],
            "a -b",
            "a 1",
        ),
        (
            &["a 1; Depends: b, c", "b 1; Depends: c", "c 1"],
            "a -b",
            "a 1, c 1",
        ),
        (
            &["a 1; Depends: v", "b 1; Provides: v", "c 1; Provides: v"],
            "a -c",
            "a 1",
        ),
        (&["a 1; Depends: adduser", "adduser 1"], "a", "a 1"),
        (
            &["a 1; Depends: adduser", "adduser 1"],
            "a adduser",
            "a 1, adduser 1",
        ),
    ];
    for (packages, wanted, expected) in cases {
        let found = outcome(&[suite(packages)], wanted);
        assert_eq!(found, *expected, "{packages:?}");
    }
}

#[test]
fn backports_give_only_what_nothing_else_can() {
    let main = suite(&["a 1", "lib 1", "tool 1"]);
    let mut backports = suite(&["a 2; Depends: lib (>= 2), tool", "lib 2", "tool 2"]);
    backports.is_automatic = false;
    let suites = [main, backports];
    assert_eq!(outcome(&suites, "a"), "a 1");
    assert_eq!(outcome(&suites, "a=2"), "a 2, lib 2, tool 1");
}

#[test]
fn an_assumed_package_is_replaced_only_by_name_and_then_satisfies_nothing() {
    let suites = [
        suite(&["lib 1; Essential: yes"]),
        suite(&[
            "a 1; Depends: lib (>= 2)",
            "b 1; Depends: lib (= 1)",
            "lib 2",
        ]),
    ];
    for (wanted, expected) in [
        ("a", "a 1 needs lib (>= 2): the base has lib 1"),
        ("a lib", "a 1, lib 2"),
        ("b lib", "b 1 needs lib (= 1): lib 2 is needed too"),
    ] {
        let found = outcome(&suites, wanted);
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn failures_say_why() {
    let suites = [suite(&[
        "socat 1; Depends: b",
        "b 2; Depends: c (>= 2) | d",
        "c 1; Provides: v",
        "e 1; Provides: v",
        "e 2",
    ])];
    for (wanted, expected) in [
        (
            "socat",
            "socat 1 -> b 2 needs c (>= 2) | d: the repositories have c 1",
        ),
        (
            "sokat",
            "there is no package `sokat` (did you mean `socat`?)",
        ),
        (
            "e=3",
            "there is no package `e (= 3)` (the repositories have e 1, e 2)",
        ),
        (
            "v",
            "`v` is a virtual package (name one that provides it: c, e)",
        ),
        ("e=1 e=2", "both `e 1` and `e (= 2)` are asked for"),
    ] {
        let found = outcome(&suites, wanted);
        assert!(found.starts_with(expected), "{found}");
    }
}
