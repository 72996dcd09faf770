//! `push` and `pull`, against a registry in memory.

mod cache;
mod directories;
mod faults;
mod logins;
mod releases;
mod signatures;
mod vendors;

use serde_json::Value;
use testkit::mock_registry::Registry;
use testkit::{Ended, Project, Run, noise};

const DIRECTORY: &str = "output/demo";
const REPOSITORY: &str = "team/demo";
const RECIPE: &str = "schema: 1\nname: demo\nversion: 1.0+a\narch: [amd64, arm64]\nbase: {distro: any}\n\
    sources: {data: {path: data}}\n";

/// A built directory, and an empty registry.
struct Setup {
    project: Project,
    registry: Registry,
    /// Where [`Setup::push`] sends the directory.
    reference: String,
}

impl Setup {
    fn new() -> Self {
        let (project, registry) = (Project::new(), Registry::start());
        project.write("data/usr/share/demo/noise", noise(1, 100_000));
        let reference = registry.reference("team/demo:1");
        let setup = Self {
            project,
            registry,
            reference,
        };
        setup.build("", &[]);
        setup
    }

    fn build(&self, more: &str, arguments: &[&str]) {
        self.project.write("demo.yaml", format!("{RECIPE}{more}"));
        self.project.build(arguments).succeeds();
    }

    fn push(&self) -> Run {
        self.push_to(&self.reference)
    }

    fn push_to(&self, reference: &str) -> Run {
        self.project.run(&["push", DIRECTORY, reference, "--json"])
    }

    fn pull(&self, reference: &str, more: &[&str]) -> Run {
        self.project
            .run(&[&["pull", reference, "-o", "pulled"], more].concat())
    }

    /// Pulls `reference`, and asserts that it gives the output directory as that is now.
    #[track_caller]
    fn comes_back(&self, reference: &str, more: &[&str]) -> Ended {
        let ended = self.pull(reference, more).succeeds();
        assert_eq!(
            self.project.digests("pulled/demo"),
            self.project.digests(DIRECTORY)
        );
        ended
    }

    #[track_caller]
    fn round_trip(&self) {
        self.push().succeeds();
        self.comes_back(&self.reference, &[]);
    }

    /// Returns the manifest that a `NAME@DIGEST` in the report of a push names.
    fn document(&self, reference: &Value) -> Value {
        let (_, digest) = reference.as_str().unwrap().split_once('@').unwrap();
        serde_json::from_slice(&self.registry.manifest(REPOSITORY, digest).unwrap()).unwrap()
    }

    fn sysext(&self) -> Vec<u8> {
        self.project.bytes("output/demo/amd64/demo.raw")
    }
}
