//! The composer's awk, on generated dumps and under three awks, judged by a real TOML parser.

use std::fmt::Write;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use toml::{Table, Value};

use crate::harness::{repository, tool};
use testkit::{Project, Run};

const AWKS: [&[&str]; 3] = [&["mawk"], &["gawk", "--posix"], &["busybox", "awk"]];
const PROGRAM: &str = "toml instructions dump driver meanings conflicts registries compose";
const DATA: &str = "/usr/lib/nodegraft/v1/demo";

fn text() -> impl Strategy<Value = String> {
    let pieces = vec![
        "a",
        "runsc",
        "options",
        ".",
        " ",
        "\t",
        "\n",
        "\"",
        "\"\"\"",
        "'",
        "'''",
        "\\",
        "#",
        "=",
        "[",
        "]",
        "{",
        "}",
        ",",
        "&",
        "%s",
        "é",
        "\u{1c}",
        "\n[plugins]\n",
        "version = 9",
    ];
    vec(prop::sample::select(pieces), 0..4).prop_map(|pieces| pieces.concat())
}

fn table_of(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Table> {
    btree_map(text(), value, 0..5).prop_map(|map| map.into_iter().collect())
}

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        4 => text().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<bool>().prop_map(Value::from),
        1 => (-1e9..1e9).prop_map(Value::Float),
        1 => Just(Value::Datetime("1979-05-27T07:32:00Z".parse().unwrap())),
    ];
    scalar.prop_recursive(4, 40, 4, |inner| {
        prop_oneof![
            1 => vec(inner.clone(), 0..4).prop_map(Value::from),
            1 => vec(table_of(inner.clone()), 1..3).prop_map(Value::from),
            3 => table_of(inner).prop_map(Value::from),
        ]
    })
}

/// Writes TOML, and takes each choice between legal spellings from a list.
struct Speller<'a> {
    choices: std::iter::Cycle<std::slice::Iter<'a, u8>>,
    text: String,
}

impl Speller<'_> {
    fn choose(&mut self, count: u8) -> u8 {
        self.choices.next().unwrap() % count
    }

    fn pick(&mut self, spellings: &[&'static str]) -> &'static str {
        spellings[usize::from(self.choose(spellings.len() as u8))]
    }

    fn string(&mut self, text: &str) -> String {
        let is_literal = !text.contains(['\'', '\n', '\u{1c}']);
        match self.choose(2) {
            0 if is_literal => format!("'{text}'"),
            _ => serde_json::to_string(text).unwrap(),
        }
    }

    fn path(&mut self, keys: &[&str]) -> String {
        let dot = self.pick(&[".", " . "]);
        let spell = |key: &&str| {
            let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric());
            match self.choose(3) {
                1.. if is_bare => key.to_string(),
                _ => self.string(key),
            }
        };
        keys.iter().map(spell).collect::<Vec<_>>().join(dot)
    }

    fn inline(&mut self, value: &Value) -> String {
        match value {
            Value::String(text) => match self.choose(4) {
                0 if !text.contains("'''") && !text.contains('\u{1c}') => format!("'''\n{text}'''"),
                1 => {
                    let escaped = text.replace('\\', r"\\").replace('\u{1c}', r"\u001C");
                    format!("\"\"\"\n{}\"\"\"", escaped.replace("\"\"", "\\\"\""))
                }
                _ => self.string(text),
            },
            Value::Array(items) => {
                let gap = self.pick(&["", " ", "\n  ", " # ] ' \"\n"]);
                let items = items
                    .iter()
                    .map(|item| format!("{},{gap}", self.inline(item)));
                format!("[{gap}{}]", items.collect::<String>())
            }
            Value::Table(table) => {
                let pair = |(key, item): (&String, _)| {
                    format!("{} = {}", self.path(&[key]), self.inline(item))
                };
                format!(
                    "{{ {} }}",
                    table.iter().map(pair).collect::<Vec<_>>().join(", ")
                )
            }
            scalar => scalar.to_string(),
        }
    }

    fn line(&mut self, line: &str) {
        let (indent, end) = (
            self.pick(&["", "  ", "\t"]),
            self.pick(&["", " ", " # [x] '", "\n"]),
        );
        writeln!(self.text, "{indent}{line}{end}").unwrap();
    }

    fn pair(&mut self, keys: &[&str], value: &Value) {
        match value {
            Value::Table(table) if !table.is_empty() && self.choose(2) == 0 => {
                for (key, item) in table {
                    self.pair(&[keys, &[key]].concat(), item);
                }
            }
            _ => {
                let (key, equals) = (self.path(keys), self.pick(&["=", " = "]));
                let value = self.inline(value);
                self.line(&format!("{key}{equals}{value}"));
            }
        }
    }

    fn table(&mut self, path: &[&str], table: &Table) {
        let mut sections = Vec::new();
        for (key, value) in table {
            let (brackets, tables) = match value {
                Value::Table(table) => (1, Some(vec![table])),
                Value::Array(items) => (2, items.iter().map(Value::as_table).collect()),
                _ => (0, None),
            };
            match tables.filter(|tables: &Vec<_>| !tables.is_empty() && self.choose(4) > 0) {
                Some(tables) => {
                    sections.extend(tables.into_iter().map(|table| (key, brackets, table)))
                }
                None => self.pair(&[key], value),
            }
        }
        for (key, brackets, table) in sections {
            let path = [path, &[key]].concat();
            let name = self.path(&path);
            self.line(&format!(
                "{}{name}{}",
                "[".repeat(brackets),
                "]".repeat(brackets)
            ));
            self.table(&path, table);
        }
    }
}

fn at<'a>(table: &'a mut Table, path: &[&str]) -> &'a mut Table {
    path.iter().fold(table, |table, key| {
        let entry = table.entry(*key).or_insert_with(|| Table::new().into());
        entry.as_table_mut().unwrap()
    })
}

/// A project that holds the data directory of an extension, as `demo/`.
fn extension() -> Project {
    let project = Project::new();
    let dropin = r#"
        version = 2
        grpc.address = "/run/moved.sock"
        [plugins."io.containerd.grpc.v1.cri".registry.mirrors]
        'it"s \.x'.endpoint = ["&\n\\1"]
    "#;
    project.write("dropin.toml", dropin);
    project.recipe("handlers: {mine: {type: runc}}\ncontainerd: {dropins: [dropin.toml]}\n");
    project.build(&[]).succeeds();
    let image = project.image();
    for schema in 2..=4 {
        let file = format!("containerd.{schema}");
        project.write(
            &format!("demo/{file}"),
            image.text(&format!("{DATA}/{file}")),
        );
    }
    project
}

/// A dump with `other` in it, and what composing must make of it.
fn case(schema: i64, is_systemd: bool, other: &Table) -> (Table, Table) {
    let (runtime, images) = match schema {
        2 => ("io.containerd.grpc.v1.cri", "io.containerd.grpc.v1.cri"),
        _ => (
            "io.containerd.cri.v1.runtime",
            "io.containerd.cri.v1.images",
        ),
    };
    let grpc: &[_] = match schema {
        ..4 => &["grpc"],
        _ => &["plugins", "io.containerd.server.v1.grpc"],
    };
    let containerd = ["plugins", runtime, "containerd"];
    let mine = ["plugins", runtime, "containerd", "runtimes", "mine"];
    let mirror = ["plugins", images, "registry", "mirrors", r#"it"s \.x"#];
    let runc = toml::toml! {
        runtime_type = "io.containerd.runc.v2"
        options.SystemdCgroup = is_systemd
    };

    let mut dump = other.clone();
    dump.insert("version".into(), schema.into());
    at(&mut dump, &containerd).insert("default_runtime_name".into(), "runc".into());
    at(at(&mut dump, &containerd), &["runtimes", "runc"]).extend(runc.clone());
    at(&mut dump, &mine).extend(other.clone());
    at(&mut dump, &mirror).extend(other.clone());
    at(&mut dump, &mirror).insert("endpoint".into(), vec!["old"].into());
    at(&mut dump, grpc).insert("address".into(), "/run/old.sock".into());

    let mut composed = dump.clone();
    dump.insert(
        "imports".into(),
        vec!["/etc/containerd/conf.d/*.toml"].into(),
    );
    *at(&mut composed, &mine) = runc;
    at(&mut composed, &mirror).insert("endpoint".into(), vec!["&\n\\1"].into());
    at(&mut composed, grpc).insert("address".into(), "/run/moved.sock".into());
    (dump, composed)
}

fn compose(project: &Project, awk: &[&str]) -> Run {
    let mut command = tool(awk[0]);
    command.args(&awk[1..]).current_dir(project.root());
    for name in PROGRAM.split(' ') {
        command
            .arg("-f")
            .arg(repository(&format!("overlays/composer/{name}.awk")));
    }
    command.envs([
        ("LC_ALL", "C"),
        ("COMPOSED", "composed.toml"),
        ("CTR", "ctr"),
        ("CONFIG", "own.toml"),
    ]);
    command.stdin(std::fs::File::open(project.path("dump.toml")).unwrap());
    Run::of(command.arg("demo"))
}

#[test]
fn composing_changes_what_the_extension_names_and_nothing_else() {
    let project = extension();
    let mut runner = TestRunner::new(Config {
        cases: 150,
        max_shrink_iters: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    // Schema 5 stands for a containerd that is newer than the extension.
    let cases = (
        2..=5_i64,
        any::<bool>(),
        table_of(value()),
        vec(any::<u8>(), 97),
    );
    let outcome = runner.run(&cases, |(schema, is_systemd, other, choices)| {
        let (dump, expected) = case(schema, is_systemd, &other);
        let (choices, text) = (choices.iter().cycle(), String::new());
        let mut speller = Speller { choices, text };
        speller.table(&[], &dump);
        let text = speller.text;
        prop_assert_eq!(text.parse::<Table>(), Ok(dump), "the test's own TOML:\n{}", text);
        project.write("dump.toml", &text);
        for awk in AWKS {
            let driver = if is_systemd { "systemd" } else { "cgroupfs" };
            let facts = format!(
                "extension=demo\naddress=/run/moved.sock\ncgroup_driver={driver}\nhandler=mine demo {driver}\n"
            );
            let run = compose(&project, awk);
            prop_assert_eq!(run.stdout, facts, "{:?}: {}\n{}", awk, run.stderr, text);
            let composed = project.text("composed.toml").parse::<Table>();
            prop_assert_eq!(composed, Ok(expected.clone()), "{:?} on:\n{}", awk, text);
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_dump_that_is_cut_short_or_no_toml_is_refused() {
    let project = extension();
    for (dump, reason) in [
        ("", "no version"),
        ("version = 3\n", "disables CRI"),
        ("version = 3\na = [\n", "ends in the middle"),
        ("version = 3\na = '''\n", "ends in the middle"),
        ("version = 3\na = { b = 1\n", "line 2"),
        ("version = 3\na = \"open\n", "line 2"),
        ("version = 3\n[open\n", "line 2"),
        ("version = 3\na = 1 b\n", "line 2"),
        ("NAME:\n  containerd\n", "line 1"),
    ] {
        project.write("dump.toml", dump);
        for awk in AWKS {
            compose(&project, awk).fails(&[reason]);
        }
    }
}

/// No containerd of the lab has schema 4. There, `--address` moves the ttrpc socket only if no table names one.
#[test]
fn a_ttrpc_table_stays_only_if_the_node_has_written_one() {
    const TTRPC: [&str; 2] = ["plugins", "io.containerd.server.v1.ttrpc"];
    const DEFAULT: &str = "/run/containerd/containerd.sock.ttrpc";
    let project = extension();
    let own_table = format!("version = 4\n[plugins.'{}']\nuid = 0\n", TTRPC[1]);
    for (own_file, address, stays) in [
        ("", DEFAULT, false),
        ("version = 3\n[grpc]\nuid = 0\n", DEFAULT, false),
        (
            "version = 3\ngrpc.address = '/run/containerd/containerd.sock'",
            DEFAULT,
            true,
        ),
        (&own_table, DEFAULT, true),
        ("imports = ['conf.d/*.toml']", "/run/imported.ttrpc", true),
    ] {
        let (mut dump, _) = case(4, true, &Table::new());
        at(&mut dump, &TTRPC).extend(toml::toml! { address = address uid = 0 gid = 0 });
        project.write("dump.toml", dump.to_string());
        project.write("own.toml", own_file);
        for awk in AWKS {
            compose(&project, awk).succeeds();
            let composed: Table = project.text("composed.toml").parse().unwrap();
            let table = composed["plugins"].get(TTRPC[1]);
            assert_eq!(table.is_some(), stays, "{awk:?} on {own_file:?}");
        }
    }
}
