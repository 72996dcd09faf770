//! Turns the alternatives that packages offer into plain links, as `update-alternatives` would choose them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::layout::{Layout, under_usr};
use super::script::{Alternative, Link, Unreadable};
use crate::image::store::{PreparedEntry, PreparedKind};
use crate::image::tree::{Entry, ImagePath, LinkTarget, Mode};
use crate::support::error::{Result, optional};
use crate::target::Base;

/// The alternatives that essential packages provide, so that every node has made its own choice.
const ON_EVERY_NODE: [&str; 5] = ["awk", "builtins.7.gz", "pager", "rmt", "which"];

/// A line that cannot be read, with its package's position and its script's name.
pub type UnreadLine = (usize, &'static str, Unreadable);

struct Offer<'a> {
    position: usize,
    script: &'static str,
    alternative: &'a Alternative,
    is_selected: bool,
}

/// Adds the links to their packages, and returns the lines that would have added more.
pub fn link(layout: &mut Layout<'_>, base: &Base) -> Result<Vec<UnreadLine>> {
    let mut unread = Vec::new();
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (position, deb) in layout.debs.iter().enumerate() {
        for (name, script) in &deb.scripts {
            let lines = script.unreadable.iter().cloned();
            unread.extend(lines.map(|line| (position, *name, line)));
            for alternative in &script.alternatives {
                if !has_target(&alternative.link, layout, base)? {
                    continue;
                }
                let selection = (alternative.name.clone(), alternative.link.target.clone());
                groups.entry(&alternative.name).or_default().push(Offer {
                    position,
                    script: name,
                    alternative,
                    is_selected: script.selections.contains(&selection),
                });
            }
        }
    }
    for mut offers in groups.into_values() {
        offers.sort_by_key(|offer| Reverse((offer.is_selected, offer.alternative.priority)));
        let Some(best) = offers.first() else {
            continue;
        };
        let chosen = best.alternative;
        if is_chosen_by_node(chosen, base)? {
            continue;
        }
        if let Some(doubtful) = unranked(&offers).filter(|_| !best.is_selected) {
            let line = Unreadable {
                line: doubtful.alternative.line,
                link: chosen.link.path.to_string(),
                is_follower: false,
            };
            unread.push((doubtful.position, doubtful.script, line));
            continue;
        }
        for link in [&chosen.link].into_iter().chain(&chosen.followers) {
            let path = under_usr(&link.path)?;
            // Like `update-alternatives`, this never puts a link in the place of a package's file.
            if has_target(link, layout, base)? && !layout.has(&path)? {
                let entry = PreparedEntry {
                    mode: Mode::SYMLINK,
                    kind: PreparedKind::Symlink(relative(&path, &under_usr(&link.target)?)?),
                };
                layout.add(best.position, path, entry);
            }
        }
    }
    Ok(unread)
}

/// An offer whose priority is not known, if the choice depends on it.
fn unranked<'o, 'a>(offers: &'o [Offer<'a>]) -> Option<&'o Offer<'a>> {
    let unranked = offers
        .iter()
        .find(|offer| offer.alternative.priority.is_none())?;
    let is_rival = |offer: &Offer<'_>| offer.alternative.link != unranked.alternative.link;
    offers.iter().any(is_rival).then_some(unranked)
}

fn has_target(link: &Link, layout: &Layout<'_>, base: &Base) -> Result<bool> {
    if layout.has(&link.target)? {
        return Ok(true);
    }
    let entry = optional(entry_of_base(&link.target, base))?;
    Ok(entry.is_some_and(|entry| entry != Entry::Absent))
}

/// The node's choice is its own configuration. Which `iptables` it runs, for one, must not change.
fn is_chosen_by_node(alternative: &Alternative, base: &Base) -> Result<bool> {
    if base.root.is_none() {
        return Ok(ON_EVERY_NODE.contains(&&*alternative.name));
    }
    Ok(
        match optional(entry_of_base(&alternative.link.path, base))? {
            Some(Entry::Symlink(target)) => target.as_str().contains("/etc/alternatives/"),
            Some(_) => false,
            // A bundle of release 0.1.0 did not record the path, and its image has no such link.
            None => true,
        },
    )
}

fn entry_of_base(path: &ImagePath, base: &Base) -> Result<Entry> {
    let (Some(root), Some(directory)) = (&base.root, under_usr(path)?.parent()) else {
        return Ok(Entry::Absent);
    };
    root.entry(&root.locate(&directory)?.0.join(path.name())?)
}

/// A relative link still holds where the recipe moves both ends, as into /usr/local.
fn relative(link: &ImagePath, target: &ImagePath) -> Result<LinkTarget> {
    let mut way_up = String::new();
    for directory in link.ancestors() {
        if let Some(rest) = target.below(&directory).filter(|rest| !rest.is_empty()) {
            return format!("{way_up}{rest}").parse();
        }
        way_up.push_str("../");
    }
    target.as_str().parse()
}
