//! A source's `files`: which of its entries go where.

use std::collections::{BTreeMap, BTreeSet};

use super::payload::{Part, Payload};
use super::place::{Access, Placer, Wish};
use super::select::Selector;
use super::{SourceContext, advice, bulk, reading, replace};
use crate::image::archive;
use crate::image::store::{PreparedEntry, PreparedKind, Shape};
use crate::image::tree::{Content, ImagePath, Mode};
use crate::recipe::{FileOrigin, FileRule, SourceDefinition};
use crate::support::error::{Context, Result, error};
use crate::support::text;

/// An entry that a rule selected.
#[derive(Clone, Copy)]
struct Taken<'a> {
    path: &'a ImagePath,
    entry: &'a PreparedEntry,
    part: &'a Part,
    /// The part of `path` that goes after the rule's `to`.
    tail: &'a str,
}

/// All that one rule selected.
#[derive(Default)]
struct Selection<'a> {
    taken: Vec<Taken<'a>>,
    /// The files and directories that `from` matched. The empty text stands for the whole source.
    matches: BTreeSet<&'a str>,
}

/// What the rules of one source are applied to.
struct SourceFiles<'a> {
    definition: &'a SourceDefinition,
    selector: &'a Selector,
    payload: &'a Payload,
    context: SourceContext<'a>,
}

pub fn apply(
    definition: &SourceDefinition,
    selector: &Selector,
    payload: &Payload,
    placer: &mut Placer<'_>,
    context: SourceContext<'_>,
) -> Result<()> {
    if definition.lands_whole() {
        for part in &payload.parts {
            if part.shape == Shape::Plain {
                return Err(advice::needs_a_place(part));
            }
            place_under(part, &ImagePath::root(), None, placer)?;
        }
    }
    let source = SourceFiles {
        definition,
        selector,
        payload,
        context,
    };
    for (rule, selection) in definition.files.iter().zip(source.select()) {
        let placed = match &rule.what {
            FileOrigin::Content(text) => place_new(
                rule,
                PreparedKind::File(Content::from_bytes(text.as_str())),
                placer,
            ),
            FileOrigin::Link(target) => {
                place_new(rule, PreparedKind::Symlink(target.clone()), placer)
            }
            FileOrigin::Source { from, unpack } => {
                source.place_selection(rule, from.as_deref(), *unpack, &selection, placer)
            }
        };
        placed.at(&rule.at)?;
    }
    placer.finish()
}

/// Places a file or a link that the rule itself gives.
fn place_new(rule: &FileRule, kind: PreparedKind, placer: &mut Placer<'_>) -> Result<()> {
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

impl<'a> SourceFiles<'a> {
    /// The selection of each rule, found in one pass over the source.
    fn select(&self) -> Vec<Selection<'a>> {
        let rules = &self.definition.files;
        let mut selections: Vec<_> = rules.iter().map(|_| Selection::default()).collect();
        let has_one_file = self.payload.leaves().take(2).count() == 1;
        for part in &self.payload.parts {
            for (path, entry) in &part.entries {
                for (index, mut matched) in self.selector.rules_taking(path) {
                    let rule = &rules[index];
                    // With no `from`, a `to` that is no directory names the source's only file.
                    if matched.is_empty() && !rule.into_directory && has_one_file {
                        if matches!(entry.kind, PreparedKind::Directory) {
                            continue;
                        }
                        matched = path.relative();
                    }
                    selections[index].matches.insert(matched);
                    selections[index].taken.push(Taken {
                        path,
                        entry,
                        part,
                        tail: tail_of(rule, path, entry, matched),
                    });
                }
            }
        }
        selections
    }

    fn place_selection(
        &self,
        rule: &FileRule,
        from: Option<&str>,
        unpack: bool,
        Selection { taken, matches }: &Selection<'_>,
        placer: &mut Placer<'_>,
    ) -> Result<()> {
        if taken.is_empty() {
            return Err(advice::no_match(from, self.payload));
        }
        if !rule.into_directory && !unpack && (matches.len() > 1 || matches.contains("")) {
            let names = match matches.len() {
                1 => advice::sample(self.payload),
                _ => text::list(matches.iter().take(5)),
            };
            return Err(error!("several files would become {}: {names}", rule.to)
                .hint("end `to` with `/` to make it a directory, or choose one file with `from`"));
        }
        let replaced = self.replace(rule, taken)?;
        for (index, taken) in taken.iter().enumerate() {
            // Without `from`, `unpack` means the source's own file, and not the archives within it.
            let opens = unpack && (from.is_some() || taken.part.shape == Shape::Plain);
            if opens && let Some(content) = taken.entry.content() {
                self.open_inner(rule, taken, content, placer)?;
            } else {
                let entry = replaced.get(&index).unwrap_or(taken.entry);
                Taken { entry, ..*taken }.place(rule, placer)?;
            }
        }
        Ok(())
    }

    /// The entries that the rule's `replace` changes, by their indexes in `taken`.
    fn replace(
        &self,
        rule: &FileRule,
        taken: &[Taken<'_>],
    ) -> Result<BTreeMap<usize, PreparedEntry>> {
        if rule.replace.is_empty() {
            return Ok(BTreeMap::new());
        }
        let entries: Vec<_> = taken
            .iter()
            .map(|taken| (taken.path, taken.entry))
            .collect();
        let replaced = replace::apply(&entries, &rule.replace, self.context.store)?;
        if replaced.is_empty() {
            let texts = text::list(rule.replace.keys().map(|old| format!("`{old}`")));
            return Err(error!("no text file or link of this entry holds {texts}")
                .hint("see whether the source has changed, or remove `replace`"));
        }
        Ok(replaced)
    }

    /// Places what an archive inside the source holds.
    fn open_inner(
        &self,
        rule: &FileRule,
        outer: &Taken<'_>,
        content: &Content,
        placer: &mut Placer<'_>,
    ) -> Result<()> {
        let SourceContext {
            store, progress, ..
        } = self.context;
        let (name, sha256) = (outer.path.name(), content.sha256());
        let reading = reading::of_inner_archive(self.definition);
        let prepared = store.prepared(reading.key(sha256)).or_else(|_| {
            let task = progress.task(&format!("reading {name}"), Some(content.size()));
            archive::read_verified(content.reader(), sha256, reading, task, store)
        });
        let prepared = prepared.context(|| format!("cannot unpack `{}`", outer.path.relative()))?;
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let mut part = Part::new(prepared, stem, None)?;
        part.exclude(self.selector);
        bulk::leave_out_history(&mut part, None);
        if part.shape == Shape::Plain && outer.part.is_private(outer.path, outer.entry) {
            part.private = part.entries.keys().cloned().collect();
        }
        placer.admit(&part)?;
        match part.entries.first_key_value() {
            Some((path, only)) if part.shape == Shape::Plain && !rule.into_directory => {
                let entry = with_mode(only, rule.mode, part.shape, &rule.to);
                placer.place(&rule.to, &entry, Wish::Exact)?;
                Taken::whole(path, only, &part).guard(&rule.to, rule.mode, true, placer)
            }
            _ => place_under(&part, &rule.to, rule.mode, placer),
        }
    }
}

/// The part of `path` that goes after the rule's `to`, given the start of it that `from` matched.
fn tail_of<'p>(
    rule: &FileRule,
    path: &'p ImagePath,
    entry: &PreparedEntry,
    matched: &str,
) -> &'p str {
    // A `from` that is left out or ends in `/` means what a directory holds, and not the directory.
    let names_its_match =
        matches!(&rule.what, FileOrigin::Source { from: Some(from), .. } if !from.ends_with('/'));
    let is_matched_file = matched == path.relative() && entry.content().is_some();
    let keeps_the_name = rule.into_directory && (names_its_match || is_matched_file);
    let start = if keeps_the_name {
        matched.rfind('/').unwrap_or(0)
    } else {
        matched.len()
    };
    &path.relative()[start..]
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

fn place_under(
    part: &Part,
    directory: &ImagePath,
    mode: Option<Mode>,
    placer: &mut Placer<'_>,
) -> Result<()> {
    let wish = match part.shape {
        Shape::Package if directory.is_root() => Wish::IfPossible,
        _ => Wish::Bulk,
    };
    part.entries.iter().try_for_each(|(path, entry)| {
        let to = if directory.is_root() {
            path.clone()
        } else {
            directory.join(path.relative())?
        };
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
