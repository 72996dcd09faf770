//! Several pushes at once to one repository of Debian's docker-registry.

use crate::registry::Registry;
use testkit::Project;

const VERSIONS: [&str; 6] = ["1", "2", "3", "4", "5", "6"];
/// About one push in ten meets the race, so this many rounds all but always meet it.
const ROUNDS: usize = 12;

/// docker-registry rewrites a blob's link in place, so one push can hide a blob from another.
#[test]
fn six_pushes_at_once_to_one_repository_all_arrive() {
    let project = Project::new();
    project.write("data/usr/share/demo/shared", "in every version");
    for version in VERSIONS {
        let recipe = format!(
            "schema: 1\nname: demo\nversion: {version}\narch: amd64\nbase: {{distro: any}}\n\
            sources: {{data: {{path: data}}}}\n"
        );
        project.write("demo.yaml", recipe);
        project.build(&["-o", &format!("v{version}")]).succeeds();
    }
    let registry = Registry::plain(&project);
    for round in 0..ROUNDS {
        let repository = format!("{}/round{round}", registry.host);
        std::thread::scope(|scope| {
            for version in VERSIONS {
                let (project, repository) = (&project, &repository);
                scope.spawn(move || push_and_pull(project, repository, version, round));
            }
        });
    }
}

fn push_and_pull(project: &Project, repository: &str, version: &str, round: usize) {
    let (built, pulled) = (format!("v{version}/demo"), format!("p{version}"));
    // A cache of its own keeps the push from mounting an earlier round's blobs.
    let cache = format!("cache-{round}-{version}");
    let reference = format!("{repository}:{version}");
    let push = ["push", &built, &reference, "--cache-dir", &cache];
    project.run(&push).succeeds();
    project.run(&["pull", &reference, "-o", &pulled]).succeeds();
    let pulled = project.digests(&format!("{pulled}/demo"));
    assert_eq!(pulled, project.digests(&built));
}
