//! Checksum files in their GNU, BSD and bare forms.

use url::Url;

use crate::remote::net::{self, Fetcher};
use crate::support::digest::Digest;
use crate::support::error::{Context, Result, error};
use crate::support::text;

const SIZE_LIMIT: u64 = 16 << 20;

/// The digest that the sums file at `sums` gives for the file at `file`.
pub fn fetch(fetcher: &Fetcher<'_>, sums: &Url, file: &Url) -> Result<Digest> {
    let bytes = fetcher.get(&sums.clone().into(), SIZE_LIMIT)?;
    text::decode(&bytes)
        .and_then(|text| find(&text, &net::decoded_path(file)))
        .context(|| format!("cannot use the checksums at {}", net::public(sums)))
}

/// Takes the name that matches the longest end of `path`, so `amd64/tool` beats `tool`.
pub fn find(text: &str, path: &str) -> Result<Digest> {
    let base_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let lines: Vec<_> = text.lines().filter_map(parse_line).collect();
    let file = base_name(path);
    let fit = |name: &str| match name {
        "" | "-" => lines.iter().all(|(other, _)| other == name).then_some(0),
        _ if path.ends_with(&format!("/{name}")) => Some(name.len() + 1),
        _ => (base_name(name) == file).then_some(1),
    };
    let is_strong = |digest: &Digest| matches!(digest, Digest::Sha512(_));
    let rank = |(name, digest): &(String, Digest)| Some((fit(name)?, is_strong(digest)));
    let best = lines.iter().filter_map(rank).max();
    let mut digests = lines
        .iter()
        .filter(|line| best.is_some() && rank(line) == best)
        .map(|(_, digest)| *digest);
    match digests.next() {
        Some(digest) if digests.all(|other| other == digest) => Ok(digest),
        Some(_) => {
            Err(error!("it gives several digests for `{file}`")
                .hint("pin the right one with `sha256`"))
        }
        None if lines.is_empty() => Err(error!("it holds no SHA-256 or SHA-512 digest")
            .hint("check that the address is that of a checksum file, and not of a web page")),
        None => {
            let hint = match text::nearest(&file, lines.iter().map(|(name, _)| name.as_str())) {
                Some(name) => format!("it lists `{name}`: check the source's `url`"),
                None => "check the source's `url` and `checksums`".to_owned(),
            };
            Err(error!("it does not list `{file}`").hint(hint))
        }
    }
}

/// `HEX  NAME`, `HEX *NAME`, `SHA256 (NAME) = HEX`, or `HEX` alone.
fn parse_line(line: &str) -> Option<(String, Digest)> {
    let line = line.trim().trim_start_matches('\\');
    let gnu = || {
        let (digest, name) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        Some((
            name.trim_start().trim_start_matches('*'),
            digest.parse().ok()?,
        ))
    };
    let bsd = || {
        let (algorithm, rest) = line.split_once('(')?;
        let (name, digest) = rest.rsplit_once(')')?;
        let algorithm = algorithm.trim().to_ascii_uppercase();
        let is_sha2 = [
            "SHA256", "SHA512", "SHA2-256", "SHA2-512", "SHA-256", "SHA-512",
        ]
        .contains(&&*algorithm);
        Some((
            name,
            digest
                .trim_start()
                .strip_prefix('=')?
                .parse()
                .ok()
                .filter(|_| is_sha2)?,
        ))
    };
    let (name, digest) = gnu().or_else(bsd)?;
    Some((
        name.replace('\\', "/").trim_start_matches("./").to_owned(),
        digest,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(template: &str) -> Result<String> {
        let text = template
            .replace("RIGHT", &"aB".repeat(32))
            .replace("WRONG", &"0".repeat(64));
        find(&text, "/v1/amd64/my tool").map(|digest| digest.to_string())
    }

    #[test]
    fn every_form_gives_the_digest() {
        for text in [
            "RIGHT",
            "sha256:RIGHT \n",
            "RIGHT  -\n",
            "WRONG  other\nRIGHT  my tool  \n",
            "# release 1\nRIGHT *./my tool",
            "RIGHT\tdist/my tool",
            "RIGHT  dist\\my tool",
            "WRONG  arm64/my tool\nWRONG  my tool\nRIGHT  amd64/my tool",
            "BLAKE2s (my tool) = WRONG\nSHA256 (my tool) = RIGHT",
            "SHA2-256(my tool)= RIGHT",
            "RIGHT  my tool\nWRONG  my tool.sig\nWRONG  not-my tool",
        ] {
            assert_eq!(
                found(text).unwrap(),
                format!("sha256:{}", "ab".repeat(32)),
                "{text}"
            );
        }
    }

    #[test]
    fn doubt_is_an_error() {
        for (text, message) in [
            ("WRONG  other", "it does not list `my tool`"),
            (
                "RIGHT  a/my tool\nWRONG  b/my tool",
                "it gives several digests for `my tool`",
            ),
            ("RIGHT\nWRONG", "it gives several digests for `my tool`"),
            (
                "<html>Sign in</html>",
                "it holds no SHA-256 or SHA-512 digest",
            ),
        ] {
            assert_eq!(found(text).unwrap_err().to_string(), message);
        }
    }
}
