//! Hides the credentials of addresses in text that a message may show.

use std::ops::Range;

/// Whether a query parameter's name suggests a credential, as in a signed or tokened link.
pub fn is_secret_parameter(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [
        "token",
        "secret",
        "password",
        "credential",
        "signature",
        "auth",
    ]
    .iter()
    .any(|word| name.contains(word))
        || name.ends_with("key")
        || name.ends_with("keyid")
        || name == "sig"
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
            ("oci://h/a@sha256:00", "oci://h/a@sha256:00"),
            ("http://h:80/a@1 key=v", "http://h:80/a@1 key=v"),
        ] {
            assert_eq!(redact(text), expected);
        }
    }
}
