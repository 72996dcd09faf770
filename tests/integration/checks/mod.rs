//! Each check passes on a good recipe, and finds its fault in a broken one.

mod containerd;
mod files;
mod handlers;
mod hints;
mod host;
mod programs;
mod recipes;
mod selection;

use testkit::elf::Elf;
use testkit::*;

const ROOTFS: &str = "rootfs: root";
const ANY: &str = "distro: any";
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// A recipe whose source `a`, on line 6, is an archive, beside a small Debian root in `root`.
struct Case(Project);

impl std::ops::Deref for Case {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Case {
    fn new(base: &str, items: &[Item], rest: &str) -> Self {
        Self::of_archive(base, "a.tar", tar(&with_a_file(items)), rest)
    }

    fn package(items: &[Item]) -> Self {
        let control = "Package: a\nVersion: 1\nArchitecture: amd64\n";
        Self::of_archive(ROOTFS, "a.deb", deb(control, &with_a_file(items)), "")
    }

    fn of_archive(base: &str, name: &str, bytes: Vec<u8>, rest: &str) -> Self {
        let libc = Elf {
            defines: &["GLIBC_2.2.5", "GLIBC_2.36"],
            ..Elf::default()
        };
        let recipe = format!(
            "schema: 1\nname: demo\narch: amd64\nbase: {{{base}}}\nsources:\n  a: {{path: {name}}}\n{rest}\n"
        );
        let project = Project::new();
        project
            .write("demo.yaml", recipe)
            .write(name, bytes)
            .write(
                "root/etc/os-release",
                "ID=debian\nVERSION_ID=12\nVERSION_CODENAME=bookworm\n",
            )
            .write("root/usr/bin/sh", static_elf("amd64", "sh"))
            .write(
                "root/usr/lib64/ld-linux-x86-64.so.2",
                Elf::default().bytes(),
            )
            .write(&format!("root/{LIBRARIES}/libc.so.6"), libc.bytes());
        for directory in ["bin", "lib", "lib64"] {
            project.symlink(&format!("root/{directory}"), &format!("usr/{directory}"));
        }
        Self(project)
    }

    /// Replaces text that the recipe is known to hold.
    #[track_caller]
    fn edit(&self, old: &str, new: &str) -> &Project {
        let recipe = self.text("demo.yaml");
        assert_contains(&recipe, &[old]);
        self.write("demo.yaml", recipe.replacen(old, new, 1))
    }

    /// The build succeeds, and `check` ends with `status`.
    #[track_caller]
    fn gives(&self, check: &str, status: &str) -> Ended {
        let ended = self.build(&["--json"]).succeeds();
        let outcome = outcome(&ended.json(), check)
            .expect("the check is reported")
            .clone();
        assert_eq!(outcome["status"], status, "{outcome:#}");
        ended
    }

    #[track_caller]
    fn passes(&self, check: &str) {
        self.gives(check, "passed");
    }

    #[track_caller]
    fn is_not_checked(&self, check: &str) {
        self.gives(check, "not-checked");
    }

    #[track_caller]
    fn warns(&self, check: &str, words: &[&str]) {
        self.gives(check, "warned");
        self.build(&[]).succeeds().says(&[check]).says(words);
    }

    #[track_caller]
    fn fails(&self, check: &str, words: &[&str]) {
        let json = self.build(&["--json"]).exits(1).json();
        assert!(outcome(&json, check).is_some(), "{json:#}");
        self.build(&[]).fails(&["allow: [", check]).says(words);
    }
}

fn with_a_file(items: &[Item]) -> Vec<Item> {
    [items, &[Item::file("usr/share/demo/note", "note")]].concat()
}

fn outcome<'a>(json: &'a serde_json::Value, check: &str) -> Option<&'a serde_json::Value> {
    match json {
        _ if json["check"] == check => Some(json),
        serde_json::Value::Array(items) => items.iter().find_map(|item| outcome(item, check)),
        serde_json::Value::Object(fields) => {
            fields.values().find_map(|field| outcome(field, check))
        }
        _ => None,
    }
}

#[test]
fn all_findings_come_at_once_in_order_and_nothing_is_written() {
    let mut items: Vec<_> = (10..35)
        .map(|n| Item::file(&format!("etc/f{n}"), ""))
        .collect();
    items.push(Item::file("usr/bin/a", "").mode(0o4757));
    let case = Case::new(ANY, &items, "");
    let words = [
        "/etc/f19",
        "15 more",
        "allow: [stray-file, setuid-file, world-writable]",
    ];
    let ended = case.build(&[]).fails(&words);
    assert!(!ended.stderr.contains("/etc/f20"));
    assert!(!case.path("output/demo").exists());
}

#[test]
fn a_waiver_covers_only_its_own_check() {
    let items = [Item::file("usr/bin/a", "").mode(0o4757)];
    Case::new(ANY, &items, "allow: [setuid-file]").fails("world-writable", &[]);
    let case = Case::new(
        ANY,
        &items,
        "allow: [setuid-file, world-writable, stray-file]",
    );
    case.gives("setuid-file", "waived");
    case.passes("stray-file");
    assert_eq!(case.image().mode("/usr/bin/a"), 0o4757);
}

#[test]
fn an_unknown_waiver_is_refused() {
    let case = Case::new(ANY, &[], "allow: [shadow-base-files]");
    case.run(&["check", "demo.yaml"])
        .fails(&["demo.yaml:7", "did you mean `shadows-base-file`"]);
}

#[test]
fn the_check_command_does_not_pass_what_needs_the_image() {
    let case = Case::new(ANY, &[Item::file("etc/a", "")], "");
    let json = case
        .run(&["check", "demo.yaml", "--json"])
        .succeeds()
        .json();
    assert_eq!(
        outcome(&json, "stray-file").unwrap()["status"],
        "not-checked"
    );
    assert_eq!(
        outcome(&json, "unpinned-source").unwrap()["status"],
        "passed"
    );
}

#[test]
fn several_architectures_give_the_worst_outcome_and_each_finding_once() {
    let items = [
        Item::executable("usr/bin/a", static_elf("amd64", "")),
        Item::file("opt/a", ""),
    ];
    let case = Case::new(ANY, &items, "");
    case.write(
        "demo.yaml",
        case.text("demo.yaml").replace("amd64", "[amd64, arm64]"),
    );
    let ended = case.build(&[]).fails(&[
        "the image is for arm64",
        "allow: [wrong-architecture, read-only-opt]",
    ]);
    assert_eq!(ended.stderr.matches("has files in /opt").count(), 1);
}
