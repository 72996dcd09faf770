//! What an image tells systemd and containerd, and what the builder refuses to tell them.

use serde_json::json;
use testkit::{Image, Project, Run, assert_contains, static_elf};

const DATA: &str = "/usr/lib/nodegraft/v1/demo";
const DROP_IN: &str = "/usr/lib/systemd/system/containerd.service.d/~nodegraft.conf";
const CRI: &str = r#"plugins."io.containerd.grpc.v1.cri""#;
const RUNTIME: &str = r#"plugins."io.containerd.cri.v1.runtime""#;
const IMAGES: &str = r#"plugins."io.containerd.cri.v1.images""#;

fn with_programs(paths: &[&str]) -> Project {
    let project = Project::new();
    for path in paths {
        project.write_executable(path, static_elf("amd64", path));
    }
    project
}

fn handler(project: &Project, index: usize) -> serde_json::Value {
    project.json("output/demo/manifest.json")["handlers"][index].clone()
}

fn instructions(image: &Image, schema: u8) -> &str {
    image.text(&format!("{DATA}/containerd.{schema}"))
}

fn with_dropin(text: impl AsRef<[u8]>) -> Project {
    let project = Project::new();
    project.write("extra.toml", text);
    project.recipe("containerd: {dropins: [extra.toml]}\n");
    project
}

fn check(project: &Project) -> Run {
    project.run(&["check", "demo.yaml"])
}

#[test]
fn an_image_without_handlers_or_drop_ins_leaves_containerd_alone() {
    let project = with_programs(&["files/usr/bin/tool"]);
    project.recipe("version: 1.10\nsources: {files: {path: files}}\n");
    project.build(&[]).succeeds();
    let image = project.image();
    let release = image.text("/usr/lib/extension-release.d/extension-release.demo");
    let fields = [
        "ID=_any",
        "ARCHITECTURE=x86-64",
        "EXTENSION_RELOAD_MANAGER=1",
        "VERSION_ID=1.10",
    ];
    assert_contains(&release.replace('"', ""), &fields);
    assert_contains(image.text(&format!("{DATA}/manifest.json")), &["\"demo\""]);
    let is_wiring = |path: &&String| path.contains("containerd") || path.contains("composer");
    assert_eq!(image.0.keys().find(is_wiring), None);
}

#[test]
fn gvisor_gets_its_paths_flags_labels_and_needs() {
    for (release, kernel) in [("20260817.0", "4.14.77"), ("20260831.0", "5.6")] {
        let project = Project::new();
        project.recipe(&format!(
            "sources: {{runsc: {{gvisor: {release}, prefix: /usr/libexec/gvisor}}}}
handlers:
  kvm:
    type: gvisor
    flags: {{platform: kvm, net-raw: true, debug-log: '/var/log/\"a\\b\"/%ID%'}}
    options: {{log_level: debug}}
"
        ));
        project
            .build(&["--mirror", &project.gvisor_mirror(release)])
            .succeeds();
        let kvm = handler(&project, 0);
        assert_eq!(kvm["shim"], "/usr/libexec/gvisor/containerd-shim-runsc-v1");
        assert_eq!(
            kvm["labels"]["runtime.feature.node.kubernetes.io/kvm"],
            "true"
        );
        assert_eq!(
            kvm["labels"]["runtime.feature.node.kubernetes.io/kvm.version"],
            release
        );
        assert_eq!(kvm["requires"]["kernel"], kernel);
        assert_eq!(kvm["requires"]["devices"], json!(["/dev/kvm"]));
        assert_eq!(kvm["requires"]["no_selinux_labels"], true);

        let image = project.image();
        assert_contains(image.text(DROP_IN), &["\nExecStart=\n"]);
        for (driver, flag) in [("systemd", "true"), ("cgroupfs", "false")] {
            let path = format!("{DATA}/kvm.{driver}.toml");
            let line = format!("runtime kvm {driver} options.ConfigPath = \"{path}\"");
            assert_contains(instructions(&image, 3), &[&line]);
            let expected = toml::toml! {
                binary_name = "/usr/libexec/gvisor/runsc"
                log_level = "debug"
                [runsc_config]
                platform = "kvm"
                net-raw = "true"
                debug-log = "/var/log/\"a\\b\"/%ID%"
                systemd-cgroup = flag
            };
            assert_eq!(image.text(&path).parse(), Ok(expected));
        }
    }
}

#[test]
fn flags_and_lists_may_be_spelled_like_any_value_of_a_recipe() {
    let project = with_programs(&[
        "files/usr/bin/runsc",
        "files/usr/bin/containerd-shim-runsc-v1",
    ]);
    let flags = "{debug: Yes, strace: off, platform: KVM, EXPERIMENTAL-xdp: off}";
    project.recipe(&format!(
        "sources: {{files: {{path: files}}}}
handlers: {{runsc: {{type: gvisor, flags: {flags}, containerd: {{pod_annotations: 'a/*'}}}}}}"
    ));
    project.build(&[]).succeeds();
    let handler = handler(&project, 0);
    assert_eq!(
        handler["flags"],
        serde_json::json!({"debug": "true", "strace": "false", "platform": "kvm", "EXPERIMENTAL-xdp": "off"})
    );
    assert_eq!(handler["containerd"]["pod_annotations"][0], "a/*");
}

#[test]
fn a_source_is_needed_only_where_several_could_give_the_programs() {
    let project = with_programs(&[
        "old/usr/lib/old/runsc",
        "old/usr/lib/old/containerd-shim-runsc-v1",
        "new/usr/lib/new/runsc",
        "new/usr/lib/new/containerd-shim-runsc-v1",
    ]);
    project.write("new/usr/share/completions/runsc", "complete");
    let sources = "sources: {old: {path: old, version: 1+a}, new: {path: new, version: '2'}}\n";
    project.recipe(&format!("{sources}handlers: {{a: {{type: gvisor}}}}\n"));
    project
        .build(&[])
        .fails(&["demo.yaml:6", "`old`", "`new`", "handler's `source`"]);

    project.recipe(&format!(
        "{sources}handlers:
  a: {{type: gvisor, source: new}}
  b: {{type: gvisor, binary: /lib/old/runsc}}
"
    ));
    project.build(&[]).succeeds();
    let (a, b) = (handler(&project, 0), handler(&project, 1));
    assert_eq!([&a["binary"], &a["version"]], ["/usr/lib/new/runsc", "2"]);
    assert_eq!([&b["binary"], &b["version"]], ["/usr/lib/old/runsc", "1+a"]);
    assert_eq!(b["shim"], "/usr/lib/old/containerd-shim-runsc-v1");
    assert_eq!(
        b["labels"]["runtime.feature.node.kubernetes.io/b.version"],
        "1_a"
    );
}

#[test]
fn each_kind_of_shim_gets_the_options_that_it_takes() {
    let project = with_programs(&[
        "files/usr/bin/crun",
        "files/usr/bin/runc",
        "files/usr/bin/containerd-shim-kata-v2",
        "files/usr/bin/containerd-shim-spin-v2",
    ]);
    let longest = "x".repeat(63);
    project.recipe(&format!(
        "sources: {{files: {{path: files, version: '1'}}}}
handlers:
  crun: {{type: runc, source: files, options: {{SystemdCgroup: true}}}}
  kata: {{type: io.containerd.kata.v2, containerd: {{sandboxer: shim, snapshotter: devmapper}}}}
  plain: {{type: runc}}
  {longest}: {{type: io.containerd.spin.v2}}
"
    ));
    project.build(&[]).succeeds();
    assert_eq!(handler(&project, 0)["binary"], "/usr/bin/crun");
    assert_eq!(
        handler(&project, 1)["requires"]["devices"],
        json!(["/dev/kvm"])
    );
    assert_eq!(handler(&project, 2)["binary"], json!(null));
    assert_eq!(handler(&project, 3)["labels"].as_object().unwrap().len(), 1);
    let image = project.image();
    let (two, three) = (instructions(&image, 2), instructions(&image, 3));
    assert_contains(
        two,
        &[
            "handler crun systemd",
            "kata always sandbox_mode = \"shim\"",
        ],
    );
    assert_contains(
        three,
        &[
            "kata always sandboxer",
            "runtime_platforms.kata.snapshotter",
        ],
    );
    assert_contains(three, &["xx systemd options.SystemdCgroup = true"]);
    assert!(!three.contains("kata systemd"), "{three}");
}

#[test]
fn a_drop_in_means_the_same_however_it_is_written() {
    let two =
        format!("[{CRI}]\nsandbox_image = 'p'\ncontainerd.runtimes.runc.sandbox_mode = 'shim'\n");
    let three = format!(
        "version = 3\n{IMAGES}.pinned_images = {{ sandbox = \"\"\"p\"\"\" }}\n\
         [{RUNTIME}.containerd.'runtimes'.runc]\nsandboxer = \"shim\"\n"
    );
    let windows = format!("\u{feff}version = 2\n{two}").replace('\n', "\r\n");
    let spellings: [Vec<u8>; 6] = [
        format!("version = 2\n{two}").into(),
        two.clone().into(),
        format!("version = 1\n{}", two.replace(CRI, "plugins.cri")).into(),
        three.replace("version = 3", "version = 4").into(),
        three.into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for text in spellings {
        let project = with_dropin(text);
        project.build(&[]).succeeds();
        let image = project.image();
        let lines = |schema| {
            instructions(&image, schema)
                .lines()
                .skip(1)
                .collect::<Vec<_>>()
        };
        let in_two = [
            format!("set {CRI}.sandbox_image = \"p\""),
            format!("set {CRI}.containerd.runtimes.runc.sandbox_mode = \"shim\""),
        ];
        let in_three = [
            format!("set {IMAGES}.pinned_images.sandbox = \"p\""),
            format!("set {RUNTIME}.containerd.runtimes.runc.sandboxer = \"shim\""),
        ];
        assert_eq!(
            [lines(2), lines(3), lines(4)],
            [&in_two, &in_three, &in_three].map(|keys| keys.to_vec())
        );
    }
}

#[test]
fn a_faulty_drop_in_is_reported_with_its_line() {
    // The file's version, its third line, the check, and what the report must say.
    let cases = r#"
        2 | broken = [ | unreadable-dropin | not valid TOML
        2 | [plugins."io.containerd.gprc.v1.cri"] | unknown-containerd-plugin | mean `io.containerd.grpc.v1.cri`
        2 | disabled_plugins = ["nosuch"] | unknown-containerd-plugin | `nosuch`
        2 | [plugins.io.containerd.grpc.v1.cri] | unknown-containerd-plugin | quotes
        2 | @CRI.sandbox_imag = "p" | unknown-containerd-key | mean `sandbox_image`
        2 | @CRI.registry.mirrors.docker.io.endpoint = ["e"] | unknown-containerd-key | quotes
        2 | @CRI.registry = 1 | unknown-containerd-key | is a table
        3 | @CRI.enable_selinux = false | unknown-containerd-key | cri.v1.runtime".enable_selinux
        2 | @RUNTIME.enable_cdi = true | unknown-containerd-key | `version = 3`
        2 | @CRI.disable_cgroup = true | no-containerd-counterpart | containerd 2.x
        3 | @IMAGES.use_local_image_pull = true | no-containerd-counterpart | containerd 1.x
        3 | @RUNTIME.cni.bin_dirs = ["/a", "/b"] | no-containerd-counterpart | bin_dirs` has no counterpart
        2 | @CRI.enable_cdi = "true" | bad-containerd-setting | true or false
        2 | @CRI.stream_idle_timeout = "4 hours" | bad-containerd-setting | duration
        2 | @CRI.systemd_cgroup = true | bad-containerd-setting | `SystemdCgroup`
        2 | @CRI.containerd.no_pivot = true | bad-containerd-setting | `NoPivotRoot`
        2 | @CRI.containerd.default_runtime_name = "x" | bad-containerd-setting | does not have
        2 | @CRI.containerd.runtimes.runc.options.SystemdCgroup = "true" | bad-containerd-setting | true or false
        2 | @CRI.registry = { config_path = "/c", mirrors.a.endpoint = ["e"] } | bad-containerd-setting | hosts.toml
        3 | @RUNTIME.cni = { bin_dir = "/a", bin_dirs = ["/b"] } | bad-containerd-setting | one of the two
        2 | disabled_plugins = ["cri"] | bad-containerd-setting | switches off CRI
        2 | imports = ["/etc/more.toml"] | bad-containerd-setting | `containerd.dropins`
    "#;
    let cases = cases
        .replace("@CRI", CRI)
        .replace("@RUNTIME", RUNTIME)
        .replace("@IMAGES", IMAGES);
    for case in cases.trim().lines() {
        let parts: Vec<_> = case.trim().split(" | ").collect();
        let project = with_dropin(format!("version = {}\n\n{}", parts[0], parts[1]));
        check(&project).fails(&["extra.toml:3", parts[2], parts[3]]);
    }
    check(&with_dropin("version = 9\n")).fails(&["extra.toml:1", "`version = 3`"]);
}

#[test]
fn a_faulty_drop_in_does_not_show_its_password() {
    let table = "[plugins.cri.registry.configs.'example.org'.auth]";
    for line in [
        "password = hunter2",
        "pasword = 'hunter2'",
        "password 'hunter2'",
        "password:hunter2",
    ] {
        let ended = check(&with_dropin(format!("{table}\n{line}\n"))).fails(&[":2", "*******"]);
        assert!(!ended.stderr.contains("hunter2"), "{}", ended.stderr);
    }
}

#[test]
fn a_key_of_one_version_is_fine_where_the_nodes_run_that() {
    let project = with_dropin(format!(
        "version = 3\n{IMAGES}.use_local_image_pull = true\n"
    ));
    let recipe = project.text("demo.yaml");
    project.write(
        "demo.yaml",
        recipe.replace("any}", "any, containerd: '2.1'}"),
    );
    project.build(&[]).succeeds();
    let image = project.image();
    assert_contains(instructions(&image, 3), &["use_local_image_pull = true"]);
    assert!(!instructions(&image, 2).contains("use_local"));
}

#[test]
fn a_faulty_handler_is_reported_with_its_line() {
    let with = |keys: &str| {
        let project = Project::new();
        project.recipe(&format!("handlers:\n  a:\n    type: runc\n    {keys}\n"));
        let recipe = project.text("demo.yaml");
        project.write(
            "demo.yaml",
            recipe.replace("any}", "any, cgroup_driver: systemd}"),
        );
        project
    };
    for (keys, word) in [
        ("containerd: {pod_annotations: [1]}", "a list of strings"),
        ("containerd: {io_type: pipes}", "`fifo`"),
        ("containerd: {runtime_root: /run/x}", "`Root`"),
        (
            "containerd: {privileged_without_host_devices_all_devices_allowed: true}",
            "set both",
        ),
        ("options: {NoNewKeyring: 1}", "true or false"),
        (
            "options: {SystemdCgroup: false}",
            "cgroupfs, but `base.cgroup_driver` is systemd",
        ),
    ] {
        check(&with(keys)).fails(&["demo.yaml:8", word]);
    }
    for (keys, word) in [
        (
            "containerd: {pod_anotations: [a]}",
            "mean `pod_annotations`",
        ),
        ("containerd: {cgroup_writable: true}", "containerd 1.x"),
        (
            "containerd: {runtime_path: bin/shim}",
            "not an absolute path",
        ),
        ("containerd: {sandboxer: pod}", "`podsandbox`"),
        ("containerd: {snapshotter: stargz}", "`proxy_plugins`"),
        ("options: {NoNewKeyRing: true}", "mean `NoNewKeyring`"),
    ] {
        with(keys).build(&[]).fails(&["demo.yaml:8", word]);
    }
    let spec = with("containerd: {base_runtime_spec: /etc/spec.json}");
    spec.build(&[])
        .succeeds()
        .says(&["demo.yaml:8", "not in the image"]);
}

#[test]
fn a_runtime_spec_in_the_image_must_be_json() {
    let project = Project::new();
    project.recipe(
        "sources: {files: {path: files}}
handlers: {a: {type: runc, containerd: {base_runtime_spec: /usr/share/spec.json}}}
",
    );
    project.write("files/usr/share/spec.json", "ociVersion: 1");
    project.build(&[]).fails(&["containerd-needs-more", "JSON"]);
    project.write("files/usr/share/spec.json", "{}");
    project.build(&[]).succeeds();
}

#[test]
fn enable_selinux_wins_over_drop_ins_and_credentials_are_for_root() {
    let project = with_dropin(format!(
        "[{CRI}]\nenable_selinux = true\nregistry.configs.a.auth.password = 'hunter2'\n"
    ));
    project.recipe("containerd: {dropins: [extra.toml], enable_selinux: false}\nallow: [credentials-in-image]\n");
    let built = project.build(&[]).succeeds();
    assert!(!(built.stderr + &project.text("output/demo/manifest.json")).contains("hunter2"));
    let image = project.image();
    assert!(instructions(&image, 3).ends_with(&format!("{RUNTIME}.enable_selinux = false\n")));
    assert_eq!(image.mode(&format!("{DATA}/containerd.3")), 0o600);
}

#[test]
fn the_example_drop_in_builds() {
    let project = with_dropin(include_str!("../../overlays/dropins/registries.toml"));
    project.build(&[]).succeeds();
    let line = format!("set {CRI}.registry.config_path = \"/etc/containerd/certs.d\"");
    assert_contains(instructions(&project.image(), 2), &[&line]);
}

#[test]
fn a_later_key_replaces_an_earlier_one_among_thousands_of_mirrors() {
    let mirror = |n| format!("{CRI}.registry.mirrors.\"{n}.example.org\".endpoint = [\"e\"]\n");
    let project = Project::new();
    project.write("path.toml", format!("{CRI}.registry.config_path = '/c'"));
    project.write("mirrors.toml", (0..5000).map(mirror).collect::<String>());
    project.write("none.toml", format!("{IMAGES}.registry.config_path = ''"));
    project.recipe("containerd: {dropins: [path.toml, mirrors.toml, none.toml]}\n");
    project.build(&[]).succeeds();
    let image = project.image();
    assert_eq!(instructions(&image, 3).matches(".endpoint").count(), 5000);
}
