//! The credentials that `docker login`, `podman login` or `oras login` left, in files or with a helper.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::endpoint::Endpoint;
use super::reference::{DOCKER_HUB, normal_host};
use crate::support::error::{Context, Result, error, optional};
use crate::support::progress::Progress;
use crate::support::text;

const FILE_LIMIT: u64 = 16 << 20;
/// The name under which credential helpers keep Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// Credentials have no `Debug`, so that they cannot slip into a message.
#[derive(Clone)]
pub enum Credentials {
    Password {
        user: String,
        password: String,
    },
    /// An identity token is exchanged for an access token.
    Identity(String),
    /// An access token is sent to the registry as it is.
    Token(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DockerConfig {
    auths: Option<BTreeMap<String, AuthEntry>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AuthEntry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

/// A broken file or helper is a warning, since the repository may be open to all.
pub fn find(endpoint: &Endpoint, progress: &dyn Progress) -> Option<Credentials> {
    if let Some(password) = endpoint.url.password() {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (user, password) = (decode(endpoint.url.username()), decode(password));
        return Some(Credentials::Password { user, password });
    }
    for path in files() {
        match in_file(&path, endpoint, progress) {
            Ok(None) => {}
            Ok(found) => return found,
            Err(error) => {
                let context = format!("cannot use the credentials in {}", path.display());
                progress.warn(&error.context(context));
            }
        }
    }
    None
}

fn files() -> impl Iterator<Item = PathBuf> {
    let variable = |name| {
        let value = std::env::var_os(name)?;
        (!value.is_empty()).then(|| PathBuf::from(value))
    };
    let in_home = |name| Some(std::env::home_dir()?.join(name));
    let docker = variable("DOCKER_CONFIG").or_else(|| in_home(".docker"));
    let config = variable("XDG_CONFIG_HOME").or_else(|| in_home(".config"));
    [
        docker.map(|directory| directory.join("config.json")),
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(|directory| directory.join("containers/auth.json")),
        config.map(|directory| directory.join("containers/auth.json")),
    ]
    .into_iter()
    .flatten()
}

fn in_file(
    path: &Path,
    endpoint: &Endpoint,
    progress: &dyn Progress,
) -> Result<Option<Credentials>> {
    let file = optional(text::read_file(path, FILE_LIMIT))?;
    let Some(file) = file.filter(|file| !file.text.trim().is_empty()) else {
        return Ok(None);
    };
    // serde's own message may quote a value.
    let config: DockerConfig = serde_json::from_str(&file.text)
        .map_err(|fault| error!("line {} is not as `docker login` writes it", fault.line()))?;
    let helper = closest(&config.cred_helpers, endpoint).or(config.creds_store.as_ref());
    if let Some(helper) = helper.filter(|helper| !helper.is_empty()) {
        match ask_helper(helper, &endpoint.host()) {
            Ok(None) => {}
            Ok(found) => return Ok(found),
            Err(error) => progress.warn(&error.hint(format!(
                "repair the helper, or take it out of {}",
                path.display()
            ))),
        }
    }
    closest(&config.auths, endpoint).map_or(Ok(None), AuthEntry::credentials)
}

/// Finds the entry whose key fits the repository best.
/// A key is a host, an address on it, or as podman has it, the start of a repository's name.
fn closest<'a, T>(table: &'a Option<BTreeMap<String, T>>, endpoint: &Endpoint) -> Option<&'a T> {
    let repository = format!("{}/", endpoint.repository());
    let fit = |key: &str| {
        let address = key.split_once("://").map(|(_, address)| address);
        let name = address.unwrap_or(key).trim_end_matches('/');
        let (host, start) = name.split_once('/').unwrap_or((name, ""));
        match address {
            _ if normal_host(host) != endpoint.host() => None,
            // `docker login` keeps its own tokens beside Docker Hub's password.
            Some(_) if start.ends_with("-token") => None,
            Some(_) => Some(0),
            None if start.is_empty() || repository.starts_with(&format!("{start}/")) => {
                Some(start.len() + 1)
            }
            None => matches!(start, "v1" | "v2").then_some(0),
        }
    };
    let entries = table.iter().flatten();
    let fitting = entries.filter_map(|(key, value)| Some((fit(key)?, value)));
    fitting.max_by_key(|(fit, _)| *fit).map(|(_, value)| value)
}

impl AuthEntry {
    fn credentials(&self) -> Result<Option<Credentials>> {
        if !self.registrytoken.is_empty() {
            return Ok(Some(Credentials::Token(self.registrytoken.clone())));
        }
        if !self.identitytoken.is_empty() {
            return Ok(Some(Credentials::Identity(self.identitytoken.clone())));
        }
        let (user, password) = if !self.auth.is_empty() {
            decode_auth(&self.auth)?
        } else if !self.username.is_empty() {
            (self.username.clone(), self.password.clone())
        } else {
            return Ok(None);
        };
        Ok(Some(Credentials::Password { user, password }))
    }
}

fn decode_auth(auth: &str) -> Result<(String, String)> {
    let digits = auth.replace(['=', '\n', '\r', ' '], "");
    let decoded = STANDARD_NO_PAD.decode(digits).unwrap_or_default();
    let decoded = String::from_utf8_lossy(&decoded);
    // `echo USER:PASSWORD | base64` leaves a newline.
    let Some((user, password)) = decoded.trim_end_matches(['\r', '\n']).split_once(':') else {
        return Err(error!("an `auth` is not the base64 of USER:PASSWORD"));
    };
    Ok((user.to_owned(), password.to_owned()))
}

fn ask_helper(helper: &str, host: &str) -> Result<Option<Credentials>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{helper}");
    let cannot_run = || format!("cannot run the credential helper `{program}`");
    let mut child = Command::new(&program)
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context(cannot_run)?;
    let key = if host == DOCKER_HUB {
        DOCKER_HUB_KEY
    } else {
        host
    };
    if let Some(mut input) = child.stdin.take() {
        // A helper may answer without reading, which makes this write fail.
        let _ = input.write_all(key.as_bytes());
    }
    let output = child.wait_with_output().context(cannot_run)?;
    if !output.status.success() {
        // The helpers' protocol has only these words to say that there is no entry.
        let printed = [output.stdout, output.stderr].concat();
        if String::from_utf8_lossy(&printed).contains("credentials not found") {
            return Ok(None);
        }
        // What the helper printed may hold a secret, so it is not shown.
        let status = output.status;
        return Err(error!("`{program} get` failed for {host} ({status})"));
    }
    let Answer { username, secret } = serde_json::from_slice(&output.stdout)
        .map_err(|_| error!("`{program} get` printed no credentials for {host}"))?;
    Ok(match username.as_str() {
        _ if secret.is_empty() => None,
        "<token>" => Some(Credentials::Identity(secret)),
        _ => Some(Credentials::Password {
            user: username,
            password: secret,
        }),
    })
}
