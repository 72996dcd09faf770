//! `--cache-registry`: builders that share their downloads.

use testkit::mock_registry::{Login, Registry, digest, refusal};
use testkit::{Project, Reply, Server, noise, sha256};

const REPOSITORY: &str = "team/cache";
const NAMES: [&str; 2] = ["a", "b"];

/// An upstream with two files, and an empty cache.
struct Fleet {
    upstream: Server,
    registry: Registry,
}

fn file(name: &str) -> Vec<u8> {
    [name.as_bytes(), &noise(1, 10_000)].concat()
}

impl Fleet {
    fn new() -> Self {
        Self {
            upstream: Server::new(|request| Reply::ok(file(&request.path[1..]))),
            registry: Registry::start(),
        }
    }

    /// A machine with nothing but the recipe.
    fn builder(&self) -> Project {
        let source = |name| {
            let (url, sha256) = (&self.upstream.url, sha256(file(name)));
            format!(
                "  {name}: {{url: '{url}/{name}', sha256: '{sha256}', files: [{{to: /usr/share/demo/{name}}}]}}\n"
            )
        };
        let project = Project::new();
        project.recipe(&format!("sources:\n{}", NAMES.map(source).concat()));
        project
    }

    /// Returns the warnings about the cache, and how many files came from upstream.
    fn build(&self, project: &Project) -> (Vec<String>, usize) {
        let cache = self.registry.reference(REPOSITORY);
        let built = project.build(&["--cache-registry", &cache]).succeeds();
        let warnings = built
            .stderr
            .lines()
            .filter(|line| line.starts_with("warning") && line.contains(&cache));
        (
            warnings.map(str::to_owned).collect(),
            self.upstream.take_paths().len(),
        )
    }
}

#[test]
fn a_fleet_fetches_each_file_from_upstream_once() {
    let fleet = Fleet::new();
    let (first, second, locked) = (fleet.builder(), fleet.builder(), fleet.builder());
    assert_eq!(fleet.build(&first), (vec![], 2));
    for name in NAMES {
        let tag = format!("download-{}", sha256(file(name)));
        let keeper = String::from_utf8(fleet.registry.manifest(REPOSITORY, &tag).unwrap());
        assert!(keeper.unwrap().contains(&digest(file(name))));
    }
    fleet.registry.misbehave(|request| {
        matches!(&*request.method, "POST" | "PUT").then(|| Reply::status(405))
    });
    locked.write("demo.lock", first.bytes("demo.lock"));
    for builder in [second, locked] {
        assert_eq!(fleet.build(&builder), (vec![], 0));
        assert_eq!(builder.digests("output"), first.digests("output"));
    }
}

#[test]
fn a_machine_shares_what_it_fetched_earlier() {
    let fleet = Fleet::new();
    let first = fleet.builder();
    first.build(&[]).succeeds();
    fleet.upstream.take_paths();
    let cache = fleet.registry.reference(REPOSITORY);
    first
        .build(&["--offline", "--cache-registry", &cache])
        .succeeds();
    assert_eq!(fleet.registry.take_requests(), [""; 0]);
    assert_eq!(fleet.build(&first), (vec![], 0));
    assert_eq!(fleet.build(&fleet.builder()), (vec![], 0));
}

#[test]
fn a_cache_that_fails_is_one_warning() {
    let fleet = Fleet::new();
    let warns = |words: &str| {
        let (warnings, fetched) = fleet.build(&fleet.builder());
        assert!(
            matches!(&warnings[..], [only] if only.contains(words)),
            "{warnings:?}"
        );
        assert_eq!(fetched, 2);
    };
    fleet
        .registry
        .misbehave(|_| Some(Reply::status(503).header("Retry-After", "0")));
    warns("cannot read");
    fleet
        .registry
        .misbehave(|request| (request.method == "POST").then(|| refusal(403, "read only")));
    warns("cannot write");
    fleet.registry.state().login = Login::Basic;
    warns("401");
}

#[test]
fn wrong_bytes_in_the_cache_never_reach_a_build() {
    let fleet = Fleet::new();
    let (first, second) = (fleet.builder(), fleet.builder());
    fleet.build(&first);
    let key = (REPOSITORY.to_owned(), digest(file("a")));
    fleet.registry.state().blobs.insert(key, file("x"));
    let (warnings, fetched) = fleet.build(&second);
    assert!(warnings[0].contains(&digest(file("a"))), "{warnings:?}");
    assert_eq!(fetched, 1);
    assert_eq!(second.digests("output"), first.digests("output"));
}
