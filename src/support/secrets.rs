//! Finds and hides credentials in text that a message may show.

use std::ops::Range;

/// Whether a query parameter's name suggests a credential, as in a signed or tokened link.
pub fn is_secret_parameter(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let any =
        |words: &str, test: fn(&str, &str) -> bool| words.split(' ').any(|word| test(&name, word));
    any(
        "token secret pass pwd credential signature auth jwt session ticket hmac",
        |name, word| name.contains(word),
    ) || any("key keyid api", |name, word| name.ends_with(word))
        || any("sig code pw", |name, word| name == word)
}

/// `text` with a `*` for each byte of a credential, so that every span still fits.
///
/// It works on the text, because an address that does not parse may hold a password too.
pub fn redact(text: &str) -> String {
    let mut shown = text.to_owned();
    for range in hidden_ranges(text) {
        shown.replace_range(range.clone(), &"*".repeat(range.len()));
    }
    shown
}

/// What [`redact`] hides: logins, and every value of an address's query.
pub fn hidden_ranges(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        let trimmed = word.trim_end();
        let values = parameters(trimmed).into_iter();
        let values = values.filter(|value| value.is_in_address || value.has_secret_name);
        let hidden = logins(trimmed)
            .into_iter()
            .chain(values.map(|value| value.range));
        ranges.extend(hidden.map(|range| start + range.start..start + range.end));
        start += word.len();
    }
    ranges
}

/// Whether the text has an address with a login, or with a parameter that is named like a credential.
pub fn has_credential(text: &str) -> bool {
    let is_secret = |value: &Parameter| value.has_secret_name && !value.range.is_empty();
    let mut addresses = text.split_whitespace().filter(|word| word.contains("://"));
    addresses.any(|word| {
        let is_password =
            |login: &Range<usize>| word[login.clone()].contains(':') || word.contains("http");
        logins(word).iter().any(is_password) || parameters(word).iter().any(is_secret)
    })
}

/// Whether the text is `NAME=VALUE` or `--NAME=VALUE`, with a name that suggests a credential.
/// A value that is a path only says where the credential is.
pub fn has_secret_assignment(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, value)| {
        is_secret_parameter(name) && !value.is_empty() && !value.starts_with('/')
    })
}

/// The value of a query's parameter.
struct Parameter {
    range: Range<usize>,
    is_in_address: bool,
    has_secret_name: bool,
}

fn parameters(word: &str) -> Vec<Parameter> {
    let mut found = Vec::new();
    for (mark, _) in word.match_indices(['?', '&']) {
        let rest = &word[mark + 1..];
        let ends = ["&", "\"", "`", "',", "'}", "']"].map(|end| rest.find(end));
        let length = ends.into_iter().flatten().min().unwrap_or(rest.len());
        let pair = without_closing_marks(&rest[..length]);
        let name = pair.split_once('=').map(|(name, _)| name);
        let address = word[..=mark].split_once("://").map(|(_, address)| address);
        found.push(Parameter {
            range: mark + 1 + name.map_or(0, |name| name.len() + 1)..mark + 1 + pair.len(),
            is_in_address: address.is_some_and(|address| address.contains('?')),
            has_secret_name: name.is_some_and(is_secret_parameter),
        });
    }
    found
}

/// Leaves out what closes the quotes or brackets around an address, but not a placeholder's brace.
fn without_closing_marks(mut text: &str) -> &str {
    loop {
        let has_stray_brace = text.matches('}').count() > text.matches('{').count();
        let is_closing =
            |mark| matches!(mark, '\'' | ',' | ']') || (mark == '}' && has_stray_brace);
        match text.strip_suffix(is_closing) {
            Some(shorter) => text = shorter,
            None => return text,
        }
    }
}

fn logins(word: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut start = 0;
    for (index, part) in word.split("://").enumerate() {
        if index > 0 {
            found.extend(user_length(part).map(|length| start..start + length));
        }
        start += part.len() + "://".len();
    }
    found.extend(login_without_scheme(word));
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
    let suspect = "auth headers pass pwd token secret credential env args @ ?";
    if !suspect.split(' ').any(|word| lower.contains(word)) {
        return text.to_owned();
    }
    let redact_line = |line: &str| {
        let words = line.trim();
        let key_end = words.find('=').or_else(|| words.find([' ', ':']));
        // An item of a list, or a line of a long string, has no key.
        let key_end = key_end.filter(|&end| {
            let is_closed = |quote| words[..end].matches(quote).count() % 2 == 0;
            is_closed('"') && is_closed('\'') && !words[end..].trim_matches('=').is_empty()
        });
        let value = if words.starts_with('[') {
            ""
        } else {
            words[key_end.map_or(0, |at| at + 1)..].trim_start()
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
            ("'http://h?v=1&token=abc'}", "'http://h?v=*&token=***'}"),
            (
                "{a: http://h?é&k={version}}",
                "{a: http://h?**&k=*********}",
            ),
            (
                r#"{"a":"http://h?m=1","b":2}"#,
                r#"{"a":"http://h?m=*","b":2}"#,
            ),
            ("did you mean `a`? b&c=d", "did you mean `a`? b&c=d"),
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
