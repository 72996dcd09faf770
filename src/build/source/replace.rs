//! A `files` entry's `replace`: other text in text files and in the targets of links.

use std::collections::BTreeMap;
use std::io::Write;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::image::store::{PreparedEntry, PreparedKey, PreparedKind, Shape, Store};
use crate::image::tree::{Content, ImagePath, LinkTarget, Member, MemberKind, Mode};
use crate::support::digest::Hashing;
use crate::support::error::{Context, Result, error};
use crate::support::text;

/// One file at a time is rewritten in memory, which bounds its size.
const MAX_SIZE: u64 = 16 << 20;

/// Makes the replacements, and returns the entries that changed by their indexes in `entries`.
/// The new contents are kept in the store, where a later build finds them.
pub fn apply(
    entries: &[(&ImagePath, &PreparedEntry)],
    replace: &BTreeMap<String, String>,
    store: &Store,
) -> Result<BTreeMap<usize, PreparedEntry>> {
    let key = key_of(entries, replace)?;
    let prepared = store.prepared(key).or_else(|_| {
        let rewriter = Rewriter::new(replace)?;
        let mut writer = store.prepared_writer()?;
        for (index, (path, entry)) in entries.iter().enumerate() {
            let cannot_rewrite = || format!("cannot rewrite `{}`", path.relative());
            let Some(text) = rewriter.rewrite_entry(entry).context(cannot_rewrite)? else {
                continue;
            };
            let mut content = &text[..];
            let kind = match entry.kind {
                PreparedKind::Symlink(_) => {
                    MemberKind::Symlink(LinkTarget::from_bytes(&text).context(cannot_rewrite)?)
                }
                _ => MemberKind::File(&mut content),
            };
            writer.add(Member::new(index.to_string().parse()?, Mode::FILE, kind))?;
        }
        writer.finish(key, Shape::Archive)
    })?;
    let mut changed = BTreeMap::new();
    for (name, PreparedEntry { kind, .. }) in prepared.entries {
        let index: usize = name.name().parse()?;
        if let Some((_, original)) = entries.get(index) {
            let mode = original.mode;
            changed.insert(index, PreparedEntry { mode, kind });
        }
    }
    Ok(changed)
}

fn key_of(
    entries: &[(&ImagePath, &PreparedEntry)],
    replace: &BTreeMap<String, String>,
) -> Result<PreparedKey> {
    let mut inputs = Hashing::new(std::io::sink());
    serde_json::to_writer(&mut inputs, replace)?;
    for (_, entry) in entries {
        match &entry.kind {
            PreparedKind::File(content) => write!(inputs, "file {}\0", content.sha256())?,
            PreparedKind::Symlink(target) => write!(inputs, "link {target}\0")?,
            _ => write!(inputs, "other\0")?,
        }
    }
    Ok(PreparedKey::new("Replace", inputs.checksum().sha256))
}

/// Rewrites in one pass, in which the longest text that starts at a place wins.
struct Rewriter<'a> {
    old_texts: AhoCorasick,
    new_texts: Vec<&'a String>,
}

impl<'a> Rewriter<'a> {
    fn new(replace: &'a BTreeMap<String, String>) -> Result<Self> {
        let old_texts = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(replace.keys())?;
        let new_texts = replace.values().collect();
        Ok(Self {
            old_texts,
            new_texts,
        })
    }

    /// The new content or link target. `None` if the entry has none of the texts, or is not text.
    fn rewrite_entry(&self, entry: &PreparedEntry) -> Result<Option<Vec<u8>>> {
        let text = match &entry.kind {
            PreparedKind::File(content) => read_text(content)?,
            PreparedKind::Symlink(target) => Some(target.as_str().into()),
            _ => None,
        };
        let affected = text.filter(|text| self.old_texts.is_match(text));
        Ok(affected.map(|text| self.old_texts.replace_all_bytes(&text, &self.new_texts)))
    }
}

/// `None` for a file with a NUL byte. A text of another length would break a program or an image.
fn read_text(content: &Content) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    for index in 0..content.block_count() {
        let block = content.block(index)?;
        if block.contains(&0) {
            return Ok(None);
        }
        bytes.extend(block);
        if bytes.len() as u64 > MAX_SIZE {
            let limit = text::size(MAX_SIZE);
            return Err(error!("`replace` takes text files of up to {limit}")
                .hint("narrow `from` to the files that need it"));
        }
    }
    Ok(Some(bytes))
}
