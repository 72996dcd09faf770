//! `outdated` and `update`, against upstreams on loopback.

mod images;
mod packages;
mod releases;
mod rewriting;

use std::collections::BTreeMap;

use serde_json::Value;
use testkit::apt_repository::{Key, Suite};
use testkit::github::GitHub;
use testkit::{GVISOR_BUCKET, Project, Run, Server};

/// A source that takes `acme/tool` from GitHub. Its map is left open for more keys.
const TOOL: &str = "{github: acme/tool, asset: 'tool-{arch}', files: [{to: /usr/share/tool}]";

/// A project, with GitHub and gVisor's bucket. `key` signs every apt index.
struct World {
    project: Project,
    github: GitHub,
    bucket: Server,
    key: Key,
}

impl World {
    fn new() -> Self {
        let (project, key) = (Project::new(), Key::new());
        project.write("key", key.armoured());
        Self {
            bucket: Server::directory(project.path("bucket")),
            github: GitHub::start(),
            project,
            key,
        }
    }

    /// Releases `acme/tool` under each tag. An asset holds its tag and its architecture.
    fn tool(&self, tags: &[&str]) -> &Self {
        for tag in tags {
            for arch in ["amd64", "arm64"] {
                let (name, content) = (format!("tool-{arch}"), format!("{tag} {arch}"));
                self.github.upload("acme/tool", tag, &name, content);
            }
        }
        self
    }

    /// Puts releases into the bucket. As upstream's does, the index names only the last.
    fn gvisor(&self, releases: &[&str]) -> &Self {
        for release in releases {
            self.project.gvisor_mirror(release);
            let index = Suite::new("bucket", "release").with(&[&format!("runsc {release}")]);
            index.publish(&self.project, &self.key);
        }
        self
    }

    fn run(&self, line: &str) -> Run {
        let mut command = self.project.command(&Vec::from_iter(line.split(' ')));
        let bucket = format!("--mirror={GVISOR_BUCKET}={}", self.bucket.url);
        Run::of(command.args(self.github.mirrors()).arg(bucket))
    }

    /// The digest of every file but the cache's.
    fn files(&self) -> BTreeMap<String, String> {
        let mut files = self.project.digests("");
        files.retain(|name, _| !name.starts_with("cache/"));
        files
    }

    /// Returns the report of `update`, having checked that `outdated` foretold it and wrote nothing,
    /// and that the locks are fresh afterwards.
    #[track_caller]
    fn update(&self, arguments: &str) -> Value {
        let run = |command: &str| {
            let line = format!("{command} --json {arguments}");
            self.run(line.trim_end()).succeeds().json()
        };
        let before = self.files();
        let foretold = run("outdated");
        assert_eq!(self.files(), before);
        let report = run("update");
        assert_eq!(foretold["recipes"], report["recipes"]);
        let after = self.files();
        assert_eq!(run("update")["outdated"], false);
        self.run("lock").succeeds();
        assert_eq!(self.files(), after);
        report
    }

    #[track_caller]
    fn assert_update_fails(&self, words: &[&str]) {
        let before = self.files();
        self.run("update").fails(words);
        assert_eq!(self.files(), before);
    }
}

/// The changes of every recipe in a report, each as `SOURCE-OR-PACKAGE FROM TO`.
fn changes(report: &Value) -> Vec<String> {
    let describe = |change: &Value| {
        let name = change["package"].as_str().or(change["source"].as_str());
        let [from, to] = ["from", "to"].map(|key| change[key].as_str().unwrap_or("-"));
        format!("{} {from} {to}", name.unwrap())
    };
    listed(report, "changes").map(describe).collect()
}

/// What is newer and not taken, each as `NEWEST: REASON`.
fn held(report: &Value) -> Vec<String> {
    let describe = |held: &Value| {
        ["newest", "reason"]
            .map(|key| held[key].as_str().unwrap())
            .join(": ")
    };
    listed(report, "held").map(describe).collect()
}

fn listed<'a>(report: &'a Value, key: &'a str) -> impl Iterator<Item = &'a Value> {
    let recipes = report["recipes"].as_array().unwrap().iter();
    recipes.flat_map(move |recipe| recipe[key].as_array().unwrap())
}
