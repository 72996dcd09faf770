//! Checksum files, in the layouts that projects publish.

use url::Url;

use crate::image::archive;
use crate::remote::net::{self, Fetcher, Request};
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, Result, error};
use crate::support::text;

const SIZE_LIMIT: u64 = 16 << 20;
const ALGORITHMS: [&str; 6] = [
    "SHA256", "SHA512", "SHA2-256", "SHA2-512", "SHA-256", "SHA-512",
];
/// The length of an MD5 digest in hex, which is the shortest in use.
const SHORTEST_DIGEST: usize = 32;

/// A digest, and the name of the file that it is for. The name is empty if none is given.
struct Sum {
    name: String,
    digest: Digest,
}

impl Sum {
    fn new(name: &str, digest: &str) -> Option<Self> {
        let digest = digest.parse().ok()?;
        let name = name.replace('\\', "/").trim_start_matches("./").to_owned();
        Some(Self { name, digest })
    }
}

/// The digest that the sums file at `sums` gives for the file at `file`.
pub fn fetch(fetcher: &Fetcher<'_>, sums: Request, file: &Url) -> Result<Digest> {
    let bytes = fetcher.get(&sums, SIZE_LIMIT)?;
    let read = || {
        // Object stores send a file that was uploaded with `Content-Encoding: gzip` as it is stored.
        let plain = text::read_limited(archive::decompress(&bytes[..])?, SIZE_LIMIT)?;
        find(&text::decode(&plain)?, &net::decoded_path(file))
    };
    read().context(|| format!("cannot use the checksums at {}", net::public(&sums.url)))
}

/// Takes the name that matches the longest end of `path`, so `amd64/tool` beats `tool`.
pub fn find(text: &str, path: &str) -> Result<Digest> {
    let sums = parse(text);
    let Some(first) = sums.first() else {
        return Err(no_sums(text));
    };
    let file = base_name(path);
    let has_one_name = sums.iter().all(|sum| sum.name == first.name);
    let fit = |name: &str| match name {
        "" | "-" => has_one_name.then_some(0),
        _ if path.ends_with(&format!("/{name}")) => Some(name.len() + 1),
        _ => (base_name(name) == file).then_some(1),
    };
    let rank = |sum: &Sum| Some((fit(&sum.name)?, matches!(sum.digest, Digest::Sha512(_))));
    let Some(best) = sums
        .iter()
        .filter(|sum| rank(sum).is_some())
        .max_by_key(|sum| rank(sum))
    else {
        let hint = match text::nearest(file, sums.iter().map(|sum| sum.name.as_str())) {
            Some(name) => format!("it lists `{name}`: check the source's `url`"),
            None => "check the source's `url` and `checksums`".to_owned(),
        };
        return Err(error!("it does not list `{file}`").hint(hint));
    };
    let best_rank = rank(best);
    let disagrees = |sum: &Sum| rank(sum) == best_rank && sum.digest != best.digest;
    if sums.iter().any(disagrees) {
        return Err(
            error!("it gives several digests for `{file}`").hint("pin the right one with `sha256`")
        );
    }
    Ok(best.digest)
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn no_sums(text: &str) -> Error {
    let mut hex_words = text.split(|c: char| !c.is_ascii_hexdigit());
    if hex_words.any(|word| word.parse::<Digest>().is_ok()) {
        return error!("it has digests in a layout that nodegraft does not read").hint(
            "pin the source with `sha256`, or use a file whose lines are `HEX  NAME`, `NAME  HEX`, \
             `SHA256 (NAME) = HEX`, `HEX` alone, or the output of `Get-FileHash`",
        );
    }
    error!("it holds no SHA-256 or SHA-512 digest")
        .hint("check that the address is that of such a checksum file, and not of a web page")
}

/// The sums of the first layout that finds any. The later layouts would misread the earlier ones.
fn parse(text: &str) -> Vec<Sum> {
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let by_line = |parse_line: fn(&str) -> Option<Sum>| -> Vec<Sum> {
        lines.iter().filter_map(|line| parse_line(line)).collect()
    };
    let mut sums = by_line(gnu_or_bsd_line);
    if sums.is_empty() {
        sums = by_line(powershell_row);
    }
    if sums.is_empty() {
        sums = powershell_list(&lines);
    }
    if sums.is_empty() {
        sums = by_line(name_first_line);
    }
    sums
}

/// Reads `HEX  NAME`, `HEX *NAME`, `HEX` alone, or `SHA256 (NAME) = HEX`.
fn gnu_or_bsd_line(line: &str) -> Option<Sum> {
    // GNU's tools start a line with a backslash if its name has escapes.
    let line = line.trim_start_matches('\\');
    let (digest, name) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    if let Some(sum) = Sum::new(name.trim_start().trim_start_matches('*'), digest) {
        return Some(sum);
    }
    let (algorithm, rest) = line.split_once('(')?;
    let (name, rest) = rest.rsplit_once(')')?;
    let digest = rest.trim_start().strip_prefix('=')?;
    Sum::new(name, digest).filter(|_| is_sha2(algorithm))
}

/// Reads `SHA256  HEX  PATH` from the table of `Get-FileHash`, or the same fields from its CSV.
fn powershell_row(line: &str) -> Option<Sum> {
    const SEPARATORS: [char; 4] = [' ', '\t', ',', '"'];
    let (algorithm, rest) = line.trim_matches('"').split_once(SEPARATORS)?;
    let rest = rest.trim_start_matches(SEPARATORS);
    let (digest, path) = rest.split_once(SEPARATORS).unwrap_or((rest, ""));
    let mut path = path.trim_start_matches(SEPARATORS);
    // The table cuts a path off at the width of the terminal.
    if path.ends_with("...") || path.ends_with('…') {
        path = "";
    }
    Sum::new(path, digest).filter(|_| is_sha2(algorithm))
}

/// Reads `Get-FileHash | Format-List`, in which a line `Hash : HEX` precedes its `Path : PATH`.
fn powershell_list(lines: &[&str]) -> Vec<Sum> {
    fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
        let (found, value) = line.split_once(':')?;
        (found.trim_end() == key).then(|| value.trim_start())
    }
    let sum = |(index, line): (usize, &&str)| {
        let path = lines.get(index + 1).and_then(|next| field(next, "Path"));
        Sum::new(path.unwrap_or_default(), field(line, "Hash")?)
    };
    lines.iter().enumerate().filter_map(sum).collect()
}

/// Reads `NAME  HEX`, `NAME: HEX` or `NAME=HEX`.
fn name_first_line(line: &str) -> Option<Sum> {
    const SEPARATORS: [char; 4] = [' ', '\t', ':', '='];
    let (name, digest) = line.rsplit_once(SEPARATORS)?;
    let name = name.trim_end_matches(SEPARATORS);
    // A line with several digests does not tell which algorithm made each.
    let is_digest = |word: &str| {
        word.len() >= SHORTEST_DIGEST && word.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    if name.split_whitespace().any(is_digest) {
        return None;
    }
    Sum::new(name, digest)
}

fn is_sha2(algorithm: &str) -> bool {
    ALGORITHMS.contains(&algorithm.trim().to_ascii_uppercase().as_str())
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
            "\nAlgorithm  Hash  Path\n---------  ----  ----\nSHA256  WRONG  C:\\a\\b\nSHA256  RIGHT  C:\\a\\my tool\n",
            "Algorithm  Hash  Path\nSHA256  RIGHT  C:\\Users\\bui...",
            "\"Algorithm\",\"Hash\",\"Path\"\n\"SHA256\",\"RIGHT\",\"D:\\my tool\"",
            "Algorithm : SHA256\nHash      : WRONG\nPath      : C:\\b\n\nHash      : RIGHT\nPath      : C:\\my tool",
            "other  WRONG\nmy tool  RIGHT",
            "my tool: RIGHT",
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
                "my tool  WRONG  RIGHT",
                "it has digests in a layout that nodegraft does not read",
            ),
            (
                "<html>Sign in</html>",
                "it holds no SHA-256 or SHA-512 digest",
            ),
        ] {
            assert_eq!(found(text).unwrap_err().to_string(), message);
        }
    }
}
