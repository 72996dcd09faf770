//! A source's `files`: which of its entries go where.

use std::collections::BTreeSet;

use super::payload::{Part, Payload};
use super::place::{Access, Placer, Wish};
use super::replace;
use super::select::Selector;
use super::{Setting, bulk, reading};
use crate::image::archive;
use crate::image::store::{PreparedEntry, PreparedKind, Shape};
use crate::image::tree::{Content, ImagePath, Mode};
use crate::recipe::{FileOrigin, FileRule, SourceDefinition};
use crate::support::error::{Context, Error, Located, Result, error};
use crate::support::text;

pub fn apply(
    definition: &SourceDefinition,
    payload: &Payload,
    placer: &mut Placer<'_>,
    setting: Setting<'_>,
) -> Result<()> {
    for part in payload.parts.iter().filter(|_| definition.lands_whole()) {
        if part.shape == Shape::Plain {
            return Err(
                error!("it is a single file and no archive, so it needs a place")
                    .hint("add one, such as `files: [{to: /usr/bin/NAME, mode: \"0755\"}]`"),
            );
        }
        place_under(part, &ImagePath::root(), None, placer)?;
    }
    for rule in &definition.files {
        apply_rule(rule, definition, payload, placer, setting).at(&rule.at)?;
    }
    placer.finish()
}

fn apply_rule(
    rule: &Located<FileRule>,
    definition: &SourceDefinition,
    payload: &Payload,
    placer: &mut Placer<'_>,
    setting: Setting<'_>,
) -> Result<()> {
    let kind = match (&rule.what, Selector::of(rule)?) {
        (FileOrigin::Content(text), _) => PreparedKind::File(Content::from_bytes(text.as_str())),
        (FileOrigin::Link(target), _) => PreparedKind::Symlink(target.clone()),
        (FileOrigin::Source { from, unpack }, selector) => {
            let taken = selector
                .map(|selector| take(rule, &selector, payload))
                .transpose()?
                .unwrap_or_default();
            if taken.is_empty() {
                return Err(no_match(from.as_deref().unwrap_or_default(), payload));
            }
            let mut has_replaced = false;
            for taken in taken {
                match taken.entry.content() {
                    Some(content)
                        if *unpack && (from.is_some() || taken.part.shape == Shape::Plain) =>
                    {
                        open_inner(rule, definition, &taken, content, placer, setting)?;
                    }
                    _ => {
                        let replaced = replace::apply(taken.entry, &rule.replace)
                            .context(|| format!("cannot rewrite `{}`", taken.path.relative()))?;
                        has_replaced |= replaced.is_some();
                        let entry = replaced.as_ref().unwrap_or(taken.entry);
                        Taken { entry, ..taken }.place(rule, placer)?;
                    }
                }
            }
            if !has_replaced && !rule.replace.is_empty() {
                let texts = text::list(rule.replace.keys().map(|old| format!("`{old}`")));
                return Err(error!("no text file or link of this entry holds {texts}")
                    .hint("see whether the source has changed, or remove `replace`"));
            }
            return Ok(());
        }
    };
    let entry = PreparedEntry {
        mode: rule.mode.unwrap_or(Mode::FILE),
        kind,
    };
    placer.place(&rule.to, &entry, Wish::Exact)?;
    let access = Access {
        bulk_path: None,
        was_private: false,
        has_mode: rule.mode.is_some(),
    };
    placer.guard(&rule.to, &entry, access)
}

/// An entry that a rule selected.
struct Taken<'a> {
    path: &'a ImagePath,
    entry: &'a PreparedEntry,
    part: &'a Part,
    /// The part of `path` that goes after the rule's `to`.
    tail: &'a str,
}

fn take<'a>(rule: &FileRule, selector: &Selector, payload: &'a Payload) -> Result<Vec<Taken<'a>>> {
    let unpacks = matches!(rule.what, FileOrigin::Source { unpack: true, .. });
    let has_one_file = payload.parts.iter().flat_map(Part::leaves).take(2).count() == 1;
    let mut matches = BTreeSet::new();
    let mut taken = Vec::new();
    for part in &payload.parts {
        for (path, entry) in &part.entries {
            let Some(mut matched) = selector.select(path) else {
                continue;
            };
            // With no `from`, a `to` that is no folder names the source's only file.
            if matched.is_empty() && !rule.into_folder && has_one_file {
                if matches!(entry.kind, PreparedKind::Directory) {
                    continue;
                }
                matched = path.relative();
            }
            let start = match rule.into_folder
                && (!selector.takes_contents
                    || matched == path.relative() && entry.content().is_some())
            {
                true => matched.rfind('/').unwrap_or(0),
                false => matched.len(),
            };
            matches.insert(matched);
            taken.push(Taken {
                path,
                entry,
                part,
                tail: &path.relative()[start..],
            });
        }
    }
    if !rule.into_folder && !unpacks && (matches.len() > 1 || matches.contains("")) {
        let names = match matches.len() {
            1 => sample(payload),
            _ => text::list(matches.iter().take(5)),
        };
        return Err(error!("several files would become {}: {names}", rule.to)
            .hint("end `to` with `/` to make it a folder, or choose one file with `from`"));
    }
    Ok(taken)
}

impl<'a> Taken<'a> {
    fn whole(path: &'a ImagePath, entry: &'a PreparedEntry, part: &'a Part) -> Self {
        let tail = path.relative();
        Self {
            path,
            entry,
            part,
            tail,
        }
    }

    fn place(&self, rule: &FileRule, placer: &mut Placer<'_>) -> Result<()> {
        let to = rule.to.join(self.tail)?;
        let entry = with_mode(self.entry, rule.mode, self.part.shape, &to);
        let wish = match self.part.shape {
            _ if self.tail.is_empty() => Wish::Exact,
            Shape::Package if to == *self.path => Wish::IfPossible,
            _ => Wish::Bulk,
        };
        placer.place_from(self.path, &to, &entry, wish)?;
        self.guard(&to, rule.mode, bulk::names(rule, self.path), placer)
    }

    /// A package is made to be handed out, so nothing in it counts as a secret.
    fn guard(
        &self,
        to: &ImagePath,
        mode: Option<Mode>,
        is_named: bool,
        placer: &mut Placer<'_>,
    ) -> Result<()> {
        let Self {
            path, entry, part, ..
        } = *self;
        if part.shape == Shape::Package {
            return Ok(());
        }
        let access = Access {
            bulk_path: (!is_named && part.shape != Shape::Plain).then_some(path),
            was_private: part.is_private(path, entry),
            has_mode: mode.is_some(),
        };
        placer.guard(to, entry, access)
    }
}

/// Places what an archive inside the source holds.
fn open_inner(
    rule: &FileRule,
    definition: &SourceDefinition,
    outer: &Taken<'_>,
    content: &Content,
    placer: &mut Placer<'_>,
    setting: Setting<'_>,
) -> Result<()> {
    let path = outer.path;
    let reading = reading::of_inner_archive(definition);
    let prepared = setting
        .store
        .prepared(reading.key(content.sha256()))
        .or_else(|_| {
            let task = setting
                .progress
                .task(&format!("reading {}", path.name()), Some(content.size()));
            archive::read_verified(
                content.reader(),
                content.sha256(),
                reading,
                task,
                setting.store,
            )
        });
    let prepared = prepared.context(|| format!("cannot unpack `{}`", path.relative()))?;
    let stem = path
        .name()
        .rsplit_once('.')
        .map_or(path.name(), |(stem, _)| stem);
    let mut part = Part::new(prepared, stem, None)?;
    part.exclude(&definition.exclude);
    bulk::leave_out_history(&mut part, &[]);
    if part.shape == Shape::Plain && outer.part.is_private(path, outer.entry) {
        part.private = part.entries.keys().cloned().collect();
    }
    placer.admit(&part)?;
    match part.entries.first_key_value() {
        Some((path, only)) if part.shape == Shape::Plain && !rule.into_folder => {
            let entry = with_mode(only, rule.mode, part.shape, &rule.to);
            placer.place(&rule.to, &entry, Wish::Exact)?;
            Taken::whole(path, only, &part).guard(&rule.to, rule.mode, true, placer)
        }
        _ => place_under(&part, &rule.to, rule.mode, placer),
    }
}

fn place_under(
    part: &Part,
    folder: &ImagePath,
    mode: Option<Mode>,
    placer: &mut Placer<'_>,
) -> Result<()> {
    let wish = match part.shape {
        Shape::Package if folder.is_root() => Wish::IfPossible,
        _ => Wish::Bulk,
    };
    part.entries.iter().try_for_each(|(path, entry)| {
        let to = folder.join(path.relative())?;
        placer.place_from(path, &to, &with_mode(entry, mode, part.shape, &to), wish)?;
        Taken::whole(path, entry, part).guard(&to, mode, false, placer)
    })
}

/// Zip files, CI artifacts and checkouts lose the execute bits, so a program that becomes a command
/// gets them back. A package has the modes that it means.
fn with_mode(
    entry: &PreparedEntry,
    given: Option<Mode>,
    shape: Shape,
    to: &ImagePath,
) -> PreparedEntry {
    let has_lost_its_bits = shape != Shape::Package
        && !entry.mode.is_executable()
        && entry.content().is_some_and(Content::is_program)
        && to.is_command();
    let own = if has_lost_its_bits {
        entry.mode.executable_by_its_readers()
    } else {
        entry.mode
    };
    PreparedEntry {
        mode: given.unwrap_or(own),
        kind: entry.kind.clone(),
    }
}

fn no_match(from: &str, payload: &Payload) -> Error {
    let paths = || {
        payload
            .parts
            .iter()
            .flat_map(Part::leaves)
            .map(|(path, _)| path.relative())
    };
    let deeper = paths().find(|path| path.ends_with(&format!("/{from}")));
    let hint = match deeper.or_else(|| text::nearest(from, paths().take(10_000))) {
        Some(path) => format!("did you mean `{path}`?"),
        None if paths().next().is_none() => {
            "`from` is relative to the top of the source".to_owned()
        }
        None => format!("the source holds {}", sample(payload)),
    };
    match from {
        "" => error!("the source is empty"),
        _ => error!("`{from}` matches nothing in the source").hint(hint),
    }
}

fn sample(payload: &Payload) -> String {
    let mut paths = payload
        .parts
        .iter()
        .flat_map(Part::leaves)
        .map(|(path, _)| path.relative());
    let first = text::list(paths.by_ref().take(5));
    match paths.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
