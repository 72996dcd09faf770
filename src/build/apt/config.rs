//! apt.conf and auth.conf: proxies, logins and date checks.

use std::collections::HashMap;

use url::Url;

use super::lists::quoted_words;
use super::repository::DateChecks;
use super::stanza::boolean;
use crate::remote::net::{Proxy, Request};

#[derive(Default)]
pub struct Config {
    /// The settings, by their full names in lower case.
    values: HashMap<String, String>,
    logins: Vec<Login>,
}

#[derive(Default)]
struct Login {
    /// `[SCHEME://]HOST[:PORT][/PATH]`
    machine: String,
    user: String,
    password: String,
}

impl Config {
    /// Lays an apt.conf file over what is known. What cannot be understood is passed over.
    pub fn add_settings(&mut self, text: &str) {
        let mut scopes = Vec::new();
        let mut words: Vec<&str> = Vec::new();
        for token in tokens(text) {
            match (token, &words[..]) {
                ("{", _) => scopes.push(words.first().copied().unwrap_or_default()),
                (";" | "}", ["#clear", name]) => {
                    let name = name.to_ascii_lowercase();
                    let below = format!("{name}::");
                    self.values
                        .retain(|key, _| *key != name && !key.starts_with(&below));
                }
                (";" | "}", [name, value]) => {
                    let name = [&scopes[..], &[*name]].concat().join("::");
                    let name = name.replace('"', "").to_ascii_lowercase();
                    self.values.insert(name, value.trim_matches('"').to_owned());
                }
                (";" | "}", _) => {}
                (word, _) => {
                    words.push(word);
                    continue;
                }
            }
            words.clear();
            if token == "}" {
                scopes.pop();
            }
        }
    }

    /// Adds the entries of an auth.conf file.
    pub fn add_logins(&mut self, text: &str) {
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        let mut words = lines.flat_map(quoted_words);
        while let Some(word) = words.next() {
            let mut value = || words.next().unwrap_or_default();
            match (word.as_str(), self.logins.last_mut()) {
                ("machine", _) => self.logins.push(Login {
                    machine: value(),
                    ..Login::default()
                }),
                ("login", Some(login)) => login.user = value(),
                ("password", Some(login)) => login.password = value(),
                _ => {}
            }
        }
    }

    pub fn dates(&self) -> DateChecks {
        let is_on =
            |name: &str| self.values.get(name).and_then(|value| boolean(value)) != Some(false);
        DateChecks {
            date: is_on("acquire::check-date"),
            valid_until: is_on("acquire::check-valid-until"),
        }
    }

    /// An address with the proxy and the login that apply to it.
    pub fn request(&self, url: Url) -> Request {
        let (proxy, url) = (self.proxy(&url), self.with_login(url));
        Request {
            proxy,
            ..url.into()
        }
    }

    fn with_login(&self, mut url: Url) -> Url {
        if url.username().is_empty()
            && let Some(login) = self.logins.iter().find(|login| login.is_for(&url))
        {
            let [user, password] =
                [&login.user, &login.password].map(|text| text.replace('%', "%25"));
            // These fail only for an address that cannot have credentials.
            let _ = url
                .set_username(&user)
                .and(url.set_password(Some(&password)));
        }
        url
    }

    fn proxy(&self, url: &Url) -> Proxy {
        let for_host = format!("::{}", url.host_str().unwrap_or_default());
        // https takes the settings of http where it has none.
        let names = [for_host.as_str(), ""].into_iter().flat_map(|host| {
            [url.scheme(), "http"].map(|scheme| format!("acquire::{scheme}::proxy{host}"))
        });
        let mut values = names.filter_map(|name| self.values.get(&name));
        match values.find(|value| !value.is_empty()) {
            None => Proxy::Environment,
            Some(value) if value.eq_ignore_ascii_case("direct") || value == "false" => {
                Proxy::Direct
            }
            Some(value) => value.parse().map_or(Proxy::Environment, |url| {
                Proxy::Through(self.with_login(url))
            }),
        }
    }
}

impl Login {
    /// As in apt, a password goes over plain HTTP only where the entry says so.
    fn is_for(&self, url: &Url) -> bool {
        let (scheme, place) = self
            .machine
            .split_once("://")
            .unwrap_or(("https", &self.machine));
        let (server, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        let host = url.host_str().unwrap_or_default();
        let with_port = url
            .port_or_known_default()
            .map(|port| format!("{host}:{port}"));
        scheme == url.scheme()
            && (server == host || Some(server) == with_port.as_deref())
            && format!("{}/", url.path()).starts_with(path)
    }
}

/// Words, quoted strings, braces and semicolons, without the comments.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            text = text.trim_start();
            let through = |end: &str, from: usize| {
                text[from..]
                    .find(end)
                    .map_or(text.len(), |at| from + at + end.len())
            };
            let (length, is_comment) = match text.as_bytes() {
                [] => return None,
                [b'/', b'*', ..] => (through("*/", 2), true),
                [b'/', b'/', ..] | [b'#', ..] if !text.starts_with("#clear") => {
                    (through("\n", 1), true)
                }
                [b'"', ..] => (through("\"", 1), false),
                [b'{' | b'}' | b';', ..] => (1, false),
                _ => {
                    let end =
                        text.find(|next: char| next.is_whitespace() || "{};\"".contains(next));
                    (end.unwrap_or(text.len()), false)
                }
            };
            let token;
            (token, text) = text.split_at(length);
            if !is_comment {
                return Some(token);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_nest_override_and_clear() {
        let mut config = Config::default();
        config.add_settings(
            r#"// Acquire::Check-Date "false";
            DPkg::Post-Invoke { "rm /a/*.deb; { true }"; };
            acquire { /* a; b */ HTTP { Proxy "http://cache:3142"; Proxy::near.test DIRECT; };
              Check-Valid-Until no }
            # A remark
            Acquire::https::Proxy "http://old"; #clear Acquire::https;"#,
        );
        let proxy = |url: &str| config.request(url.parse().unwrap()).proxy;
        let cache = Proxy::Through("http://cache:3142".parse().unwrap());
        assert_eq!(proxy("https://far.test/"), cache);
        assert_eq!(proxy("http://near.test/"), Proxy::Direct);
        assert!(config.dates().date && !config.dates().valid_until);
    }

    #[test]
    fn a_proxy_has_a_login_too() {
        let mut config = Config::default();
        config.add_settings(r#"Acquire::http::Proxy "http://cache:3142";"#);
        config.add_logins("machine http://cache:3142 login me password mine");
        let Request { url, proxy, .. } = config.request("http://far.test/".parse().unwrap());
        assert_eq!(url.password(), None);
        assert_eq!(
            proxy,
            Proxy::Through("http://me:mine@cache:3142".parse().unwrap())
        );
    }

    #[test]
    fn a_login_goes_only_to_its_own_server() {
        let mut config = Config::default();
        config.add_logins("machine a.test/deb login me password p%w\nmachine http://b.test:81\nlogin you\npassword x");
        for (url, expected) in [
            ("https://a.test/deb", Some("p%25w")),
            ("https://a.test/other", None),
            ("http://a.test/deb", None),
            ("https://a.test.example/deb", None),
            ("http://b.test:81/", Some("x")),
            ("http://b.test/", None),
        ] {
            assert_eq!(
                config.request(url.parse().unwrap()).url.password(),
                expected,
                "{url}"
            );
        }
    }
}
