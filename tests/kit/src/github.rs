//! GitHub on loopback: its API, its site, and the storage to which both redirect a download.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::{Reply, Request, Server};

const API: &str = "https://api.github.com";
/// The only token that the API accepts.
pub const TOKEN: &str = "ghp_hunter2";

pub struct Release {
    pub repository: String,
    pub tag: String,
    pub assets: Vec<(String, Vec<u8>)>,
    pub draft: bool,
    pub prerelease: bool,
    /// Assets from before June 2025 have none.
    pub has_digests: bool,
}

#[derive(Default)]
pub struct State {
    pub releases: Vec<Release>,
    pub is_private: bool,
    /// The API gives these answers before any other, the last one first.
    pub refusals: Vec<Reply>,
    /// The storage serves this in place of every asset.
    pub forgery: Option<Vec<u8>>,
}

pub struct GitHub {
    pub api: Server,
    pub site: Server,
    pub storage: Server,
    state: Arc<Mutex<State>>,
}

impl GitHub {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let storage = Server::new(move |request| shared.lock().unwrap().storage(request));
        let (shared, url) = (state.clone(), storage.url.clone());
        let site = Server::new(move |request| shared.lock().unwrap().site(request, &url));
        let (shared, url) = (state.clone(), storage.url.clone());
        let api = Server::new(move |request| shared.lock().unwrap().api(request, &url));
        Self {
            api,
            site,
            storage,
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Adds an asset to a release, which it makes if there is none.
    pub fn upload(&self, repository: &str, tag: &str, name: &str, bytes: impl AsRef<[u8]>) {
        let mut state = self.state();
        let index = state.position(repository, tag).unwrap_or_else(|| {
            state.releases.push(Release {
                repository: repository.to_owned(),
                tag: tag.to_owned(),
                assets: Vec::new(),
                draft: false,
                prerelease: false,
                has_digests: true,
            });
            state.releases.len() - 1
        });
        let asset = (name.to_owned(), bytes.as_ref().to_vec());
        state.releases[index].assets.push(asset);
    }

    /// Changes the release that was made last.
    pub fn amend(&self, change: impl FnOnce(&mut Release)) {
        change(self.state().releases.last_mut().unwrap());
    }

    /// The arguments that put these servers in GitHub's place.
    pub fn mirrors(&self) -> [String; 2] {
        [
            format!("--mirror={API}={}", self.api.url),
            format!("--mirror=https://github.com={}", self.site.url),
        ]
    }
}

fn asset_id(release: usize, asset: usize) -> usize {
    release * 1000 + asset
}

fn redirect(address: &str) -> Reply {
    Reply::status(302).header("Location", address)
}

impl State {
    fn position(&self, repository: &str, tag: &str) -> Option<usize> {
        let is_it = |release: &Release| release.repository == repository && release.tag == tag;
        self.releases.iter().position(is_it)
    }

    /// The storage redirects once to itself, at which some clients send their credentials again.
    fn storage(&self, request: &Request) -> Reply {
        let Some(id) = request.path.strip_prefix("/stored/") else {
            return redirect(&format!("/stored{}", request.path));
        };
        let id: usize = id.parse().unwrap();
        let (_, bytes) = &self.releases[id / 1000].assets[id % 1000];
        Reply::ok(self.forgery.as_ref().unwrap_or(bytes))
    }

    fn site(&self, request: &Request, storage: &str) -> Reply {
        let find = || {
            let (repository, rest) = request.path[1..].split_once("/releases/download/")?;
            let (tag, name) = rest.rsplit_once('/')?;
            let release = self.position(repository, tag)?;
            let mut assets = self.releases[release].assets.iter();
            Some(asset_id(release, assets.position(|asset| asset.0 == name)?))
        };
        match find().filter(|_| !self.is_private) {
            Some(id) => redirect(&format!("{storage}/{id}")),
            None => Reply::status(404),
        }
    }

    fn api(&mut self, request: &Request, storage: &str) -> Reply {
        if let Some(refusal) = self.refusals.pop() {
            return refusal;
        }
        match request.headers.get("authorization") {
            Some(given) if *given != format!("Bearer {TOKEN}") => return Reply::status(401),
            None if self.is_private => return Reply::status(404),
            _ => {}
        }
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let (repository, rest) = path["/repos/".len()..].split_once("/releases").unwrap();
        if let Some(id) = rest.strip_prefix("/assets/") {
            assert_eq!(request.headers["accept"], "application/octet-stream");
            return redirect(&format!("{storage}/{id}"));
        }
        let Some(tag) = rest.strip_prefix("/tags/") else {
            return self.list(repository, query);
        };
        match self.position(repository, tag) {
            Some(index) => Reply::ok(self.describe(index).to_string()),
            None => Reply::status(404),
        }
    }

    /// Lists the releases, the last one made first.
    fn list(&self, repository: &str, query: &str) -> Reply {
        let number = |name: &str| -> Option<usize> {
            let mut pairs = url::form_urlencoded::parse(query.as_bytes());
            pairs.find(|(key, _)| key == name)?.1.parse().ok()
        };
        let size = number("per_page").unwrap_or(30).min(100);
        let page = number("page").unwrap_or(1);
        let all: Vec<_> = (0..self.releases.len())
            .rev()
            .filter(|&index| self.releases[index].repository == repository)
            .collect();
        if all.is_empty() {
            return Reply::status(404);
        }
        if page * size > 1000 {
            return Reply::status(422);
        }
        let shown = all.iter().skip((page - 1) * size).take(size);
        let reply =
            Reply::ok(Value::from_iter(shown.map(|&index| self.describe(index))).to_string());
        if page * size >= all.len() {
            return reply;
        }
        let link =
            |page| format!("<{API}/repos/{repository}/releases?per_page={size}&page={page}>");
        let links = format!(
            "{}; rel=\"first\", {}; rel=\"next\"",
            link(1),
            link(page + 1)
        );
        reply.header("Link", &links)
    }

    fn describe(&self, index: usize) -> Value {
        let release = &self.releases[index];
        let (repository, tag) = (&release.repository, &release.tag);
        let describe = |(number, (name, bytes)): (usize, &(String, Vec<u8>))| {
            json!({
                "id": asset_id(index, number),
                "name": name,
                "size": bytes.len(),
                "digest": release.has_digests.then(|| format!("sha256:{}", crate::sha256(bytes))),
                "browser_download_url": format!("https://github.com/{repository}/releases/download/{tag}/{name}"),
            })
        };
        json!({
            "tag_name": tag,
            "draft": release.draft,
            "prerelease": release.prerelease,
            "assets": Value::from_iter(release.assets.iter().enumerate().map(describe)),
        })
    }
}
