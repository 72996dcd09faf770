//! Addresses without their credentials, and mirrors that stand in for them.

use std::path::Path;
use std::str::FromStr;

use url::{Host, Url};

use crate::support::error::{Error, Result, error};
use crate::support::secrets::is_secret_parameter;

/// The form of an address that messages, locks and outputs may show. Any value of a query may be a
/// credential, so none of it is kept.
pub fn public(url: &Url) -> Url {
    let mut shown = without_login(url);
    shown.set_query(None);
    shown.set_fragment(None);
    shown
}

/// [`public`] for a recorded address, which may also be a path.
pub fn public_text(address: &str) -> String {
    match Url::parse(address) {
        Ok(url) if address.contains("://") => public(&url).into(),
        _ => address.to_owned(),
    }
}

pub fn without_login(url: &Url) -> Url {
    let mut shown = url.clone();
    // These fail only for an address that cannot have credentials.
    let _ = shown.set_password(None).and(shown.set_username(""));
    shown
}

/// The address without a login, and without the parameters whose names suggest a credential.
pub fn without_named_secrets(url: &Url) -> Url {
    let mut shown = without_login(url);
    let is_plain = |pair: &&str| !is_secret_parameter(pair.split('=').next().unwrap_or(pair));
    let query: Vec<_> = url
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .filter(is_plain)
        .collect();
    shown.set_query(
        Some(query.join("&"))
            .filter(|query| !query.is_empty())
            .as_deref(),
    );
    shown
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether anyone on the network could change what this address serves.
pub fn is_open_to_tampering(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}

/// Refuses a redirect that gives up the protection which the first address had.
pub fn refuse_downgrade(first: &Url, next: &Url) -> Result<()> {
    if is_open_to_tampering(next) && !is_open_to_tampering(first) {
        let origin = next.origin().ascii_serialization();
        return Err(error!("the server redirects to {origin}, which has no TLS"));
    }
    Ok(())
}

/// `base` with a relative path after it. Unlike [`Url::join`], it keeps the last part of `base`.
pub fn append(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!(
        "{}/{}",
        base.path().trim_end_matches('/'),
        path.trim_start_matches('/')
    ));
    url
}

/// The path of an address, with `%20` and the like decoded.
pub fn decoded_path(url: &Url) -> String {
    percent_encoding::percent_decode_str(url.path())
        .decode_utf8_lossy()
        .into_owned()
}

/// One `--mirror FROM=TO`.
#[derive(Clone, Debug)]
pub struct Mirror {
    from: String,
    /// FROM ends with a host or a `/`, so it matches only whole parts.
    is_whole: bool,
    to: Url,
    to_as_written: String,
}

impl Mirror {
    /// FROM and TO as text, since either may be a repository's name. TO may hold a password.
    pub fn sides(&self) -> (&str, &str) {
        (&self.from, &self.to_as_written)
    }

    /// Whether every address that `other` takes is one that this mirror takes too.
    pub fn covers(&self, other: &Self) -> bool {
        let rest = other.from.strip_prefix(&self.from);
        rest.is_some_and(|rest| self.may_continue_with(rest))
    }

    fn may_continue_with(&self, rest: &str) -> bool {
        rest.is_empty() || rest.starts_with('/') || !self.is_whole
    }

    /// A relative directory in `to` starts at `directory`.
    pub fn new(from: &str, to: &str, directory: &Path) -> Result<Self> {
        if from.is_empty() || to.is_empty() {
            return Err(error!(
                "write a mirror as FROM=TO, where TO is an address or a directory"
            ));
        }
        let to_as_written = to.to_owned();
        let to = if to.contains("://") {
            Url::parse(to).map_err(|cause| error!("the mirror's TO is not an address: {cause}"))?
        } else {
            // An address resolves `..` by its text, which is wrong after a link, so the real path is used.
            let path = directory.join(to);
            Url::from_file_path(
                path.canonicalize()
                    .or_else(|_| std::path::absolute(&path))?,
            )
            .map_err(|()| error!("the mirror's TO is not a directory's name"))?
        };
        let from = match Url::parse(from) {
            Ok(url) if url.has_host() => without_named_secrets(&url).to_string(),
            _ => from.to_owned(),
        };
        let is_whole = from.ends_with('/') || !from.contains('/');
        let from = from.trim_end_matches('/').to_owned();
        Ok(Self {
            from,
            is_whole,
            to,
            to_as_written,
        })
    }
}

impl FromStr for Mirror {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (from, to) = text.split_once('=').unwrap_or_default();
        Self::new(from, to, Path::new(""))
    }
}

/// `url` as the mirror with the longest matching prefix serves it. Its credentials stay behind.
pub fn mirrored(mirrors: &[Mirror], url: &Url) -> Option<Url> {
    let address = without_named_secrets(url);
    let (mirror, rest) = mirrors
        .iter()
        .filter_map(|mirror| Some((mirror, address.as_str().strip_prefix(&mirror.from)?)))
        .filter(|(mirror, rest)| mirror.may_continue_with(rest))
        .max_by_key(|(mirror, _)| mirror.from.len())?;
    let (path, query) = rest
        .split_once('?')
        .map_or((rest, None), |(path, query)| (path, Some(query)));
    let mut url = mirror.to.clone();
    if path.starts_with('/') {
        url = append(&url, path)
    } else {
        url.set_path(&format!("{}{path}", mirror.to.path()))
    }
    url.set_query(mirror.to.query().or(query));
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_dropped() {
        let url = "https://me:pw@example.org/a?v=1&X-Amz-Signature=s&access_token=t"
            .parse()
            .unwrap();
        assert_eq!(public(&url).as_str(), "https://example.org/a");
    }

    #[test]
    fn a_redirect_may_not_give_up_tls() {
        for (first, next, is_allowed) in [
            ("https://a.test", "http://a.test", false),
            ("https://a.test", "http://127.0.0.1.b.test", false),
            ("http://127.0.0.1", "http://a.test", false),
            ("https://a.test", "https://b.test", true),
            ("https://a.test", "http://[::1]:8", true),
            ("http://a.test", "http://b.test", true),
        ] {
            let verdict = refuse_downgrade(&first.parse().unwrap(), &next.parse().unwrap());
            assert_eq!(verdict.is_ok(), is_allowed, "{first} {next}");
        }
    }

    #[test]
    fn the_longest_prefix_wins() {
        let mirrors = [
            "https://example.org/=http://127.0.0.1/all/",
            "https://example.org/b=/srv/a b",
            "https://example.org/c/=/srv/c",
        ]
        .map(|text| text.parse().unwrap());
        for (address, expected) in [
            (
                "https://me:pw@example.org/a/x?v=1",
                Some("http://127.0.0.1/all/a/x?v=1"),
            ),
            ("https://example.org/b/x", Some("file:///srv/a%20b/x")),
            (
                "https://example.org/c2/x",
                Some("http://127.0.0.1/all/c2/x"),
            ),
            ("https://example.org.test/a", None),
            ("https://example.org:8443/a", None),
        ] {
            let found = mirrored(&mirrors, &address.parse().unwrap());
            assert_eq!(found.as_ref().map(Url::as_str), expected);
        }
    }
}
