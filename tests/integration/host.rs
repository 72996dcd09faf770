//! The `host` section and `etc`, as far as a build and a root that is being baked show them. The rest is the lab's.

use serde_json::{Value, json};
use testkit::{Item, Project, assert_contains, deb, sha256, tar};

const DATA: &str = "/usr/lib/nodegraft/v1/demo";
const SET_UP: &str = "/usr/lib/systemd/system/nodegraft-demo.setup.service";
const LOGIN: &str = "machine example.org login me password hunter2\n";

fn built(project: &Project, recipe: &str) -> Value {
    project.recipe(recipe).build(&[]).succeeds();
    project.json("output/demo/manifest.json")
}

fn paths(list: &Value) -> Vec<&str> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item["path"].as_str().unwrap()).collect()
}

/// A package with a service, as Debian would make it.
fn with_package() -> Project {
    let script = r#"#!/bin/sh
        STATE=/var/lib/agent
        if ! getent passwd agent >/dev/null; then
            adduser --system --quiet --home "$STATE" --ingroup agents --gecos "An agent" agent
        fi
        addgroup --system agents
        adduser root agents
        install -d -m 0750 -o agent /var/log/agent /run/agent
        chown -R agent:agents /etc/agent/private
        chmod 0640 /etc/agent/private/site.conf
        ucf --three-way /usr/share/agent/default.conf /etc/default/agent
    "#;
    let items = [
        Item::file("DEBIAN/postinst", script),
        Item::file("etc/agent/agent.conf", "packaged"),
        Item::directory("etc/agent/private").mode(0o755),
        Item::file("etc/agent/private/site.conf", "site"),
        Item::executable("etc/init.d/agent", ""),
        Item::directory("var/spool/agent").mode(0o700),
        Item::file("usr/share/agent/default.conf", "default"),
        Item::file(
            "lib/systemd/system/agent.service",
            "[Service]\nUser=agent\n",
        ),
    ];
    let project = Project::new();
    let control = "Package: agent\nVersion: 1\nArchitecture: all\n";
    project.write("agent.deb", deb(control, &items));
    project
}

#[test]
fn a_started_unit_brings_what_its_package_prepares() {
    let project = with_package();
    let recipe = "sources: {a: {path: agent.deb}}\nunits: [agent.service]";
    let manifest = built(&project, recipe);
    assert_eq!(
        manifest["sources"][0]["left_out"],
        json!(["/etc/init.d/agent"])
    );
    let shown = project.run(&["inspect", "output/demo"]).succeeds().stdout;
    let rows = shown.split("\nhost\n").nth(1).unwrap().lines();
    let rows: Vec<_> = rows
        .take_while(|row| !row.is_empty())
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        rows,
        [
            "user agent system user, home /var/lib/agent, in agents",
            "group agents system group",
            "directory /etc/agent/private agent:agents",
            "directory /var/lib/agent agent:root",
            "directory /var/log/agent agent:root 0750",
            "directory /var/spool/agent root:root 0700",
            "file /etc/agent/agent.conf root:root 0644",
            "file /etc/agent/private/site.conf agent:agents 0640",
            "file /etc/default/agent root:root 0644",
        ]
    );
    let image = project.image();
    assert_eq!(
        image.text(&format!("{DATA}/host/etc/default/agent")),
        "default"
    );
    assert!(!image.0.contains_key("/etc"));
    project.run(&["verify", "output/demo"]).succeeds();
}

#[test]
fn etc_chooses_among_a_packages_files_and_the_recipe_has_the_last_word() {
    let project = with_package();
    let with = |keys: &str, rest: &str| {
        built(
            &project,
            &format!("sources: {{a: {{path: agent.deb, {keys}}}}}\n{rest}"),
        )
    };
    assert_eq!(with("", "")["host"], Value::Null);
    assert!(!project.image().0.contains_key(SET_UP));
    assert_eq!(paths(&with("etc: true", "")["host"]["files"]).len(), 3);
    let chosen = with("etc: ['/etc/default/*', etc/init.d]", "");
    assert_eq!(
        paths(&chosen["host"]["files"]),
        ["/etc/default/agent", "/etc/init.d/agent"]
    );
    let less = with(
        "etc: true, exclude: [/etc/default, /etc/agent/private, /var]",
        "",
    );
    assert_eq!(paths(&less["host"]["files"]), ["/etc/agent/agent.conf"]);
    assert_eq!(less["host"]["directories"], json!([]));

    let own = "units: [agent.service]\nhost: {users: {agent: {}}}";
    assert_eq!(with("etc: false", own)["host"]["files"], json!([]));
    with(
        "etc: true",
        "host: {files: {/etc/agent/agent.conf: {content: own}}}",
    );
    let copy = format!("{DATA}/host/etc/agent/agent.conf");
    assert_eq!(project.image().text(&copy), "own");

    project.recipe("sources: {a: {path: agent.deb, etc: [/etc/agnet]}}");
    project.build(&[]).fails(&["/etc/agnet` matches no file"]);
}

#[test]
fn a_source_with_only_its_own_content_needs_no_path() {
    let project = Project::new();
    let files = "files: [{content: note, to: /usr/share/demo/note}, {link: note, to: /usr/share/demo/link}]";
    built(&project, &format!("sources: {{own: {{{files}}}}}"));
    assert_eq!(project.image().text("/usr/share/demo/note"), "note");
    project.run(&["verify", "output/demo"]).succeeds();
    project.recipe("sources: {own: {files: [{from: a, to: /usr/a}]}}");
    project.build(&[]).fails(&["needs one of"]);
    project.recipe(&format!("sources: {{own: {{{files}, prefix: /usr}}}}"));
    project
        .build(&[])
        .fails(&["`prefix` does not go with `files`"]);
}

#[test]
fn bad_settings_are_refused_where_they_are_written() {
    let project = Project::new();
    for (host, message) in [
        ("sysctls: {swappiness: 1}", "not the name of a sysctl"),
        ("sysctls: {net/../../x: 1}", "not the name of a sysctl"),
        ("sysctls: {a.b: \"1\\nc.d = 2\"}", "a value on one line"),
        ("sysctls: {net.ipv4.ip_forward: true}", "write `1` or `0`"),
        (
            "modules: ['dummy numdummies=2']",
            "not the name of a kernel module",
        ),
        ("users: {'a b': {}}", "not the name of a user"),
        ("users: {a: {uid: 65535}}", "not the number of a user"),
        ("users: {a: {home: '/a:b'}}", "a home with a `:`"),
        ("directories: {/usr/a: {}}", "is not below"),
        ("directories: {/etc: {}}", "is not below"),
        ("directories: {etc/a: {}}", "start it with `/`"),
        (
            "directories: {/etc/a: {}, /etc//a/: {}}",
            "names `/etc/a` twice",
        ),
        ("files: {/etc/../usr/a: {content: a}}", "has a `..`"),
        (
            "files: {\"/etc/a\\tb\": {content: a}}",
            "no control characters",
        ),
        ("files: {/etc/a/: {content: a}}", "needs a name"),
        (
            "files: {/etc/a: {mode: '0644'}}",
            "needs one of `path` or `content`",
        ),
        (
            "files: {/etc/a: {content: a}, /etc/a/b: {content: b}}",
            "which is a file",
        ),
        (
            "files: {/var/lib/extensions/a.raw: {content: a}}",
            "the installer manages",
        ),
        ("files: {/etc/a: {path: absent}}", "missing-local-file"),
        ("files: {/etc/a: {path: .}}", "not a regular file"),
        ("files: {/etc/a: {content: a, mode: '4755'}}", "setuid-file"),
        (
            "files: {/etc/a: {content: a, mode: '4755'}}",
            "in `host.files` the mode \"0755\"",
        ),
    ] {
        project.recipe(&format!("host: {{{host}}}"));
        project.build(&[]).fails(&[message]);
    }
}

#[test]
fn each_target_takes_the_settings_or_refuses_them() {
    let project = Project::new();
    let write = |distro: &str, rest: &str| {
        let head = format!("schema: 1\nname: demo\narch: amd64\nbase: {{distro: {distro}}}");
        project.write("demo.yaml", format!("{head}\n{rest}\n"))
    };
    let settings = [
        ("host.sysctls", "host: {sysctls: {vm.swappiness: 1}}"),
        ("host.modules", "host: {modules: [dummy]}"),
        ("host.users", "host: {users: {a: {}}}"),
        ("host.directories", "host: {directories: {/var/lib/a: {}}}"),
        ("host.files", "host: {files: {/etc/a: {content: a}}}"),
        (
            "etc",
            "sources: {a: {etc: true, files: [{content: a, to: /etc/a}]}}",
        ),
    ];
    for (key, rest) in settings {
        write("talos", &format!("{rest}\nallow: [unsupported-setting]"));
        project
            .build(&[])
            .fails(&[&format!("Talos has no systemd to apply `{key}`")]);
        write("kairos", rest).build(&[]).succeeds();
        let inspect = ["inspect", "output/demo", "--files"];
        project.run(&inspect).succeeds().prints(&[SET_UP]);
    }
}

#[test]
fn the_set_up_precedes_all_services_but_those_that_a_file_system_waits_for() {
    let project = Project::new();
    let unit = |name: &str, text: &str| Item::file(&format!("usr/lib/systemd/system/{name}"), text);
    let items = [
        Item::file("usr/lib/sysctl.d/50-a.conf", "vm.swappiness = 1"),
        unit("helper.socket", ""),
        unit("each@.service", ""),
        unit(
            "early.service",
            "[Unit]\nBefore=shutdown.target local-fs-pre.target\n",
        ),
    ];
    project.write("a.tar", tar(&items));
    built(
        &project,
        "sources: {a: {path: a.tar}}\nunits: [each@1.service, early.service]",
    );
    let image = project.image();
    let before: Vec<_> = image
        .text(SET_UP)
        .lines()
        .filter_map(|line| line.strip_prefix("Before="))
        .collect();
    assert_eq!(
        before[1..],
        ["containerd.service", "each@1.service", "helper.socket"]
    );
}

#[test]
fn a_secret_file_is_for_root_and_makes_the_outputs_private() {
    let project = Project::new();
    project
        .write("netrc", LOGIN)
        .write("plain", "hunter2")
        .chmod("plain", 0o600);
    let with = |keys: &str| format!("host: {{files: {{/etc/a: {{{keys}}}}}}}");
    for (keys, mode) in [
        ("path: netrc", "0600"),
        ("path: plain, mode: '0640'", "0640"),
    ] {
        let manifest = built(&project, &with(keys));
        assert_eq!(manifest["holds_secrets"], true);
        assert_eq!(manifest["host"]["files"][0]["mode"], mode);
        assert_eq!(project.mode("output/demo") & 0o077, 0);
        let image = project.image();
        assert_eq!(image.mode(&format!("{DATA}/host/etc/a")), 0o600);
        assert_eq!(image.mode(&format!("{DATA}/host.steps")), 0o600);
        let installer = project.text("output/demo/install/install.sh");
        for secret in ["hunter2", &sha256("hunter2"), &sha256(LOGIN)] {
            assert!(!installer.contains(secret));
        }
    }
    project.recipe(&with("path: plain"));
    project
        .build(&[])
        .fails(&["private-file", "`mode: \"0600\"`"]);
    assert_eq!(
        built(&project, &with("path: plain, mode: '0644'"))["holds_secrets"],
        Value::Null
    );

    project.write("files/etc/agent/netrc", LOGIN);
    project.recipe("sources: {a: {path: files, etc: true}}");
    project
        .build(&[])
        .fails(&["credentials-in-image", "/etc/agent/netrc"]);
}

#[test]
fn diff_names_each_changed_setting() {
    let project = Project::new();
    for (output, host) in [
        (
            "old",
            "sysctls: {vm.swappiness: 1}, modules: [dummy], files: {/etc/a: {content: a}}",
        ),
        (
            "new",
            "sysctls: {vm.swappiness: 2}, directories: {/var/a: {}}, files: {/etc/a: {content: b}}",
        ),
    ] {
        project.recipe(&format!("host: {{{host}}}"));
        project.build(&["-o", output]).succeeds();
    }
    let run = project.run(&["diff", "old/demo", "new/demo", "--json"]);
    let diff: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(
        diff["host"],
        json!([
            {"change": "added", "name": "directory /var/a", "from": null, "to": "root:root"},
            {"change": "removed", "name": "module dummy", "from": "loaded", "to": null},
            {"change": "changed", "name": "sysctl vm.swappiness", "from": "1", "to": "2"},
        ])
    );
    assert_contains(&diff["files"].to_string(), &["/host/etc/a\""]);
}

#[test]
fn a_bundle_carries_the_local_files() {
    let project = Project::new();
    project.write("agent.conf", b"\xff\r\n");
    built(&project, "host: {files: {/etc/a: {path: agent.conf}}}");
    project
        .run(&["bundle", "demo.yaml", "-o", "bundle.tar"])
        .succeeds();
    std::fs::remove_file(project.path("agent.conf")).unwrap();
    project
        .run(&["build", "--bundle", "bundle.tar", "-o", "again"])
        .succeeds();
    assert_eq!(
        project.digests("again/demo"),
        project.digests("output/demo")
    );
    assert_eq!(
        project.image().bytes(&format!("{DATA}/host/etc/a")),
        b"\xff\r\n"
    );
}

#[test]
fn a_root_whose_etc_will_be_read_only_is_refused_unless_it_has_everything() {
    let project = Project::new();
    built(
        &project,
        "host: {users: {agent: {}}, files: {'/etc/a b': {content: a}}}",
    );
    project
        .write("root/usr/lib/os-release", "ID=debian\n")
        .write("root/usr/bin/systemd-sysext", "")
        .write("root/etc/fstab", "LABEL=root / ext4 noatime,ro 0 0\n");
    let install = || project.run(&["node", "install", "output/demo", "--root", "root"]);
    install().fails(&["read-only-etc", "needs /etc/a b,", "the user agent"]);
    project
        .write("root/etc/a b", "own")
        .write("root/etc/passwd", "agent:x:1:1::/:\n");
    install().succeeds();
    project
        .run(&["node", "remove", "demo", "--root", "root"])
        .succeeds();
    assert_eq!(project.text("root/etc/a b"), "own");
}

#[test]
fn the_manuals_example_builds() {
    let page = include_str!("../../docs/host.md");
    let example = page.split("```yaml\n").nth(1).unwrap();
    let project = Project::new();
    project.write("agent.conf", "");
    let manifest = built(&project, example.split("```").next().unwrap());
    assert_eq!(manifest["host"]["sysctls"]["vm.max_map_count"], "262144");
}
