//! Credentials: where they come from, and where they must not go.

use serde_json::{Value, json};

use super::{DIRECTORY, RECIPE, Setup};
use testkit::mock_registry::{IDENTITY_TOKEN, Login, PASSWORD, USER, basic};
use testkit::{Reply, Run, Server};

const CONFIG: &str = ".docker/config.json";

fn guarded(login: Login) -> Setup {
    let setup = Setup::new();
    setup.registry.state().login = login;
    setup
}

fn log_in(setup: &Setup, entry: Value) {
    let config = json!({"auths": {&setup.registry.host: entry}});
    setup.project.write(CONFIG, config.to_string());
}

/// Pushes with `-v` and one variable set. No secret may show.
fn push_with(setup: &Setup, variable: &str, path: &str) -> Run {
    let mut command = setup
        .project
        .command(&["push", DIRECTORY, &setup.reference, "-v"]);
    let run = Run::of(command.env(variable, setup.project.path(path)));
    for secret in ["hunter2", &basic()] {
        assert!(!format!("{run:?}").contains(secret), "{run:?}");
    }
    run
}

#[test]
fn a_password_opens_both_kinds_of_registry() {
    for login in [Login::Basic, Login::Bearer(1000)] {
        let setup = guarded(login);
        setup
            .push()
            .fails(&["401", "no credentials", "docker login"]);
        log_in(
            &setup,
            json!({"username": USER, "password": "hunter2-wrong"}),
        );
        push_with(&setup, "PATH", "bin").fails(&["401", "are current"]);
        log_in(&setup, json!({"auth": basic()}));
        setup.round_trip();
        let other = setup.registry.reference("other/demo:1");
        assert_eq!(setup.push_to(&other).succeeds().json()["bytes_sent"], 0);
    }
}

#[test]
fn each_file_and_each_form_of_key_is_read() {
    let setup = guarded(Login::Basic);
    let host = &setup.registry.host;
    let wrong = json!({"username": USER, "password": "wrong"});
    for (variable, value, file, key) in [
        (
            "DOCKER_CONFIG",
            "a",
            "a/config.json",
            format!("https://{host}/v1/"),
        ),
        (
            "REGISTRY_AUTH_FILE",
            "b.json",
            "b.json",
            format!("{host}/team"),
        ),
        (
            "XDG_RUNTIME_DIR",
            "c",
            "c/containers/auth.json",
            host.clone(),
        ),
    ] {
        let auths = json!({
            key: {"auth": basic()},
            format!("{host}/tea"): wrong,
            format!("https://{host}/v1/refresh-token"): wrong,
            "127.0.0.1": wrong,
        });
        let config = json!({"auths": auths, "credsStore": ""});
        setup.project.write(file, format!("\u{feff}{config}"));
        push_with(&setup, variable, value).succeeds();
    }
    setup.project.write(CONFIG, r#"{"auths": "hunter2"}"#);
    push_with(&setup, "PATH", "bin").fails(&["config.json", "line 1"]);
}

#[test]
fn helpers_come_before_the_file() {
    let setup = guarded(Login::Bearer(1000));
    let host = &setup.registry.host;
    let answer = |user: &str, secret: &str| {
        let answer = json!({"Username": user, "Secret": secret});
        format!("read -r host; [ \"$1 $host\" = 'get {host}' ] && echo '{answer}'")
    };
    for (name, script) in [
        ("password", answer(USER, PASSWORD)),
        ("identity", answer("<token>", IDENTITY_TOKEN)),
        (
            "empty",
            "echo credentials not found in native keychain; exit 1".into(),
        ),
        ("broken", "echo hunter2; exit 3".into()),
    ] {
        let path = format!("bin/docker-credential-{name}");
        setup
            .project
            .write_executable(&path, format!("#!/bin/sh\n{script}\n"));
    }
    let push = |config: Value| {
        setup.project.write(CONFIG, config.to_string());
        push_with(&setup, "PATH", "bin")
    };
    let stale = json!({host: {"username": USER, "password": "stale"}});
    push(json!({"credsStore": "password", "auths": stale})).succeeds();
    push(json!({"credsStore": "broken", "credHelpers": {host: "identity"}})).succeeds();
    push(json!({"auths": {host: {"identitytoken": IDENTITY_TOKEN}}})).succeeds();
    push(json!({"credsStore": "broken"})).fails(&["docker-credential-broken"]);
    push(json!({"credsStore": "absent"})).fails(&["docker-credential-absent"]);
    let anonymous = push(json!({"credsStore": "empty"})).fails(&["no credentials"]);
    assert!(!anonymous.stderr.contains("warning"));
}

#[test]
fn a_token_that_runs_out_is_renewed() {
    let setup = guarded(Login::Bearer(12));
    log_in(&setup, json!({"auth": basic()}));
    setup.round_trip();
    let requests = setup.registry.take_requests();
    let tokens = requests
        .iter()
        .filter(|line| line.contains("/token"))
        .count();
    assert!(
        (4..requests.len() / 4).contains(&tokens),
        "{tokens} of {}",
        requests.len()
    );
}

#[test]
fn a_public_repository_needs_no_credentials() {
    let setup = Setup::new();
    let reference = setup.registry.reference("public/demo:1");
    setup.push_to(&reference).succeeds();
    setup.registry.state().login = Login::Bearer(1000);
    setup.comes_back(&reference, &[]);
}

#[test]
fn another_host_sees_no_credentials() {
    let setup = guarded(Login::Basic);
    log_in(&setup, json!({"auth": basic()}));
    let storage = setup.registry.storage_host();
    let target = storage.url.clone();
    // The relay first redirects to itself, since a client may restore the login on a redirect within one host.
    let relay = Server::new(move |request| match request.path.strip_prefix("/first") {
        Some(path) => Reply::status(307).header("Location", path),
        None => Reply::status(307).header("Location", &format!("{target}{}", request.path)),
    });
    let first = format!("{}/first", relay.url);
    setup.registry.misbehave(move |request| {
        request.headers.get("authorization")?;
        let there = format!("{first}{}", request.path);
        match &*request.method {
            "POST" => Some(Reply::status(202).header("Location", &format!("{there}u?state=a%3Db"))),
            "GET" if request.path.contains("/blobs/") => {
                Some(Reply::status(302).header("Location", &there))
            }
            _ => None,
        }
    });
    setup.round_trip();
    let seen = [storage.requests(), relay.requests()].concat();
    for method in ["PUT", "GET"] {
        assert!(seen.iter().any(|request| request.method == method));
    }
    assert!(
        seen.iter()
            .all(|request| !request.headers.contains_key("authorization"))
    );
}

#[test]
fn another_hosts_challenge_is_not_answered() {
    let setup = guarded(Login::Bearer(1000));
    log_in(&setup, json!({"auth": basic()}));
    let stranger = Server::new(|request| {
        let challenge = format!("Bearer realm=\"http://{}/token\"", request.headers["host"]);
        Reply::status(401).header("WWW-Authenticate", &challenge)
    });
    let there = format!("{}/blob?X-Amz-Signature=hunter2", stranger.url);
    setup
        .registry
        .misbehave(move |_| Some(Reply::status(307).header("Location", &there)));
    push_with(&setup, "PATH", "bin").fails(&["401"]);
    let paths = stranger.take_paths();
    assert!(!paths.is_empty(), "the redirect was not followed");
    assert!(
        paths.iter().all(|path| path.starts_with("/blob")),
        "{paths:?}"
    );
}

#[test]
fn a_mirror_may_have_a_password_and_a_reference_may_not() {
    let setup = Setup::new();
    setup.push().succeeds();
    setup.registry.state().login = Login::Basic;
    let host = &setup.registry.host;
    let rule = format!(
        "{host}/up=http://{USER}:{}@{host}/team",
        PASSWORD.replace(':', "%3A")
    );
    let pulled = setup.comes_back(
        &setup.registry.reference("up/demo:1"),
        &["--mirror", &rule, "-v"],
    );
    let refused = setup
        .pull(&format!("{USER}:hunter2@{host}/team/demo:1"), &[])
        .fails(&["docker login"]);
    assert!(!format!("{pulled:?}{refused:?}").contains("hunter2"));
}

#[test]
fn a_push_warns_of_a_login_in_the_image() {
    let setup = Setup::new();
    assert!(!setup.push().succeeds().stderr.contains("warning"));
    let login = json!({"auths": {"example.org": {"auth": basic()}}});
    let source = "{path: login.json, files: [{to: /usr/share/demo/login.json}]}";
    let recipe = RECIPE.replace("{path: data}", source);
    setup.project.write("login.json", login.to_string());
    setup.project.write("demo.yaml", recipe);
    setup.project.build(&[]).succeeds();
    setup.push().succeeds().says(&["anyone who can pull"]);
}
