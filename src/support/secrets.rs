//! Hides the credentials of addresses in text that a message may show.

use std::ops::Range;

/// Whether a query parameter's name suggests a credential, as in a signed or tokened link.
pub fn is_secret_parameter(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let any =
        |words: &str, test: fn(&str, &str) -> bool| words.split(' ').any(|it| test(&name, it));
    any(
        "token secret pass pwd credential signature auth jwt session ticket hmac",
        |name, it| name.contains(it),
    ) || any("key keyid api", |name, it| name.ends_with(it))
        || any("sig code pw", |name, it| name == it)
}

/// `text` with a `*` for each byte of a credential, so that every span still fits.
///
/// It works on the text, because an address that does not parse may hold a password too.
pub fn redact(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let mut word = word.to_owned();
        for range in credentials(word.trim_end()) {
            word.replace_range(range.clone(), &"*".repeat(range.len()));
        }
        shown.push_str(&word);
    }
    shown
}

fn credentials(word: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut start = 0;
    for (index, part) in word.split("://").enumerate() {
        if index > 0 {
            found.extend(user_length(part).map(|length| start..start + length));
        }
        start += part.len() + "://".len();
    }
    found.extend(login_without_scheme(word));
    let mut start = 0;
    for pair in word.split(['?', '&']) {
        if let Some((name, value)) = pair.split_once('=')
            && start > 0
            && is_secret_parameter(name)
        {
            let value = value.trim_end_matches(['"', '\'', '`', ',', '}', ']']);
            let from = start + name.len() + 1;
            found.push(from..from + value.len());
        }
        start += pair.len() + 1;
    }
    found
}

/// The length of `user:password` at the start of what follows a scheme.
fn user_length(address: &str) -> Option<usize> {
    let authority = address.split('/').next()?;
    authority.rfind('@').or_else(|| {
        // What is not a port is the start of a password with a `/` in it.
        let (_, port) = authority.rsplit_once(':')?;
        port.parse::<u16>().err().and(address.rfind('@'))
    })
}

/// `user:password` before `@HOST/`, where the scheme is missing or mistyped. An image's digest is no host.
fn login_without_scheme(word: &str) -> Option<Range<usize>> {
    let (before, after) = word.rsplit_once('@')?;
    let start = before
        .rfind(['/', '=', '"', '\'', '`'])
        .map_or(0, |at| at + 1);
    (before[start..].contains(':') && after.contains('/')).then_some(start..before.len())
}

/// A containerd drop-in with a `*` for each byte of its values, if it may hold a registry's login.
///
/// It hides all of them, because the faulty line may be the one whose key is mistyped.
pub fn redact_dropin(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    if !["auth", "headers", "password", "token"]
        .iter()
        .any(|word| lower.contains(word))
    {
        return text.to_owned();
    }
    let redact_line = |line: &str| {
        let words = line.trim();
        let key_end = words.find('=').or_else(|| words.find([' ', ':']));
        let value = match words.starts_with('[') {
            true => "",
            false => words[key_end.map_or(0, |at| at + 1)..].trim_start(),
        };
        let end = line.trim_end().len();
        [
            &line[..end - value.len()],
            &"*".repeat(value.len()),
            &line[end..],
        ]
        .concat()
    };
    text.split_inclusive('\n').map(redact_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_are_hidden() {
        for (text, expected) in [
            ("url: https://me:pé@h/a\n", "url: https://******@h/a\n"),
            ("https://me:it's@h/a", "https://*******@h/a"),
            ("https://me:a/b@h/a", "https://******@h/a"),
            ("https://t@h x://a@b@h", "https://*@h x://***@h"),
            ("'http://h?v=1&token=abc'}", "'http://h?v=1&token=***'}"),
            (
                "a=me:pw@h:1/a htps//me:pw@h/",
                "a=*****@h:1/a htps//*****@h/",
            ),
            (
                "h?jwt=a&pwd=b&X-Art-Api=c&api-version=1",
                "h?jwt=*&pwd=*&X-Art-Api=*&api-version=1",
            ),
            ("h/a:1@sha256:00", "h/a:1@sha256:00"),
            ("oci://h/a@sha256:00", "oci://h/a@sha256:00"),
            ("http://h:80/a@1 key=v", "http://h:80/a@1 key=v"),
        ] {
            assert_eq!(redact(text), expected);
        }
    }
}
