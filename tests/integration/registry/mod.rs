//! `push` and `pull`, against a registry in memory.

mod cache;
mod faults;
mod folders;
mod logins;
mod releases;
mod signatures;
mod vendors;

use testkit::mock_registry::Registry;
use testkit::{Ended, Project, Run, noise};

const FOLDER: &str = "output/demo";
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
        self.project.run(&["push", FOLDER, reference, "--json"])
    }

    fn pull(&self, reference: &str, more: &[&str]) -> Run {
        self.project
            .run(&[&["pull", reference, "-o", "pulled"], more].concat())
    }

    /// `reference` gives the directory as it is now.
    #[track_caller]
    fn comes_back(&self, reference: &str, more: &[&str]) -> Ended {
        let ended = self.pull(reference, more).succeeds();
        assert_eq!(
            self.project.digests("pulled/demo"),
            self.project.digests(FOLDER)
        );
        ended
    }

    #[track_caller]
    fn round_trip(&self) {
        self.push().succeeds();
        self.comes_back(&self.reference, &[]);
    }

    fn sysext(&self) -> Vec<u8> {
        self.project.bytes("output/demo/amd64/demo.raw")
    }
}
