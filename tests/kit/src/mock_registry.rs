//! An OCI registry in memory, on loopback, which can also misbehave.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::{Reply, Request, Server, sha256};

pub const USER: &str = "builder";
pub const PASSWORD: &str = "hunter2:pässword";
pub const IDENTITY_TOKEN: &str = "hunter2-refresh";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Login {
    #[default]
    None,
    Basic,
    /// A token, which is good for so many requests.
    Bearer(usize),
}

/// A way in which a registry that people use departs from the distribution specification.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Quirk {
    #[default]
    None,
    /// ECR and GAR have refused a blob of no bytes.
    RefusesEmptyBlobs,
    /// A manifest with a `subject` gets 405.
    RefusesSubjects,
    /// A manifest with an `artifactType` gets 405, as in a registry that predates OCI 1.1.
    RefusesArtifacts,
    /// The registry sends `OCI-Subject` although it has no referrers API.
    PromisesReferrers,
    /// Harbor answers a token that has run out with a `Basic` challenge.
    AnswersStaleTokensWithBasic,
    /// GitLab's registry refuses the artifact types that are not on its list.
    ListsArtifactTypes,
}

type Fault = Arc<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

/// Blobs and manifests are filed by repository, and by digest or tag.
#[derive(Default)]
pub struct State {
    pub blobs: BTreeMap<(String, String), Vec<u8>>,
    pub manifests: BTreeMap<(String, String), Vec<u8>>,
    pub login: Login,
    /// With the API, the registry lists one referrer on each page.
    pub has_referrers_api: bool,
    pub quirk: Quirk,
    /// How many requests the quirk has changed the answer to.
    pub quirk_count: usize,
    /// The scopes of each token, and the requests left to it.
    tokens: Vec<(String, usize)>,
    fault: Option<Fault>,
    /// How many requests the latest fault has answered.
    fault_count: usize,
}

pub struct Registry {
    pub server: Server,
    /// `127.0.0.1:PORT`
    pub host: String,
    state: Arc<Mutex<State>>,
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", sha256(bytes))
}

pub fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()})
}

pub fn basic() -> String {
    STANDARD.encode(format!("{USER}:{PASSWORD}"))
}

impl Registry {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::new(move |request| {
            let fault = shared.lock().unwrap().fault.clone();
            fault
                .and_then(|fault| fault(request))
                .inspect(|_| shared.lock().unwrap().fault_count += 1)
                .unwrap_or_else(|| shared.lock().unwrap().answer(request))
        });
        let host = server.url.replace("http://", "");
        Self {
            server,
            host,
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// `HOST/REST`
    pub fn reference(&self, rest: &str) -> String {
        format!("{}/{rest}", self.host)
    }

    /// From now on `fault` answers first. With `None` it leaves a request to the registry.
    pub fn misbehave(&self, fault: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) {
        let mut state = self.state();
        state.fault = Some(Arc::new(fault));
        state.fault_count = 0;
    }

    /// The latest fault has answered a request, so a test did not pass by missing it.
    #[track_caller]
    pub fn assert_misbehaved(&self) {
        let count = self.state().fault_count;
        assert!(count > 0, "no request met the fault");
    }

    /// Another host with the same contents, which asks for no login.
    pub fn storage_host(&self) -> Server {
        let state = self.state.clone();
        Server::new(move |request| state.lock().unwrap().serve(request))
    }

    /// Returns its descriptor.
    pub fn add_blob(&self, repository: &str, media_type: &str, bytes: &[u8]) -> Value {
        let key = (repository.to_owned(), digest(bytes));
        self.state().blobs.insert(key, bytes.to_vec());
        descriptor(media_type, bytes)
    }

    /// Returns its descriptor, with the document's own `mediaType`.
    pub fn add_manifest(&self, repository: &str, tag: Option<&str>, document: &Value) -> Value {
        let bytes = document.to_string().into_bytes();
        for name in [digest(&bytes)].into_iter().chain(tag.map(str::to_owned)) {
            let key = (repository.to_owned(), name);
            self.state().manifests.insert(key, bytes.clone());
        }
        descriptor(document["mediaType"].as_str().unwrap_or(MANIFEST), &bytes)
    }

    /// The bytes under a tag or a digest.
    pub fn manifest(&self, repository: &str, name: &str) -> Option<Vec<u8>> {
        let key = (repository.to_owned(), name.to_owned());
        self.state().manifests.get(&key).cloned()
    }

    /// `METHOD PATH` of each request since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        let requests = self.server.requests();
        self.server.take_paths();
        let line = |request: &Request| format!("{} {}", request.method, request.path);
        requests.iter().map(line).collect()
    }
}

pub fn refusal(status: u16, message: &str) -> Reply {
    refusal_with(status, json!({"code": "DENIED", "message": message}))
}

/// What docker-registry answers to a manifest that refers to something that it lacks.
pub fn blob_unknown(digest: &Value) -> Reply {
    let message = "blob unknown to registry";
    let error = json!({"code": "MANIFEST_BLOB_UNKNOWN", "message": message, "detail": digest});
    refusal_with(400, error)
}

fn refusal_with(status: u16, error: Value) -> Reply {
    let body = json!({"errors": [error]});
    Reply {
        status,
        ..Reply::ok(body.to_string())
    }
}

fn values(form: &[u8], name: &str) -> Vec<String> {
    let pairs = url::form_urlencoded::parse(form).filter(|(key, _)| key == name);
    pairs.map(|(_, value)| value.into_owned()).collect()
}

/// The repository, the kind of thing asked for, its name, and the query.
fn route(request: &Request) -> Option<(&str, &str, &str, &[u8])> {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let path = path.strip_prefix("/v2/")?;
    ["blobs/uploads", "blobs", "manifests", "referrers"]
        .into_iter()
        .find_map(|kind| {
            let (repository, name) = path.split_once(&format!("/{kind}/"))?;
            Some((repository, kind, name, query.as_bytes()))
        })
}

impl Quirk {
    fn refusal_of(self, manifest: &Value) -> Option<Reply> {
        let unsupported = json!({"code": "UNSUPPORTED", "message": "Invalid JSON syntax"});
        match (self, manifest["artifactType"].as_str()) {
            (Self::RefusesSubjects, _) if manifest.get("subject").is_some() => {
                Some(refusal_with(405, unsupported))
            }
            (Self::RefusesArtifacts, Some(_)) => Some(refusal_with(405, unsupported)),
            (Self::ListsArtifactTypes, Some(kind)) if kind.contains("nodegraft") => {
                let error = json!({
                    "code": "MANIFEST_INVALID",
                    "message": "manifest invalid",
                    "detail": format!("unknown media type: {kind}"),
                });
                Some(refusal_with(400, error))
            }
            _ => None,
        }
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        let authorization = request
            .headers
            .get("authorization")
            .map_or("", String::as_str);
        let has_password = authorization == format!("Basic {}", basic());
        let challenge = match self.login {
            Login::None => None,
            Login::Basic => (!has_password).then(|| "Basic realm=\"mock\"".to_owned()),
            Login::Bearer(uses) if request.path.starts_with("/token") => {
                return self.issue(request, has_password, uses);
            }
            Login::Bearer(_) => self.spend(request, authorization),
        };
        match challenge {
            Some(challenge) => refusal(401, "log in first").header("WWW-Authenticate", &challenge),
            None => self.serve(request),
        }
    }

    /// Anyone may read the repositories under `public/`.
    fn issue(&mut self, request: &Request, has_password: bool, uses: usize) -> Reply {
        let query = request.path.split_once('?').unwrap_or_default().1;
        let is_post = request.method == "POST";
        let form = if is_post {
            &request.body
        } else {
            query.as_bytes()
        };
        let is_known = has_password || values(form, "refresh_token") == [IDENTITY_TOKEN];
        let is_anonymous = !is_post && !request.headers.contains_key("authorization");
        if values(form, "service") != ["mock"] || !(is_known || is_anonymous) {
            return Reply::status(401);
        }
        let mut scopes = values(form, "scope");
        scopes.retain(|scope| {
            is_known || scope.starts_with("repository:public/") && scope.ends_with(":pull")
        });
        let key = if is_post { "access_token" } else { "token" };
        let token = json!({key: format!("hunter2-{}", self.tokens.len())});
        self.tokens.push((scopes.join(" "), uses));
        Reply::ok(token.to_string())
    }

    /// The challenge, unless the request has a token that allows it.
    fn spend(&mut self, request: &Request, authorization: &str) -> Option<String> {
        let (repository, _, _, query) = route(request).unwrap_or_default();
        let is_read = matches!(&*request.method, "GET" | "HEAD");
        let scope = format!(
            "repository:{repository}:pull{}",
            if is_read { "" } else { ",push" }
        );
        let from = values(query, "from")
            .pop()
            .map(|from| format!("repository:{from}:pull"));
        let number = authorization
            .strip_prefix("Bearer hunter2-")
            .and_then(|number| number.parse().ok());
        if let Some((scopes, uses @ 1..)) =
            number.and_then(|index: usize| self.tokens.get_mut(index))
            && scopes.contains(&scope)
            && from.is_none_or(|from| scopes.contains(&from))
        {
            *uses -= 1;
            return None;
        }
        if self.quirk == Quirk::AnswersStaleTokensWithBasic && !authorization.is_empty() {
            self.quirk_count += 1;
            return Some("Basic realm=\"harbor\"".to_owned());
        }
        let host = &request.headers["host"];
        Some(format!(
            "Bearer realm=\"http://{host}/token\",service=\"mock\",scope=\"{scope}\""
        ))
    }

    fn serve(&mut self, request: &Request) -> Reply {
        let Some((repository, kind, name, query)) = route(request) else {
            return Reply::status(if request.path == "/v2/" { 200 } else { 404 });
        };
        let key = |name: &str| (repository.to_owned(), name.to_owned());
        let value = |name| values(query, name).pop().unwrap_or_default();
        let found = match (&*request.method, kind) {
            ("GET" | "HEAD", "blobs") => {
                self.blobs.get(&key(name)).map(|blob| ranged(request, blob))
            }
            ("GET" | "HEAD", "manifests") => self.manifests.get(&key(name)).map(Reply::ok),
            ("GET", "referrers") if self.has_referrers_api => {
                Some(self.referrers(repository, name, value("page").parse().unwrap_or(0)))
            }
            ("POST", "blobs/uploads") => {
                Some(match self.blobs.get(&(value("from"), value("mount"))) {
                    Some(bytes) => {
                        self.blobs.insert(key(&value("mount")), bytes.clone());
                        Reply::status(201)
                    }
                    None => Reply::status(202).header("Location", "upload?state=a%3Db"),
                })
            }
            ("PUT", "blobs/uploads") if value("state") == "a=b" => {
                if self.quirk == Quirk::RefusesEmptyBlobs && request.body.is_empty() {
                    self.quirk_count += 1;
                    return refusal(400, "the blob is empty");
                }
                if value("digest") != digest(&request.body) {
                    return refusal(400, "digest invalid");
                }
                self.blobs
                    .insert(key(&value("digest")), request.body.clone());
                Some(Reply::status(201))
            }
            ("PUT", "manifests") => Some(self.store_manifest(repository, name, request)),
            _ => None,
        };
        found.unwrap_or_else(|| refusal(404, &format!("{kind} unknown")))
    }

    fn store_manifest(&mut self, repository: &str, name: &str, request: &Request) -> Reply {
        let document: Value = serde_json::from_slice(&request.body).unwrap();
        let key = |name: &str| (repository.to_owned(), name.to_owned());
        if document["mediaType"] != request.headers["content-type"] {
            return refusal(400, "manifest invalid");
        }
        if let Some(refusal) = self.quirk.refusal_of(&document) {
            self.quirk_count += 1;
            return refusal;
        }
        let list = |name| document[name].as_array().into_iter().flatten();
        let manifests = list("manifests").map(|entry| (entry, &self.manifests));
        let blobs = list("layers").chain(document.get("config"));
        for (entry, stored) in manifests.chain(blobs.map(|entry| (entry, &self.blobs))) {
            if !stored.contains_key(&key(entry["digest"].as_str().unwrap())) {
                return blob_unknown(&entry["digest"]);
            }
        }
        for name in [name, &digest(&request.body)] {
            self.manifests.insert(key(name), request.body.clone());
        }
        match document["subject"]["digest"].as_str() {
            Some(subject) if self.has_referrers_api => {
                Reply::status(201).header("OCI-Subject", subject)
            }
            Some(subject) if self.quirk == Quirk::PromisesReferrers => {
                self.quirk_count += 1;
                Reply::status(201).header("OCI-Subject", subject)
            }
            _ => Reply::status(201),
        }
    }

    fn referrers(&self, repository: &str, subject: &str, page: usize) -> Reply {
        let here = self
            .manifests
            .iter()
            .filter(|((owner, name), _)| owner == repository && name.contains(':'));
        let mut entries = here.filter_map(|(_, bytes)| {
            let document: Value = serde_json::from_slice(bytes).ok()?;
            let mut entry = descriptor(MANIFEST, bytes);
            entry["artifactType"] = document["artifactType"].clone();
            (document["subject"]["digest"] == subject).then_some(entry)
        });
        let listed = Vec::from_iter(entries.nth(page));
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": listed});
        let reply = Reply::ok(index.to_string()).header("Content-Type", INDEX);
        match entries.next() {
            Some(_) => reply.header("Link", &format!("<?page={}>; rel=\"next\"", page + 1)),
            None => reply,
        }
    }
}

fn ranged(request: &Request, bytes: &[u8]) -> Reply {
    let Some(range) = request.headers.get("range") else {
        return Reply::ok(bytes);
    };
    let start: usize = range
        .trim_start_matches("bytes=")
        .trim_end_matches('-')
        .parse()
        .unwrap();
    let range = format!("bytes {start}-{}/{}", bytes.len() - 1, bytes.len());
    Reply {
        status: 206,
        ..Reply::ok(&bytes[start..])
    }
    .header("Content-Range", &range)
}
