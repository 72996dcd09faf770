//! Many patterns, matched against a path in a time that does not grow with their number.

use std::collections::{BTreeMap, HashMap};

use aho_corasick::AhoCorasick;

use super::{ImagePath, PathPattern};
use crate::support::error::Result;

/// Each pattern is filed under one piece of text that it requires. One search of a path for all
/// these pieces leaves the few patterns that are worth trying.
pub struct PatternSet {
    patterns: Vec<PathPattern>,
    pieces: AhoCorasick,
    /// For each piece, the indexes of the patterns that are filed under it.
    filed: Vec<Vec<usize>>,
    /// The patterns that require no text, such as `*`.
    unfiled: Vec<usize>,
}

impl PatternSet {
    pub fn new(patterns: impl IntoIterator<Item = PathPattern>) -> Result<Self> {
        let patterns: Vec<_> = patterns.into_iter().collect();
        let mut uses = HashMap::<&str, usize>::new();
        for piece in patterns.iter().flat_map(PathPattern::required_texts) {
            *uses.entry(piece).or_default() += 1;
        }
        let mut filed = BTreeMap::<&str, Vec<usize>>::new();
        let mut unfiled = Vec::new();
        for (index, pattern) in patterns.iter().enumerate() {
            let pieces = pattern.required_texts().into_iter();
            match pieces.min_by_key(|piece| uses.get(piece)) {
                Some(rarest) => filed.entry(rarest).or_default().push(index),
                None => unfiled.push(index),
            }
        }
        Ok(Self {
            pieces: AhoCorasick::new(filed.keys())?,
            filed: filed.into_values().collect(),
            unfiled,
            patterns,
        })
    }

    /// The patterns that may match or cover `path`, with their indexes, in order.
    pub fn candidates(&self, path: &ImagePath) -> impl Iterator<Item = (usize, &PathPattern)> {
        let mut indexes = self.unfiled.clone();
        if !self.filed.is_empty() {
            for found in self.pieces.find_overlapping_iter(path.relative()) {
                indexes.extend(&self.filed[found.pattern().as_usize()]);
            }
        }
        indexes.sort_unstable();
        indexes.dedup();
        indexes
            .into_iter()
            .map(|index| (index, &self.patterns[index]))
    }

    /// The indexes of the patterns that match `path` itself, in order.
    pub fn matching(&self, path: &ImagePath) -> Vec<usize> {
        let matching = self
            .candidates(path)
            .filter(|(_, pattern)| pattern.matches(path));
        matching.map(|(index, _)| index).collect()
    }

    /// Whether any pattern takes `path` along. See [`PathPattern::covers`].
    pub fn covers(&self, path: &ImagePath) -> bool {
        let mut candidates = self.candidates(path);
        candidates.any(|(_, pattern)| pattern.covers(path))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const GLOB_PART: &str = r"\*\*|([ab*?]|\[ab\]|\[!a\]|\{a,b/a,\}|\\\*){1,3}";

    proptest! {
        #![proptest_config(crate::support::seeded::config())]

        #[test]
        fn the_shortcuts_lose_no_match(
            globs in prop::collection::vec(prop::collection::vec(GLOB_PART, 1..4), 1..12),
            paths in prop::collection::vec("[ab*]{1,2}(/[ab*]{1,2}){0,4}", 1..12),
        ) {
            let patterns = globs.iter().filter_map(|parts| parts.join("/").parse().ok());
            let set = PatternSet::new(patterns).unwrap();
            for path in paths.iter().map(|path| path.parse::<ImagePath>().unwrap()) {
                let candidates: Vec<_> = set.candidates(&path).map(|(index, _)| index).collect();
                for (index, pattern) in set.patterns.iter().enumerate() {
                    let upwards = std::iter::once(path.clone()).chain(path.ancestors());
                    let topmost = upwards.filter(|step| pattern.matches(step)).last();
                    let expected = topmost.as_ref().map(ImagePath::relative);
                    prop_assert_eq!(pattern.topmost_match(&path), expected, "{}", pattern);
                    prop_assert!(!pattern.covers(&path) || candidates.contains(&index), "{}", pattern);
                }
            }
        }
    }
}
