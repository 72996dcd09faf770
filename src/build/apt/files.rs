//! Reads apt's files and keys from a root file system.

use super::lists;
use crate::image::tree::{ImagePath, View};
use crate::remote::sign::Keyring;
use crate::support::error::{Context, Result, error};
use crate::support::text;

const MAX_TEXT_BYTES: u64 = 64 << 20;

/// The files of a `.d` directory that apt reads.
pub fn parts(root: &dyn View, directory: &'static str, extensions: &[&str]) -> Vec<ImagePath> {
    let mut files = root.list(&ImagePath::fixed(directory)).unwrap_or_default();
    files.retain(|file| {
        let name = file.name();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        extensions.contains(&extension) && !name.starts_with('.') && !name.ends_with('~')
    });
    files
}

/// Reads text in any usual encoding. A Latin-1 letter in a comment or a name does no harm.
pub fn read_leniently(root: &dyn View, file: &ImagePath) -> Result<Option<String>> {
    let decode = |bytes: Vec<u8>| {
        text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(root.read(file, MAX_TEXT_BYTES)?.map(decode))
}

fn read_keyring(root: &dyn View, file: &ImagePath) -> Result<Keyring> {
    let bytes = root
        .read(file, Keyring::MAX_BYTES)?
        .ok_or_else(|| error!("it is missing"));
    bytes
        .and_then(|bytes| Keyring::parse(&bytes))
        .context(|| format!("cannot use the keyring {file}"))
}

/// The keys that a system trusts for every repository. As in apt, a file with no key is ignored.
pub fn trusted_keys(root: &dyn View) -> Keyring {
    let mut files = parts(root, "/etc/apt/trusted.gpg.d", &["gpg", "asc"]);
    files.push(ImagePath::fixed("/etc/apt/trusted.gpg"));
    let mut keyring = Keyring::default();
    files
        .iter()
        .flat_map(|file| read_keyring(root, file))
        .for_each(|keys| keyring.add(keys));
    keyring
}

/// `Signed-By` is an armoured key, or files and fingerprints. Without a file, the trusted keys serve.
pub fn named_keys(root: &dyn View, signed_by: &str) -> Result<Keyring> {
    if signed_by.contains("-----BEGIN") {
        // In deb822 a lone dot stands for an empty line.
        let armour = signed_by.replace("\n.\n", "\n\n");
        return Keyring::parse(armour.as_bytes()).context(|| "cannot use the key in `Signed-By`");
    }
    let names: Vec<_> = match signed_by.parse() {
        Ok(file) if root.open(&file)?.is_some() => vec![signed_by],
        _ => lists::words(signed_by).collect(),
    };
    let (files, fingerprints): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| name.contains('/'));
    let mut keyring = if files.is_empty() {
        trusted_keys(root)
    } else {
        Keyring::default()
    };
    for file in files {
        keyring.add(read_keyring(root, &file.parse()?)?);
    }
    if fingerprints.is_empty() {
        return Ok(keyring);
    }
    Ok(keyring.only(&fingerprints))
}
