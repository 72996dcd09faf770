//! Recognising credentials in addresses.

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

/// Overwrites the credentials in any address with as many `*`, so that positions stay true.
/// Code shows addresses through `net::public`; this catches what is quoted from a user's file.
pub fn redact(text: &str) -> String {
    let ends_address = |c: char| c.is_whitespace() || "\"'`".contains(c);
    let mut shown = text.to_owned();
    let mut hide = |start: usize, length: usize| {
        shown.replace_range(start..start + length, &"*".repeat(length))
    };
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        let address = text[start..].split(ends_address).next().unwrap_or_default();
        let authority = address.split('/').next().unwrap_or_default();
        // A password with a bare `/` makes no valid address, and an error then quotes it.
        let has_bad_port = authority
            .rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let suspect = if has_bad_port && !authority.contains('@') {
            address
        } else {
            authority
        };
        hide(start, suspect.rfind('@').unwrap_or(0));
        for (at, _) in address.match_indices(['?', '&']) {
            let pair = address[at + 1..].split('&').next().unwrap_or_default();
            if let Some((name, value)) = pair
                .split_once('=')
                .filter(|(name, _)| is_secret_parameter(name))
            {
                hide(start + at + name.len() + 2, value.len());
            }
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn credentials_are_hidden_in_place() {
        for (text, expected) in [
            (
                "url: https://me:pw@example.org/a@b",
                "url: https://*****@example.org/a@b",
            ),
            (
                "`http://me:p/é@example.org`",
                "`http://*******@example.org`",
            ),
            (
                "https://example.org/?v=1&token=abc x",
                "https://example.org/?v=1&token=*** x",
            ),
            (
                "oci://example.org:5000/a@sha256:00",
                "oci://example.org:5000/a@sha256:00",
            ),
        ] {
            assert_eq!(redact(text), expected);
        }
    }
}
