//! Where a repository is served, after mirrors have been applied.

use url::Url;

use super::reference::{
    DOCKER_HUB, DOCKER_HUB_HOSTS, Reference, is_host, normal_host, without_scheme,
};
use crate::remote::net::{self, Fetcher, Mirror};
use crate::support::error::{Error, Result, error};

#[derive(Clone)]
pub struct Endpoint {
    /// The address ends in `/v2/REPOSITORY/`. A mirror's address may hold credentials.
    pub url: Url,
    /// Whether the user chose the scheme.
    pub has_scheme: bool,
}

impl Endpoint {
    pub fn direct(reference: &Reference) -> Result<Self> {
        Self::of_name(&reference.name())
    }

    /// Finds the mirror of a repository. A rule for its address comes before a rule for its name.
    pub fn mirrored(fetcher: &Fetcher<'_>, reference: &Reference) -> Result<Option<Self>> {
        if let Some(url) = by_address(fetcher, reference) {
            let has_scheme = true;
            return match url.scheme() {
                "http" | "https" => Ok(Some(Self { url, has_scheme })),
                _ => Err(not_a_registry()),
            };
        }
        let name = by_name(&fetcher.settings.mirrors, &reference.name());
        name.as_deref().map(Self::of_name).transpose()
    }

    /// Reads `[SCHEME://]HOST[/v2]/REPOSITORY`
    fn of_name(name: &str) -> Result<Self> {
        let (scheme, rest) = match name.split_once("://") {
            Some((scheme @ ("http" | "https"), rest)) => (Some(scheme), rest),
            Some(_) => return Err(not_a_registry()),
            None => (None, name),
        };
        let (host, path) = rest.split_once('/').ok_or_else(not_a_registry)?;
        if host.starts_with('.') || !(scheme.is_some() || is_host(host)) {
            return Err(not_a_registry());
        }
        let host = match host {
            DOCKER_HUB => DOCKER_HUB_HOSTS[0],
            host => host,
        };
        let has_scheme = scheme.is_some();
        let names_api = has_scheme && format!("/{path}").contains("/v2/");
        let api = if names_api { "" } else { "v2/" };
        let scheme = scheme.unwrap_or("https");
        let url = Url::parse(&format!("{scheme}://{host}/{api}{path}/"));
        let url = url.map_err(|_| not_a_registry())?;
        Ok(Self { url, has_scheme })
    }

    pub fn without_tls(&self) -> Result<Self> {
        let url = self.url.as_str().replacen("https:", "http:", 1).parse()?;
        Ok(Self { url, ..*self })
    }

    /// The host with its port, which is how credentials are filed.
    pub fn host(&self) -> String {
        normal_host(&self.url[url::Position::BeforeHost..url::Position::AfterPort])
    }

    pub fn repository(&self) -> &str {
        let path = self.url.path();
        let name = path.split_once("/v2/").map_or(path, |(_, name)| name);
        name.trim_matches('/')
    }

    /// The address of something in the repository, without credentials.
    pub fn join(&self, path: &str) -> Url {
        net::append(&net::public(&self.url), path)
    }
}

fn by_address(fetcher: &Fetcher<'_>, reference: &Reference) -> Option<Url> {
    let hosts = match reference.host.as_str() {
        DOCKER_HUB => DOCKER_HUB_HOSTS.to_vec(),
        host => vec![host],
    };
    hosts
        .into_iter()
        .flat_map(|host| ["https", "http"].map(|scheme| format!("{scheme}://{host}")))
        .filter_map(|origin| Url::parse(&format!("{origin}/v2/{}/", reference.repository)).ok())
        .find_map(|url| fetcher.mirrored(&url))
}

/// Replaces the longest mirrored prefix of `name`. A prefix must end at a slash, or with the name.
fn by_name(mirrors: &[Mirror], name: &str) -> Option<String> {
    let rest_after = |from: &str| {
        let from = without_scheme(from);
        let (host, path) = from.split_at(from.find('/').unwrap_or(from.len()));
        let in_full = from.parse().map(|short: Reference| short.name());
        [Some(normal_host(host) + path), in_full.ok()]
            .into_iter()
            .flatten()
            .filter_map(|start| name.strip_prefix(&start))
            .find(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let (to, rest) = mirrors
        .iter()
        .map(Mirror::sides)
        .filter_map(|(from, to)| Some((to, rest_after(from)?)))
        .min_by_key(|(_, rest)| rest.len())?;
    Some(without_scheme(to).trim_end_matches('/').to_owned() + rest)
}

fn not_a_registry() -> Error {
    error!("its mirror is not a registry")
        .hint("write the mirror as `--mirror HOST/REPOSITORY=OTHER.HOST/REPOSITORY`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_replaces_the_start_of_a_name() {
        let served = |mirror: &str| {
            let name = by_name(&[mirror.parse().unwrap()], "docker.io/library/debian")?;
            Some(Endpoint::of_name(&name).map_or("refused".into(), |found| found.url.to_string()))
        };
        for (mirror, expected) in [
            ("docker.io=m.test", "https://m.test/v2/library/debian/"),
            (
                "index.docker.io/library/=m.test/a/",
                "https://m.test/v2/a/debian/",
            ),
            ("debian=oci://m.test:5000/b", "https://m.test:5000/v2/b/"),
            ("docker.io=http://m/hub", "http://m/v2/hub/library/debian/"),
            (
                "docker.io/library=https://m/api/v2",
                "https://m/api/v2/debian/",
            ),
            ("docker.io=/srv/images", "refused"),
            ("docker.io=./images", "refused"),
        ] {
            assert_eq!(served(mirror).as_deref(), Some(expected), "{mirror}");
        }
        assert_eq!(served("docker.io/lib=m.test"), None);
    }
}
