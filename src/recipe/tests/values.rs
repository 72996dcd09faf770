use serde_yaml::Value;

use super::*;
use crate::recipe::keys::RECIPE;
use crate::recipe::reference::tables;
use crate::recipe::shape::Shape;
use crate::recipe::{FileOrigin, HandlerKind, SourceKind};

const EVERY_KEY: &str = include_str!("every_key.yaml");

#[test]
fn scalars_stay_as_typed() {
    let recipe = recipe(EVERY_KEY);
    assert_eq!(recipe.version.as_deref(), Some("1.10"));
    assert_eq!(recipe.base.release.as_ref().unwrap().value, "24.04");
    let SourceKind::Gvisor(gvisor) = &definition(&recipe, "runsc", Arch::Arm64).kind else {
        panic!("not gVisor");
    };
    assert_eq!(gvisor.release.as_deref(), Some("20240729.0"));
    assert!(gvisor.digest.unwrap().to_string().starts_with("sha512:123"));
    let labels: Vec<_> = recipe.nodes.labels.values().map(|value| &**value).collect();
    assert_eq!(labels, ["sandbox", "1", "true"]);
    let [crun, runsc] = &recipe.handlers[..] else {
        panic!("not two handlers");
    };
    assert_eq!(runsc.flags["debug"].value, "true");
    let options: Vec<_> = crun.options.values().map(|v| v.to_string()).collect();
    assert_eq!(options, ["7", "true", "\"7\"", "\"1.10\""]);
}

#[test]
fn placeholders_and_digests_follow_the_architecture() {
    let recipe = recipe(EVERY_KEY);
    for (arch, address, is_pinned) in [
        (Arch::Amd64, "https://example.org/crun-1.20-x86_64", true),
        (Arch::Arm64, "https://example.org/crun-1.20-arm64", false),
    ] {
        let SourceKind::Url(source) = &definition(&recipe, "crun", arch).kind else {
            panic!("not a url");
        };
        assert_eq!(source.url.as_str(), address);
        assert_eq!(source.digest.is_some(), is_pinned);
    }
    let rules = definition(&recipe, "cni", Arch::Arm64).files.iter();
    let rules: Vec<_> = rules
        .map(|rule| match &rule.what {
            FileOrigin::Source { from, .. } => format!("{} {}", from.as_ref().unwrap(), rule.to),
            FileOrigin::Content(text) => text.clone(),
            FileOrigin::Link(target) => target.to_string(),
        })
        .collect();
    let expected = [
        "arm64/{bridge,loopback} /usr/libexec/cni",
        "inner.tar /usr/share/1.10",
        "{arch} as typed",
        "cni-1.10",
    ];
    assert_eq!(rules, expected);
}

/// Removes `key` from each map at `path`, as `reference::tables` spells it.
fn remove(value: &mut Value, path: &[&str], key: &str) {
    let Some(map) = value.as_mapping_mut() else {
        return;
    };
    let [first, rest @ ..] = path else {
        map.remove(key);
        return;
    };
    for (name, inner) in map {
        if *first == "NAME" || name == first.trim_end_matches("[]") {
            match inner {
                Value::Sequence(items) => items.iter_mut().for_each(|item| remove(item, rest, key)),
                _ => remove(inner, rest, key),
            }
        }
    }
}

#[test]
fn every_key_in_the_table_has_an_effect() {
    // serde_yaml would take the digests for numbers.
    let text = EVERY_KEY
        .replace(": 1234", ": a234")
        .replace(": 0000", ": a000");
    let whole: Value = serde_yaml::from_str(&text).unwrap();
    let read = |value: &Value| {
        let text = serde_yaml::to_string(value).unwrap();
        let recipe = load_files(&[("demo.yaml", &text)]);
        recipe.ok().as_ref().map(meaning)
    };
    let expected = read(&whole).unwrap();
    let mut without_effect = Vec::new();
    for (path, keys) in tables(&RECIPE, "") {
        let parts: Vec<_> = path.split_terminator('.').collect();
        for key in keys {
            let mut less = whole.clone();
            remove(&mut less, &parts, key.name);
            if read(&less).as_ref() == Some(&expected) {
                without_effect.push(key.name);
            }
        }
    }
    // The sample lacks these; the tests of `extends`, of bases and of image sources have them.
    let absent = ["extends", "rootfs", "image", "variant", "image", "variant"];
    assert_eq!(without_effect, absent);
}

#[test]
fn every_fixed_word_is_understood() {
    let mut count = 0;
    for (path, keys) in tables(&RECIPE, "") {
        for key in keys {
            let (Shape::Word(words) | Shape::List(&Shape::Word(words))) = key.shape else {
                continue;
            };
            for word in words.iter().map(|word| word.to_uppercase()) {
                let inner = format!("{}: {word}", key.name);
                let nest = |inner, name| format!("{name}: {{{inner}}}");
                let own = path.rsplit('.').fold(inner, nest) + "\nextends: b.yaml";
                load_files(&[("a.yaml", &own), ("b.yaml", EVERY_KEY)]).unwrap();
                count += 1;
            }
        }
    }
    assert!(count > 10);
}

#[test]
fn other_spellings_mean_the_same() {
    let digest = "ab".repeat(32);
    let pinned = |digest: &str| format!("sources: {{a: {{path: a, sha256: {digest}}}}}");
    let file = |entry: &str| format!("sources: {{a: {{path: a, files: {entry}}}}}");
    let source = |keys: &str| format!("sources: {{a: {{{keys}}}}}");
    let handler = |keys: &str| format!("handlers: {{a: {{{keys}}}}}");
    for (plain, other) in [
        (pinned(&digest), pinned(&digest.to_uppercase())),
        (pinned(&digest), pinned(&format!("'SHA256:{digest}'"))),
        (pinned(&digest), pinned(&format!("{{X86_64: {digest}}}"))),
        (file("[{to: /a, mode: 0755}]"), file("{to: a, mode: 755}")),
        (file("{to: /a, mode: '755'}"), file("{to: /a, mode: 0o755}")),
        (file("{from: a/, to: /}"), file("{from: /./a/., to: /}")),
        (file("{unpack: true, to: /}"), file("{unpack: Yes}")),
        (
            source("path: a, unpack: false, files: {to: /a}"),
            source("path: a, files: {to: /a, unpack: false}"),
        ),
        (
            source("gvisor: 20260817.0"),
            source("gvisor: Release-20260817.0, prefix: /usr/bin/"),
        ),
        (source("gvisor: latest"), source("gvisor: LATEST")),
        (
            source("apt: [a], repository: {url: 'http://h', suite: s, components: [main]}"),
            source("apt: a, repository: {url: 'http://h', suite: s}"),
        ),
        (handler("type: gvisor"), handler("type: gVisor")),
        (
            handler("type: gvisor, flags: {debug: 'true'}"),
            handler("type: io.containerd.runsc.v1, flags: {--debug: true}"),
        ),
        (
            handler("type: runc, runtime_class: {name: a}"),
            handler("type: io.containerd.runc.v2"),
        ),
        (
            handler("type: runc, runtime_class: {name: b}"),
            handler("type: !!str runc, runtime_class: b, binary: ~, shim: "),
        ),
        (
            "handlers: {a: {type: runc, binary: /a}, b: {type: runc, binary: /b}}".into(),
            "handlers: {a: &a {type: runc, binary: /a}, b: {binary: /b, <<: [*a]}}".into(),
        ),
    ] {
        let [plain_meaning, other_meaning] =
            [&plain, &other].map(|rest| meaning(&recipe(&format!("{HEAD}{rest}"))));
        assert!(plain_meaning == other_meaning, "{other} is not {plain}");
    }
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let expected = meaning(&recipe(EVERY_KEY));
    for text in [
        format!("\u{feff}{}", EVERY_KEY.replace('\n', "\r\n")),
        EVERY_KEY.replace('\n', " \t\n"),
        EVERY_KEY.trim_end().to_owned(),
        format!("%YAML 1.2\n---\n{EVERY_KEY}...\n"),
        format!("---\n# “é”\n---\n{EVERY_KEY}---\n"),
    ] {
        assert!(meaning(&recipe(&text)) == expected, "{text}");
    }
}

#[test]
fn naming_one_output_leaves_out_the_other() {
    for (outputs, expected) in [
        ("", (true, true)),
        ("{}", (true, true)),
        ("{sysext: {}, oci: true}", (true, true)),
        ("{sysext: {compression: xz}}", (true, false)),
        ("\n  oci:", (false, true)),
        ("{oci: true}", (false, true)),
        ("{oci: false}", (true, false)),
        ("{sysext: null}", (false, true)),
    ] {
        let made = recipe(&format!("{HEAD}{HANDLER}outputs: {outputs}")).outputs;
        let made = (made.sysext.is_some(), made.oci.is_some());
        assert_eq!(made, expected, "{outputs}");
    }
}

#[test]
fn a_recipe_that_names_its_architectures_keeps_them() {
    let read = |arch| {
        let recipe = recipe(&format!("{HEAD}{HANDLER}{arch}"));
        (recipe.arch, recipe.names_arch)
    };
    assert_eq!(read(""), (vec![Arch::Amd64], false));
    assert_eq!(read("arch: [aarch64, ARM64]"), (vec![Arch::Arm64], true));
}

#[test]
fn another_runtime_may_ask_for_any_resource_that_kubernetes_has() {
    let overhead = "{cpu: .25, hugepages-2Mi: 1Gi, example.org/slot: 2000m}";
    let kata = format!("{{type: io.containerd.kata.v2, runtime_class: {{overhead: {overhead}}}}}");
    let recipe = recipe(&format!("{HEAD}handlers: {{kata: {kata}}}"));
    let kata = &recipe.handlers[0];
    assert_eq!(
        kata.kind,
        HandlerKind::Other("io.containerd.kata.v2".into())
    );
    assert_eq!(kata.runtime_class.overhead.len(), 3);
}

#[test]
fn the_example_in_the_reference_loads() {
    let example = include_str!("../reference.md").split("```").nth(1).unwrap();
    assert_eq!(&*recipe(example.trim_start_matches("yaml")).name, "gvisor");
}
