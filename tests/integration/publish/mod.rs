//! `publish`, and the provisioning files that it and `build` write.

mod folder;
mod provisioning;

use serde_json::Value;
use testkit::{Project, Run};

const URL: &str = "https://files.example.org/nodes";
const REST: &str = "
handlers: {extra: {type: runc, options: {NoNewKeyring: true}}}
nodes: {labels: {example.org/pool: 'on'}, taints: ['example.org/pool=on:NoSchedule']}
";

/// Builds `output/demo` from the keys in `head`.
fn build(project: &Project, head: &str) {
    project.write("demo.yaml", format!("schema: 1\n{head}{REST}"));
    project.build(&[]).succeeds();
}

fn build_version(project: &Project, version: &str) {
    let rest = "arch: [amd64, arm64]\nbase: {distro: any}";
    build(project, &format!("name: demo\nversion: {version}\n{rest}"));
}

fn built() -> Project {
    let project = Project::new();
    build_version(&project, "1.0");
    project
}

fn publish_at(project: &Project, url: &str, more: &[&str]) -> Run {
    project.run(&[&["publish", "output/demo", "site", "--url", url], more].concat())
}

fn publish(project: &Project, more: &[&str]) -> Run {
    publish_at(project, URL, more)
}

fn yaml(project: &Project, name: &str) -> Value {
    serde_yaml::from_str(&project.text(&format!("site/{name}"))).unwrap()
}
