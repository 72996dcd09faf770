//! The JSON reader of the installer and the DaemonSet, under three awks, judged by serde_json.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::harness::{repository, tool};
use testkit::Project;

const AWKS: [&[&str]; 3] = [&["mawk"], &["gawk", "--posix"], &["busybox", "awk"]];

/// These pieces of a string, as JSON spells them, could be taken for structure or for an escape.
const PIECES: &str = r#"a|0|1e3|.| |\"|\\|\/|/|\n|\t|\r|\b|\f|\u0000|\u001f|\u003c|\u005C|\u0022|u0041|n|é|\u00e9|\u07ff|\u0800|\u20AC|\uffff|\ud83d\ude00|😀|{|}|[|]|:|,|&|%s|null"#;
const SCALARS: &str = "null true false 0 7 -12 18446744073709551615 0.5 -1.25";

fn string() -> impl Strategy<Value = String> {
    let piece = select(Vec::from_iter(PIECES.split('|')));
    vec(piece, 0..5).prop_map(|pieces| format!("\"{}\"", pieces.concat()))
}

fn padded(text: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let space = || select(vec!["", "", " ", "\n  ", "\r\n", "\t"]);
    (space(), text, space()).prop_map(|(before, text, after)| format!("{before}{text}{after}"))
}

fn container(value: impl Strategy<Value = String> + Clone) -> impl Strategy<Value = String> {
    let array = vec(padded(value.clone()), 0..5).prop_map(|items| format!("[{}]", items.join(",")));
    // Two spellings of one key would be one member for serde_json.
    let key = || padded(string());
    let object = btree_map(0..9, (key(), padded(value)), 0..5).prop_map(|members| {
        let spell = |(number, (key, value)): (i32, (String, String))| {
            format!("{}:{value}", key.replacen('"', &format!("\"{number}"), 1))
        };
        format!(
            "{{{}}}",
            Vec::from_iter(members.into_iter().map(spell)).join(",")
        )
    });
    prop_oneof![array, object]
}

fn document() -> impl Strategy<Value = String> {
    let scalar = select(Vec::from_iter(SCALARS.split(' '))).prop_map(String::from);
    let leaf = prop_oneof![2 => string(), 1 => scalar];
    padded(container(leaf.prop_recursive(4, 40, 4, container)))
}

fn add_rows(path: &[String], value: &Value, rows: &mut Vec<String>) {
    let on_one_line = |text: &str| text.replace(|letter| letter < ' ', " ");
    let members: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (on_one_line(key), value))
            .collect(),
        Value::Array(items) => (0..)
            .map(|index: u32| index.to_string())
            .zip(items)
            .collect(),
        _ => Vec::new(),
    };
    if members.is_empty() && !path.is_empty() && !value.is_null() {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), on_one_line);
        rows.push(format!("{}\t{text}", path.join(".")));
    }
    for (key, member) in members {
        add_rows(&[path, &[key]].concat(), member, rows);
    }
}

/// Each awk must give the rows that serde_json finds, or refuse what serde_json refuses.
fn judge(project: &Project, json: &str) -> Result<(), TestCaseError> {
    let expected = serde_json::from_str(json).ok().map(|value| {
        let mut rows = Vec::new();
        add_rows(&[], &value, &mut rows);
        rows.sort();
        rows
    });
    project.write("input.json", json);
    for awk in AWKS {
        let mut command = tool(awk[0]);
        command.args(&awk[1..]).env("LC_ALL", "C").arg("-f");
        command.args([
            repository("overlays/install/json.awk"),
            project.path("input.json"),
        ]);
        let output = command.output().unwrap();
        prop_assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        let rows = output.status.success().then(|| {
            let table = String::from_utf8_lossy(&output.stdout);
            let mut rows = Vec::from_iter(table.lines().map(String::from));
            rows.sort();
            rows
        });
        prop_assert_eq!(&rows, &expected, "{} on {}", awk[0], json);
    }
    Ok(())
}

#[test]
fn it_reads_what_serde_json_reads_and_refuses_what_is_cut_short() {
    let project = Project::new();
    let mut runner = TestRunner::new(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let test = |(json, cut): (String, Index)| {
        judge(&project, &json)?;
        let start: String = json.chars().take(cut.index(json.chars().count())).collect();
        judge(&project, &start)
    };
    runner.run(&(document(), any::<Index>()), test).unwrap();
}

#[test]
fn it_refuses_what_is_not_json() {
    let project = Project::new();
    let faulty = r#"<html>|[1,]|[,]|[1 2]|[01]|[nul]|[}|{]|{}{}|{"a"}|{"a":}|{"a":1,}|{1:2}|["\x"]|["\u12"]|["a":1]"#;
    for json in faulty.split('|').chain(["[\"a\nb\"]"]) {
        assert!(serde_json::from_str::<Value>(json).is_err(), "{json}");
        judge(&project, json).unwrap();
    }
}
