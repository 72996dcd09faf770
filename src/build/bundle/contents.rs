//! A bundle's members once they are read, each verified against its sums and its signature.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use super::index::{Index, SCHEMA};
use super::write::{BINARY, INDEX, INPUTS, Members};
use crate::extension::file_names::{SIGNER_KEY, SUMS_SIGNATURE};
use crate::extension::manifest::from_versioned_json;
use crate::extension::sums::SUMS_FILE;
use crate::image::archive;
use crate::image::store::Store;
use crate::image::tree::{Member, MemberKind};
use crate::remote::sign::{Message, PublicKey, Signature};
use crate::support::digest::{self, Checksum, Digest, Sha256};
use crate::support::error::{Context, Error, Result, error};
use crate::support::progress::Progress;
use crate::support::{disk, text};

/// The members that are not inputs are held in memory, and together they may be this large.
const TEXT_LIMIT: u64 = 128 << 20;
const COPY_AGAIN: &str = "copy the bundle again, or make a new one with `nodegraft bundle`";

#[derive(Default)]
pub struct Contents {
    texts: BTreeMap<String, Vec<u8>>,
    /// The size of the texts that have been read.
    text_bytes: u64,
    /// Where the store has each input.
    inputs: BTreeMap<Sha256, PathBuf>,
    /// The size and digest of every member that has been read.
    pub found: BTreeMap<String, Checksum>,
}

impl Contents {
    /// Reads the whole file. With a store, its inputs are copied there.
    pub fn of_file(path: &Path, store: Option<&Store>, progress: &dyn Progress) -> Result<Self> {
        let file = disk::open(path)?;
        let label = format!("reading {}", path.display());
        let task = progress.task(&label, Some(file.metadata()?.len()));
        Self::read(archive::Tracked(&file, task), store)
            .hint(COPY_AGAIN)
            .context(|| format!("cannot use the bundle {}", path.display()))
    }

    /// What a build will find in a bundle that is not written yet.
    pub fn of_members(members: &Members) -> Self {
        let inputs = members.inputs.iter();
        Self {
            texts: members.texts.clone(),
            inputs: inputs
                .map(|(sha256, (_, blob))| (*sha256, blob.path.clone()))
                .collect(),
            ..Self::default()
        }
    }

    fn read(input: impl Read, store: Option<&Store>) -> Result<Self> {
        let mut contents = Self::default();
        let mut refusal = None;
        let tar = archive::decompress(BufReader::with_capacity(128 << 10, input))?;
        let walked = archive::walk_tar(tar, &mut |member| {
            contents
                .add(member, store)
                .inspect_err(|error| refusal = Some(error.clone()))
        });
        // A member that is missing says more than the broken header before it.
        let verified = refusal.map_or_else(|| contents.verify(), Err);
        verified.and(walked).map(|()| contents)
    }

    fn add(&mut self, member: Member<'_>, store: Option<&Store>) -> Result<()> {
        let name = member.path.relative().to_owned();
        let reader = match member.kind {
            MemberKind::File(reader) => reader,
            MemberKind::Directory => return Ok(()),
            _ => return Err(error!("the member `{name}` is not a regular file")),
        };
        // `tar` could extract either of two members with one name, and only one would be verified.
        if self.found.contains_key(&name) {
            return Err(error!("it has the member `{name}` twice"));
        }
        let damaged = || format!("the member `{name}` is damaged or cut short");
        let input_digest = name
            .strip_prefix(INPUTS)
            .and_then(|rest| rest.split('/').next()?.parse().ok());
        let checksum = if let Some((sha256, store)) = input_digest.zip(store) {
            let blob = store
                .add_local(reader)
                .context(|| format!("cannot copy the member `{name}` into the cache"))?;
            self.inputs.insert(sha256, blob.path);
            blob.checksum
        } else if input_digest.is_some() || name == BINARY {
            Checksum::of_reader(reader).context(damaged)?
        } else {
            let bytes =
                text::read_limited(reader, TEXT_LIMIT - self.text_bytes).context(damaged)?;
            let checksum = Checksum::of(&bytes);
            self.text_bytes += checksum.size;
            self.texts.insert(name.clone(), bytes);
            checksum
        };
        // The digest is compared here, so that a failure of the cache is not taken for damage.
        if let Some(sha256) = input_digest {
            digest::check(std::io::empty(), checksum, Digest::Sha256(sha256)).context(damaged)?;
        }
        self.found.insert(name, checksum);
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let sums = self
            .text(SUMS_FILE)
            .context(|| "it is no bundle, or its start is damaged")?;
        let mut unlisted: BTreeSet<_> = self
            .found
            .keys()
            .map(String::as_str)
            .filter(|name| ![SUMS_FILE, SUMS_SIGNATURE].contains(name))
            .collect();
        let damaged_sums = || error!("the member `{SUMS_FILE}` is damaged");
        for line in str::from_utf8(sums).map_err(|_| damaged_sums())?.lines() {
            let (digest, name) = line.split_once("  ").ok_or_else(damaged_sums)?;
            let listed: Sha256 = digest.parse().map_err(|_| damaged_sums())?;
            match self.found.get(name) {
                None => {
                    return Err(missing(name)
                        .context(format!("it does not have all that its {SUMS_FILE} lists")));
                }
                Some(found) if found.sha256 != listed => {
                    return Err(error!(
                        "the member `{name}` does not match its digest in {SUMS_FILE}"
                    ));
                }
                Some(_) => _ = unlisted.remove(name),
            }
        }
        match unlisted.first() {
            Some(name) => Err(error!("the member `{name}` is not in its {SUMS_FILE}")),
            None => self.verify_signature(sums),
        }
    }

    /// Detects a damaged signature with the key that the bundle carries, which proves nothing about the signer.
    fn verify_signature(&self, sums: &[u8]) -> Result<()> {
        let signer = self.named_signer()?;
        let Some(signature) = self.signature()? else {
            return signer.map_or(Ok(()), |_| Err(missing(SUMS_SIGNATURE)));
        };
        let stored = self.text(SUMS_SIGNATURE)?;
        if signer.is_some_and(|key| !signature.is_by(&key) || signature.to_json(&key) != stored) {
            return Err(error!("the member `{SUMS_SIGNATURE}` is damaged"));
        }
        if signature.message != Message::File(Sha256::of(sums)) {
            return Err(error!(
                "the member `{SUMS_FILE}` has changed since `{SUMS_SIGNATURE}` signed it"
            ));
        }
        Ok(())
    }

    /// The signature of the sums, if there is one.
    pub fn signature(&self) -> Result<Option<Signature>> {
        let parsed = self
            .texts
            .get(SUMS_SIGNATURE)
            .map(|json| Signature::parse(json));
        parsed
            .transpose()
            .context(|| format!("the member `{SUMS_SIGNATURE}` is damaged"))
    }

    /// The key that the bundle says it is signed with.
    pub fn named_signer(&self) -> Result<Option<PublicKey>> {
        let parse = |pem: &Vec<u8>| PublicKey::parse(&text::decode(pem)?);
        let parsed = self.texts.get(SIGNER_KEY).map(parse);
        parsed
            .transpose()
            .context(|| format!("the member `{SIGNER_KEY}` is damaged"))
    }

    /// Schema 2 only adds to schema 1.
    pub fn index(&self) -> Result<Index> {
        let json = self.text(INDEX)?;
        from_versioned_json(json, 1)
            .or_else(|_| from_versioned_json(json, SCHEMA))
            .context(|| format!("cannot read {INDEX}"))
    }

    /// The members in a directory, by their names below it.
    pub fn texts_below(&self, directory: &str) -> BTreeMap<String, Vec<u8>> {
        let below = |(name, bytes): (&String, &Vec<u8>)| {
            Some((name.strip_prefix(directory)?.to_owned(), bytes.clone()))
        };
        self.texts.iter().filter_map(below).collect()
    }

    pub fn text(&self, name: &str) -> Result<&[u8]> {
        self.texts
            .get(name)
            .map(Vec::as_slice)
            .ok_or_else(|| missing(name))
    }

    pub fn input(&self, sha256: Sha256, name: &str) -> Result<PathBuf> {
        self.inputs
            .get(&sha256)
            .cloned()
            .ok_or_else(|| missing(&format!("{INPUTS}{sha256}/{name}")))
    }
}

fn missing(name: &str) -> Error {
    error!("the member `{name}` is missing").hint(COPY_AGAIN)
}
