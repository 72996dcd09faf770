//! Reading recipes: what is refused and how that is explained, the limits, and the JSON Schema.

use testkit::{HEAD, Project, Run};

const HANDLER: &str = "handlers: {crun: {type: runc}}";

fn check(text: impl AsRef<[u8]>) -> Run {
    let project = Project::new();
    project.write("demo.yaml", text);
    project.run(&["check", "demo.yaml"])
}

/// Each case is the value of `$` in `template`, which follows [`HEAD`], and words of its error.
#[track_caller]
fn refuses(template: &str, cases: &[(&str, &str)]) {
    for (value, words) in cases {
        let rest = template.replace('$', value);
        check(format!("{HEAD}{rest}\n")).fails(&[words, "demo.yaml:"]);
    }
}

#[test]
fn an_unknown_key_shows_its_line_and_the_nearest_key() {
    check(format!("# é\n{HEAD}handlers:\n  a:\n    tpye: runc\n")).fails(&[
        "unknown key `tpye` in `handlers.a`",
        "demo.yaml:8:5",
        "tpye: runc",
        "did you mean `type`?",
    ]);
}

#[test]
fn all_faults_are_shown_at_once_and_each_only_once() {
    let text = "schema: 1\nname: Demo\narch: [amd64, arm64]\nsources: {a: {gvisor: new}}\n";
    let ended = check(text).fails(&["`Demo`", "lacks the key `base`", "3 errors"]);
    assert_eq!(ended.stderr.matches("not a gVisor release").count(), 1);
}

#[test]
fn faults_of_the_whole_file_are_named() {
    for (text, words) in [
        ("# nothing\n", "is empty"),
        ("- a\n", "must be a map, not a list"),
        ("schema: 2\nfuture: 1\n", "cannot read `schema: 2`"),
        ("name: a\n", "lacks the key `schema`"),
        (HEAD, "adds nothing"),
        (
            "schema: 1\nname: a\nbase: {}\n",
            "`distro`, `rootfs` or `image`",
        ),
        (
            "base: {distro: any, rootfs: /}\n",
            "both `distro` and `rootfs`",
        ),
        (
            "base: {distro: any, containerd: new}\n",
            "not a version of containerd",
        ),
        ("base: {distro: any, release: 1 3}\n", "not a release"),
        (
            "base: {cgroup_driver: cgroupsf}\n",
            "did you mean `cgroupfs`?",
        ),
        ("arch: []\n", "empty list"),
        ("arch: riscv64\n", "`riscv64`"),
    ] {
        check(text).fails(&[words]);
    }
}

#[test]
fn faults_of_yaml_name_their_cause() {
    refuses(
        "$",
        &[
            ("name: again", "first given on line 2"),
            ("handlers:\n\ta: {type: runc}", "indented with a tab"),
            ("handlers:\n  a:\n  \ttype: runc", "indented with a tab"),
            ("version: “1.0”", "curly"),
            ("version: ‘a: b’", "curly"),
            ("version:\u{a0}1\nunits: []", "non-breaking"),
            ("nodes:\n\u{a0}\u{a0}roles: worker", "non-breaking"),
            ("version: 1\u{a0}", "non-breaking"),
            ("```", "Markdown fence"),
            ("---\nname: b", "second YAML document"),
            ("version: !Ref a", "the tag `!Ref`"),
            ("allow: *.so", "glob that starts with `*`"),
            ("allow: [a", "not valid YAML"),
            ("nodes: {roles:worker}", "space after the colon"),
            ("nodes:\n  allow: a", "belongs at the top level"),
            ("nodes: {<<: a}", "only maps"),
            ("allow: [a, null]", "is empty"),
            ("handlers:\n  a:", "`handlers.a` has no value"),
        ],
    );
}

#[test]
fn a_bad_source_is_refused() {
    let digest = "a".repeat(64);
    refuses(
        "sources: {a: {$}}",
        &[
            ("unpack: true", "needs one of `gvisor`"),
            ("path: a, apt: a", "both `apt` and `path`"),
            ("gvisor: 20260817", "point release"),
            ("path: a, sha256: {}", "has digests, but none for"),
            ("gvisor: latest, sha512: {}", "has digests, but none for"),
            ("gvisor: latest, checksums: a", "does not go with `gvisor`"),
            ("url: example.org/a", "not a valid address"),
            ("url: 'ftp://h/a'", "cannot fetch"),
            ("url: 'file://a/b'", "absolute path"),
            ("url: 'http://h/{os}'", "unknown placeholder `{os}`"),
            ("url: 'http://h/${arch}'", "with no `$`"),
            ("url: 'http://h/{version}'", "no version is given"),
            ("path: 'http://h/a'", "a local path is expected"),
            ("path: a, sha256: abc", "not a sha256 digest"),
            ("path: a, sha256: {arm64: abc}", "not a sha256 digest"),
            (&format!("path: a, sha512: {digest}"), "not a sha512 digest"),
            (
                &format!("path: a, sha256: {digest}, sha512: {digest}{digest}"),
                "both `sha256`",
            ),
            (
                "path: a, arch: {amd64: a, x86_64: b}",
                "`amd64` is repeated",
            ),
            ("path: a, unpack: maybe", "`true` or `false`"),
            ("apt: []", "empty list"),
            ("apt: a b", "one package"),
            (
                "apt: a, repository: {url: 'http://h'}",
                "lacks the key `suite`",
            ),
            (
                "apt: a, repository: {url: 'http://h', suite: ./, components: a}",
                "flat",
            ),
        ],
    );
    refuses(
        "sources: {a: {path: a, files: [{$}]}}",
        &[
            ("from: a", "lacks the key `to`"),
            ("to: /usr/../../a", "`..`"),
            ("from: ../a, to: /a", "`..`"),
            ("from: '[a', to: /a", "not a valid glob"),
            ("from: a, content: b, to: /a", "does not go with `content`"),
            ("link: a, mode: 755, to: /a", "does not go with `link`"),
            ("content: , to: /a", "`content` has no value"),
            ("content: a, to: /usr/", "needs a name"),
            ("to: /a, mode: 493", "not a mode"),
            ("to: /a, mode: +755", "not a mode"),
            ("to: /a, unpack: false}, {from: a, to: /b", "kept whole"),
        ],
    );
}

#[test]
fn a_bad_handler_is_refused() {
    refuses(
        "sources: {crun: {apt: crun}}\nhandlers: {a: {$}}",
        &[
            ("binary: /a", "lacks the key `type`"),
            ("type: runsc", "did you mean `gvisor`?"),
            ("type: runc}, my_b: {type: runc", "not a valid handler name"),
            ("type: runc, source: crnu", "did you mean `crun`?"),
            ("type: runc, binary: crun", "absolute path"),
            ("type: runc, flags: {debug: true}", "need `type: gvisor`"),
            ("type: gvisor, flags: [--debug]", "must be a map"),
            ("type: gvisor, flags: {platform=kvm}", "not a flag's name"),
            ("type: runc, options: {a: [null]}", "no `null`"),
            ("type: runc, runtime_class: gVisor", "RuntimeClass name"),
            (
                "type: runc}, b: {type: runc, runtime_class: a",
                "both have the RuntimeClass",
            ),
        ],
    );
    refuses(
        "handlers: {a: {type: runc, runtime_class: {overhead: {$}}}}",
        &[
            ("memory: 30MB", "not a valid quantity"),
            ("memroy: 30Mi", "did you mean `memory`?"),
            ("example.org/slot: 500m", "multiple of 1"),
            ("hugepages-2Mi: 2Mi", "beside `cpu` or `memory`"),
            ("cpu: 1, hugepages-2Mi: 3Mi", "multiple of 2Mi"),
        ],
    );
}

#[test]
fn what_would_break_a_node_is_refused() {
    refuses(
        &format!("{HANDLER}\n$"),
        &[
            (
                "nodes: {labels: {node-role.kubernetes.io/worker: ''}}",
                "kubelet would not start",
            ),
            ("nodes: {labels: {a: b c}}", "not a valid label value"),
            (
                "nodes: {labels: {runtime.feature.node.kubernetes.io/crun: false}}",
                "contradicts",
            ),
            (
                "nodes: {labels: {runtime.feature.node.kubernetes.io/crun.version: 9}}",
                "contradicts",
            ),
            ("nodes: {taints: a=b}", "no valid effect"),
            (
                "nodes: {taints: ['a=b:NoExecute', 'a=c:NoExecute']}",
                "key and effect",
            ),
            ("nodes: {roles: master}", "`worker` or `control-plane`"),
            ("units: example", "`example.service`"),
            ("units: a@.service", "template"),
            (
                "outputs: {sysext: false, oci: false}",
                "every output is turned off",
            ),
            ("outputs: {oci: {compression: xz}}", "cannot be `xz`"),
        ],
    );
}

#[test]
fn no_message_or_snippet_shows_a_credential() {
    for keys in [
        "url: 'https://me:hunter2@h/{os}'",
        "url: 'https://me:hunter2/x@h/a'",
        "url: 'https://h/a?token=hunter2', unpakc: true",
        "url: 'https://hunter2@h/a', [",
        "url: 'https://h/a', sha256: 'https://me:hunter2@h/a'",
        "'https://me:hunter2@h/a'",
    ] {
        let project = Project::new();
        project.recipe(&format!("sources: {{a: {{{keys}}}}}"));
        let ended = project.run(&["check", "demo.yaml", "--json"]).exits(1);
        let shown = ended.stdout + &ended.stderr;
        assert!(
            shown.contains("***") && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[test]
fn a_recipe_saved_on_windows_is_read() {
    let text = format!("\u{feff}{HEAD}{HANDLER}\n").replace('\n', "\r\n");
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = check(format!("{HEAD}{HANDLER}")).succeeds().stdout;
    assert_eq!(check(text).succeeds().stdout, expected);
    assert_eq!(check(wide).succeeds().stdout, expected);
}

#[test]
fn an_error_points_into_the_file_that_has_it() {
    let project = Project::new();
    let check = || project.run(&["check", "demo.yaml"]);
    project.recipe("extends: shared/common.yaml");
    check().fails(&["demo.yaml:5", "cannot read shared/common.yaml"]);
    project.write("shared/common.yaml", "\nhandlers: {a: {type: crun}}");
    check().fails(&["shared/common.yaml:2", "`type: runc`"]);
    project.write("shared/common.yaml", "extends: ../demo.yaml");
    check().fails(&["shared/common.yaml:1", "cycle"]);
    project.write("shared/common.yaml", HANDLER);
    check().succeeds();
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let nested = |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    let option =
        |value: &str| format!("{HEAD}handlers: {{a: {{type: runc, options: {{{value}}}}}}}");
    check(option(&format!("a: {}", nested(61)))).fails(&["limit of 64"]);
    check(option(&format!("a: {}", nested(100_000)))).fails(&["limit of 64"]);
    check(option(&format!("a: &a {}, b: [*a]", nested(60)))).fails(&["limit of 64"]);
    check(option("a: &a [*a]")).fails(&["inside the value"]);
    let doubling = (1..50).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    check(format!("k0: &a0 x\n{}", doubling.collect::<String>())).fails(&["aliases expand"]);
    check(format!("{HEAD}{HANDLER}\n#{}", "x".repeat(1 << 20))).fails(&["limit of 1 MiB"]);
    let ended =
        check(format!("? {}\n: 1", "é".repeat(10_000))).fails(&["unknown key", "in the recipe"]);
    assert!(ended.stderr.len() < 3000);
    let unknown: String = (0..1000).map(|n| format!("k{n}: 1\n")).collect();
    check(unknown).fails(&["more than 30 errors"]);

    let project = Project::new();
    for n in 0..40 {
        project.write(&format!("{n}.yaml"), format!("extends: {}.yaml", n + 1));
    }
    project
        .run(&["check", "0.yaml"])
        .fails(&["limit of 32 files"]);
}

#[test]
fn schema_prints_the_published_schema() {
    let printed = Project::new().run(&["schema"]).succeeds().stdout;
    assert!(printed == include_str!("../../docs/recipe.schema.json"));
}
