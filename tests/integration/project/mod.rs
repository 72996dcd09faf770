//! A repository with a common recipe, three pools and one lock.

mod file;
mod lineage;
mod outputs;

use std::sync::LazyLock;

use testkit::apt_repository::{Key, Suite};
use testkit::{GVISOR_BUCKET, Project, Run, Server};

const RELEASE: &str = "20260817.0";
const POOLS: [&str; 3] = ["batch", "storage", "web"];

/// Every pool has gVisor, and `storage` has a package too. The server has the whole directory.
fn repository() -> (Project, Server) {
    let project = Project::new();
    project.gvisor_mirror(RELEASE);
    let server = Server::directory(project.root().to_owned());
    publish_package(&project, "1.0");
    let url = &server.url;
    project.write(
        "nodegraft.toml",
        format!("recipes = ['pools/*.yaml']\n[mirrors]\n'{GVISOR_BUCKET}' = '{url}/bucket'\n"),
    );
    project.write(
        "common.yaml",
        format!(
            "schema: 1
version: '1'
arch: amd64
base: {{distro: any}}
sources:
  runsc: {{gvisor: {RELEASE}}}
handlers:
  runsc: {{type: gvisor}}
"
        ),
    );
    for name in POOLS {
        let mut text = format!("extends: ../common.yaml\nname: {name}\n");
        if name == "storage" {
            let repository = format!("{{url: '{url}/repo', suite: one, keyring: ../key}}");
            text += &format!("sources:\n  tools: {{apt: [tool], repository: {repository}}}\n");
        }
        project.write(&format!("pools/{name}.yaml"), text);
    }
    (project, server)
}

fn publish_package(project: &Project, version: &str) {
    static KEY: LazyLock<Key> = LazyLock::new(Key::new);
    let suite = Suite::new("repo", "one").with(&[&format!("tool {version}")]);
    suite.publish(project, &KEY);
    project.write("key", KEY.armoured());
}

/// Runs a command line that has no quoted word.
fn run(project: &Project, line: &str) -> Run {
    run_in(project, "", line)
}

fn run_in(project: &Project, directory: &str, line: &str) -> Run {
    let mut command = project.command(&Vec::from_iter(line.split(' ')));
    Run::of(command.current_dir(project.path(directory)))
}

/// One key of each object in a list.
fn column(list: &serde_json::Value, key: &str) -> Vec<serde_json::Value> {
    let rows = list.as_array().unwrap().iter();
    rows.map(|row| row[key].clone()).collect()
}
