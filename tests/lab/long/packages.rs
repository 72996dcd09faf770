//! Ordinary Debian packages build, if need be by following the hints, and run on a node.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{Project, Run, nodegraft};

use crate::harness::{
    Job, Suite, Tier, build, debian_repository, network_variables, repository, shell, tool,
};

const PACKAGES: &str = include_str!("packages.txt");
/// How often the hints of a refusal are followed.
const ROUNDS: usize = 3;

fn names() -> Vec<&'static str> {
    let lines = PACKAGES.lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split(' ').next()).collect()
}

fn recipe(name: &str, base: &Value, packages: &[&str]) -> Value {
    json!({
        "schema": 1, "name": name, "arch": "amd64", "base": base,
        "sources": {"tools": {"apt": packages}}, "outputs": {"sysext": {}},
    })
}

/// Pastes the first of a hint's keys into the recipe, as a user would.
fn follow(hint: &str, recipe: &mut Value) {
    let mut quoted = hint.split('`').skip(1).step_by(2);
    let is_key = |text: &&str| {
        let keys = ["without: [", "modes: {", "exclude: [", "allow: ["];
        keys.iter().any(|key| text.starts_with(key))
    };
    let keys = quoted.find(is_key);
    let keys = keys.unwrap_or_else(|| panic!("nothing to paste in the hint: {hint}"));
    let keys: serde_json::Map<_, _> = serde_yaml::from_str(keys).unwrap();
    for (key, value) in keys {
        let place = match &*key {
            "allow" => &mut recipe["allow"],
            _ => &mut recipe["sources"]["tools"][&key],
        };
        match (place, value) {
            (Value::Array(items), Value::Array(more)) => {
                items.extend(more);
                items.dedup();
            }
            (Value::Object(entries), Value::Object(more)) => entries.extend(more),
            (place, value) => *place = value,
        }
    }
}

/// Builds a recipe, and returns how often it was refused first.
fn build_following_hints(project: &Project, mut recipe: Value) -> usize {
    let file = format!("{}.yaml", recipe["name"].as_str().unwrap());
    for refusals in 0..=ROUNDS {
        let run = build(project.write(&file, recipe.to_string()), &[&file, "--json"]);
        if run.code == Some(0) {
            let warnings = run
                .stderr
                .lines()
                .filter(|line| line.starts_with("warning"));
            let warnings = warnings.count();
            println!(
                "{} {} with {warnings} warnings",
                recipe["sources"], recipe["allow"]
            );
            return refusals;
        }
        let ended = run.exits(1);
        let findings = ended.json()["error"]["findings"]
            .as_array()
            .unwrap()
            .clone();
        assert!(!findings.is_empty(), "{file}: {}", ended.stdout);
        for hint in findings
            .iter()
            .filter_map(|finding| finding["hint"].as_str())
        {
            follow(hint, &mut recipe);
        }
    }
    panic!("the hints lead to no image: {recipe}");
}

#[test]
fn ordinary_packages_run_on_a_node_for_a_profile_and_for_a_root_file_system() {
    let project = Project::new();
    for base in [
        json!({"distro": "debian", "release": 13}),
        json!({"rootfs": Suite::Trixie.root()}),
    ] {
        let mut job = Job::new(include_str!("packages.sh"))
            .file("packages.txt", PACKAGES)
            .prepare(
                r#"mkdir "$ROOT/var/images"
                for image in images/*; do unsquashfs -q -n -d "$ROOT/var/$image" "$image"; done"#,
            );
        let mut refused = Vec::new();
        for name in names() {
            if build_following_hints(&project, recipe(name, &base, &[name])) > 0 {
                refused.push(name);
            }
            let image = project.path(&format!("output/{name}/amd64/{name}.raw"));
            job = job.copy(&format!("images/{name}"), image);
        }
        let output = job.passes_on(Tier::Container, Suite::Trixie);
        let count = names().len();
        assert_eq!(output.matches("ok: ").count(), count);
        println!(
            "{base}: {count} ran; {} built at once, and these after their hints: {refused:?}",
            count - refused.len()
        );
        assert!(count >= 30 && refused.len() <= count / 5);
    }
}

/// What apt itself would install on a system that has only the helpers of maintainer scripts.
/// apt counts itself as essential, though a node need not have it.
fn chosen_by_apt(project: &Project, packages: &str) -> BTreeSet<String> {
    let installed = |name| {
        format!("Package: {name}\nStatus: install ok installed\nVersion: 99\nArchitecture: all\n\n")
    };
    project.write(
        "status",
        ["adduser", "debconf", "ucf"].map(installed).concat(),
    );
    let simulate = format!(
        "source {:?}
        suite_apt trixie -o Dir::State::status=\"$PWD/status\" -o Dir::Cache::pkgcache= \\
            --simulate --no-install-recommends install '?essential !?exact-name(apt)' \\
            systemd systemd-sysv udev {packages} |
            awk '$1 == \"Inst\" {{ print $2 }}'",
        repository("tests/lab/scripts/common.sh")
    );
    let names = shell(project.root(), &simulate).succeeds().stdout;
    names.lines().map(str::to_owned).collect()
}

#[test]
fn a_profile_gets_the_packages_that_apt_would_add_to_a_minimal_node() {
    let project = Project::new();
    let minimal = chosen_by_apt(&project, "");
    let mut expected = &chosen_by_apt(&project, &names().join(" ")) - &minimal;
    expected.extend(names().into_iter().map(str::to_owned));

    let mut recipe = recipe("all", &json!({"distro": "debian", "release": 13}), &names());
    let source = &mut recipe["sources"]["tools"];
    source["repository"] = debian_repository(Suite::Trixie).parse().unwrap();
    source["security_updates"] = json!(false);
    let mut lock = project
        .write("all.yaml", recipe.to_string())
        .command(&["lock", "all.yaml"]);
    Run::of(lock.envs(network_variables())).succeeds();
    let lock = project.json("all.lock");
    let files = lock["sources"][0]["files"].as_array().unwrap();
    let name = |file: &Value| file["package"]["name"].as_str().unwrap().to_owned();
    let ours: BTreeSet<_> = files.iter().map(name).collect();
    println!(
        "{} packages, beside {} that every node has",
        ours.len(),
        minimal.len()
    );
    assert_eq!((&ours - &expected, &expected - &ours), Default::default());
}

#[test]
fn hundreds_of_packages_build_in_256_mib() {
    let mut packages = names();
    packages.extend([
        "ceph-common",
        "gdb",
        "git",
        "qemu-system-x86",
        "tshark",
        "ffmpeg",
        "glusterfs-client",
        "nmap",
        "open-vm-tools",
        "openvswitch-switch",
    ]);
    let mut recipe = recipe(
        "all",
        &json!({"distro": "debian", "release": 13}),
        &packages,
    );
    recipe["allow"] = json!(["setuid-file", "unreadable-script"]);
    recipe["outputs"]["oci"] = json!({});
    let project = Project::new();
    project.write("all.yaml", recipe.to_string());

    let measure = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)";
    let mut command = tool("python3");
    command
        .args(["-c", measure, nodegraft(), "build", "all.yaml"])
        .args(["-j", "2", "--cache-dir", "cache"])
        .envs(network_variables())
        .current_dir(project.root());
    let peak: u32 = Run::of(&mut command)
        .succeeds()
        .stdout
        .trim()
        .parse()
        .unwrap();
    let manifest = project.json("output/all/manifest.json");
    let count = manifest["sources"][0]["inputs"].as_array().unwrap().len();
    println!("{count} packages took {peak} MiB");
    assert!(count >= 426 && peak < 256);
}
