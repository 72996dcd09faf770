//! The CI guide's files, run on a project of three pools. This test plays the part of the runners:
//! it runs each job's commands in a fresh clone, and skips the actions that a step `uses`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use testkit::apt_repository::{Key, Suite};
use testkit::{Ended, GVISOR_BUCKET, Project, Run, Server, assert_contains, nodegraft, sha256};

use super::blocks;
use crate::harness::tool;
use crate::registry::Registry;

const GUIDE: &str = "docs/guides/reproducible-ci.md";
const WORKFLOW: &str = ".github/workflows/pools.yml";
const POOLS: [&str; 3] = ["batch", "storage", "web"];
const OLD_GVISOR: &str = "20261109.0";
const NEW_GVISOR: &str = "20261116.0";

/// A git repository in `origin.git` with a checkout in `work`, its upstreams and its registry.
struct Site {
    project: Project,
    registry: Registry,
    key: Key,
    /// The variables of every command.
    variables: BTreeMap<String, String>,
}

impl Site {
    fn new() -> Self {
        let project = Project::new();
        let url = Server::directory(project.root().to_owned()).url;
        let registry = Registry::guarded(&project);
        let path = |name| project.path(name).display().to_string();
        let variables = [
            ("HOME", path("")),
            ("XDG_CACHE_HOME", path("cache")),
            ("SSL_CERT_FILE", path("certs/ca.crt")),
            ("NODEGRAFT_URL", format!("{url}/release.tar")),
            ("REGISTRY", format!("{}/pools", registry.host)),
            ("COSIGN_PASSWORD", "a password".to_owned()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value));
        let mut site = Self {
            variables: variables.into(),
            key: Key::new(),
            project,
            registry,
        };
        site.release_upstream(OLD_GVISOR, "1.0");
        site.write_pools(&url);
        site.project.symlink("binary/nodegraft", nodegraft());
        let script = "tar -C binary -cf release.tar nodegraft
            git config --global user.name test && git config --global user.email test@example.org
            git init --quiet --bare --initial-branch main origin.git
            cosign generate-key-pair && mv cosign.pub work
            cd work && ../binary/nodegraft lock && echo output/ >.gitignore
            git init --quiet --initial-branch main && git remote add origin ../origin.git
            git add . && git commit --quiet -m start && git push --quiet origin main";
        site.shell("", script, &[]).succeeds();
        let digest = sha256(site.project.bytes("release.tar"));
        site.variables.insert("NODEGRAFT_SHA256".into(), digest);
        site
    }

    fn release_upstream(&self, gvisor: &str, package: &str) {
        self.project.gvisor_mirror(gvisor);
        for (directory, suite, package) in [
            ("bucket", "release", format!("runsc {gvisor}")),
            ("apt", "one", format!("tool {package}")),
        ] {
            let suite = Suite::new(directory, suite).with(&[&package]);
            suite.publish(&self.project, &self.key);
        }
    }

    fn write_pools(&self, url: &str) {
        let write = |name: &str, text: &str| self.project.write(&format!("work/{name}"), text);
        write("key.asc", &self.key.armoured());
        write(
            "nodegraft.toml",
            &format!("recipes = ['pools/*.yaml']\nmirrors.'{GVISOR_BUCKET}' = '{url}/bucket'\n"),
        );
        write(
            "common.yaml",
            &format!(
                "schema: 1\narch: [amd64, arm64]\nbase: {{distro: any}}
sources: {{runsc: {{gvisor: {OLD_GVISOR}, keyring: key.asc}}}}
handlers: {{runsc: {{type: gvisor}}}}\n"
            ),
        );
        for name in POOLS {
            let mut recipe = format!("extends: ../common.yaml\nname: {name}\n");
            if name == "storage" {
                let repository = format!("{{url: '{url}/apt', suite: one, keyring: ../key.asc}}");
                recipe += &format!("sources: {{tools: {{apt: [tool], repository: {repository}}}}}");
            }
            write(&format!("pools/{name}.yaml"), &recipe);
        }
    }

    fn shell(&self, directory: impl AsRef<Path>, script: &str, more: &[(&str, &str)]) -> Run {
        let mut command = tool("bash");
        command.args(["-euo", "pipefail", "-c", script]);
        command.envs(&self.variables).envs(more.iter().copied());
        Run::of(command.current_dir(self.project.root().join(directory)))
    }

    /// A new directory for one job, with a clone of `revision` in `checkout`. Also returns the commit.
    fn runner(&self, revision: &str) -> (PathBuf, String) {
        let directory = tempfile::tempdir_in(self.project.root()).unwrap().keep();
        let script = format!(
            "git clone --quiet --branch {revision} ../origin.git checkout && git -C checkout rev-parse HEAD"
        );
        let commit = self.shell(&directory, &script, &[]).succeeds().stdout;
        (directory, commit.trim().to_owned())
    }

    /// Pushes a branch that taints one pool and removes another.
    fn propose(&self) {
        let script = "git switch --quiet --create proposal && git rm --quiet pools/batch.yaml
            echo 'nodes: {taints: [web:NoSchedule]}' >>pools/web.yaml
            git commit --quiet -am change && git push --quiet origin proposal && git switch --quiet main";
        self.shell("work", script, &[]).succeeds();
    }

    fn tag(&self) {
        let script = "git tag v1.4.0 && git push --quiet origin v1.4.0";
        self.shell("work", script, &[]).succeeds();
    }

    /// Follows the guide's last section, and has crane and cosign look at every pool.
    fn assert_released(&self) {
        let login = self.project.path("login").display().to_string();
        let login = [("DOCKER_CONFIG", &*login)];
        let proof = format!("PATH=../binary:$PATH\n{}", blocks(GUIDE, "sh").concat());
        let proven = self.shell("work", &proof, &login).succeeds();
        proven.prints(&["signed by your key", "a rebuild gave the same bytes"]);
        let script = "git rev-parse HEAD
            crane catalog \"${REGISTRY%/*}\"
            cosign verify-attestation --key cosign.pub --insecure-ignore-tlog --type slsaprovenance1 \
              \"$REGISTRY/storage:1.4.0\" | jq -r '.payload | @base64d | fromjson
                | .predicate.buildDefinition.externalParameters.revision' | sort -u";
        let printed = self.shell("work", script, &login).succeeds().stdout;
        let commit = printed.lines().next().unwrap();
        let expected = [commit, "pools/batch", "pools/storage", "pools/web", commit];
        assert_eq!(Vec::from_iter(printed.lines()), expected);
    }

    /// Runs the jobs of GitHub's workflow that `event` starts. Returns their names and their summary.
    fn github(&self, event: &str, revision: &str) -> (Vec<String>, String) {
        let applies = |part: &Value| match part["if"].as_str() {
            None => true,
            Some("github.event_name != 'schedule'") => event != "schedule",
            Some("github.event_name == 'schedule'") => event == "schedule",
            Some("github.event_name == 'pull_request'") => event == "pull_request",
            Some("github.ref_type == 'tag'") => revision.starts_with('v'),
            Some(other) => panic!("this test cannot evaluate `{other}`"),
        };
        self.project.write("summary", "");
        let workflow = parsed(WORKFLOW);
        let mut jobs = Vec::from_iter(workflow["jobs"].as_object().unwrap());
        jobs.retain(|(_, job)| applies(job));
        for (_, job) in &jobs {
            let (temporary, commit) = self.runner(revision);
            self.project.write("path", "");
            for step in job["steps"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|step| applies(step))
            {
                if step["run"].is_string() {
                    self.github_step(step, &temporary, revision, &commit);
                }
            }
        }
        let names = jobs.into_iter().map(|(name, _)| name.clone());
        (names.collect(), self.project.text("summary"))
    }

    fn github_step(&self, step: &Value, temporary: &Path, revision: &str, commit: &str) -> Ended {
        let path = |name| self.project.path(name).display().to_string();
        let (summary, added_path, login) = (path("summary"), path("path"), path("login"));
        let key = self.project.text("cosign.key");
        let mut variables = vec![
            ("RUNNER_TEMP", temporary.to_str().unwrap()),
            ("GITHUB_STEP_SUMMARY", &summary),
            ("GITHUB_PATH", &added_path),
            ("GITHUB_REF_NAME", revision),
            ("GITHUB_SHA", commit),
            ("GITHUB_RUN_ID", "7"),
            ("DOCKER_CONFIG", &login),
        ];
        if step["env"]["COSIGN_KEY"].is_string() {
            variables.push(("COSIGN_KEY", &key));
        }
        let directory = match step["working-directory"].as_str() {
            Some("${{ runner.temp }}") => temporary.to_owned(),
            _ => temporary.join("checkout"),
        };
        // `gh` would talk to GitHub, so a function keeps the pull request's body instead.
        let script = format!(
            "PATH=$(tr '\\n' : <\"$GITHUB_PATH\")$PATH
            gh() {{ cp \"${{*: -1}}\" \"$HOME/pull-request\"; }}\n{}",
            step["run"].as_str().unwrap()
        );
        self.shell(directory, &script, &variables).succeeds()
    }

    /// Runs one job of the GitLab file, and returns its checkout.
    fn gitlab(&self, job: &str, revision: &str, variables: &[(&str, &str)]) -> PathBuf {
        let file = parsed(".gitlab-ci.yml");
        let lines = [&file["default"]["before_script"], &file[job]["script"]];
        let lines = lines.into_iter().flat_map(|list| list.as_array().unwrap());
        let script = Vec::from_iter(lines.map(|line| line.as_str().unwrap())).join("\n");
        let (temporary, commit) = self.runner(revision);
        let own = [
            ("CI_COMMIT_SHA", &*commit),
            ("TMPDIR", temporary.to_str().unwrap()),
        ];
        let checkout = temporary.join("checkout");
        self.shell(&checkout, &script, &[&own, variables].concat())
            .succeeds();
        checkout
    }
}

fn text_of(file: &str) -> String {
    let mut files = blocks(GUIDE, "yaml").into_iter();
    let heading = format!("# {file}\n");
    files.find(|text| text.starts_with(&heading)).unwrap()
}

fn parsed(file: &str) -> Value {
    serde_yaml::from_str(&text_of(file)).unwrap()
}

#[test]
fn actionlint_accepts_the_workflow_and_neither_file_has_a_loop() {
    let project = Project::new();
    let lint = || Run::of(tool("actionlint").arg(WORKFLOW).current_dir(project.root()));
    project.write(WORKFLOW, text_of(WORKFLOW));
    lint().succeeds();
    project.replace(WORKFLOW, "push \"$REGISTRY\"", "push $REGISTRY $(ls)");
    lint().exits(1).prints(&["shellcheck"]);
    let both = blocks(GUIDE, "yaml").concat();
    let is_loop = |word| ["for", "while", "until", "xargs"].contains(&word);
    assert!(!both.split_whitespace().any(is_loop));
}

#[test]
fn the_github_workflow_reviews_releases_and_updates_three_pools() {
    let site = Site::new();
    site.propose();
    let (jobs, summary) = site.github("pull_request", "proposal");
    assert_eq!(jobs, ["build"]);
    assert_contains(&summary, &["batch", "removed", "web:NoSchedule"]);

    site.tag();
    assert_eq!(site.github("push", "v1.4.0").0, ["build", "release"]);
    site.assert_released();

    assert_eq!(site.github("schedule", "main").0, ["update"]);
    assert!(!site.project.path("pull-request").exists());
    site.release_upstream(NEW_GVISOR, "2.0");
    site.github("schedule", "main");
    let body = site.project.text("pull-request");
    assert_contains(&body, &[OLD_GVISOR, NEW_GVISOR, "tool", "2.0"]);
    assert_contains(&body, &POOLS);
    let changed = site.shell("origin.git", "git diff --name-only main update-7", &[]);
    assert_eq!(changed.succeeds().stdout, "common.yaml\nnodegraft.lock\n");
    assert_eq!(site.github("pull_request", "update-7").1, body);
}

#[test]
fn the_gitlab_jobs_review_and_release_three_pools() {
    let site = Site::new();
    site.propose();
    let base = site.shell("work", "git rev-parse main", &[]).succeeds();
    let base = [("CI_MERGE_REQUEST_DIFF_BASE_SHA", base.stdout.trim())];
    let checkout = site.gitlab("build", "proposal", &base);
    let changes = std::fs::read_to_string(checkout.join("changes.md")).unwrap();
    assert_contains(&changes, &["batch", "removed", "web:NoSchedule"]);

    site.tag();
    let variables = [
        ("CI_COMMIT_TAG", "v1.4.0"),
        ("CI_REGISTRY", &site.registry.host),
        ("CI_REGISTRY_IMAGE", &site.variables["REGISTRY"]),
        ("CI_REGISTRY_USER", "builder"),
        ("CI_REGISTRY_PASSWORD", "lab-password"),
        ("COSIGN_KEY", &site.project.text("cosign.key")),
    ];
    site.gitlab("release", "v1.4.0", &variables);
    site.assert_released();
}
