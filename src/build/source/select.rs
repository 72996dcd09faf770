//! Which of a source's `files` entries take a path, and which paths its `exclude` leaves out.

use crate::image::tree::{ImagePath, PatternSet};
use crate::recipe::{FileOrigin, SourceDefinition};
use crate::support::error::{Context, Result};

/// The `from` of all of a source's rules, so that one pass over its paths serves them all.
pub struct Selector {
    patterns: PatternSet,
    /// For each pattern, the index of its rule.
    rule_of_pattern: Vec<usize>,
    /// The indexes of the rules that have no `from`, and so take the whole source.
    rules_without_from: Vec<usize>,
    exclude: PatternSet,
}

impl Selector {
    pub fn new(definition: &SourceDefinition) -> Result<Self> {
        let mut patterns = Vec::new();
        let mut rule_of_pattern = Vec::new();
        let mut rules_without_from = Vec::new();
        for (index, rule) in definition.files.iter().enumerate() {
            let FileOrigin::Source { from, .. } = &rule.what else {
                continue;
            };
            if let Some(from) = from {
                patterns.push(from.parse().at(&rule.at)?);
                rule_of_pattern.push(index);
            } else {
                rules_without_from.push(index);
            }
        }
        let exclusions = definition.exclude.iter();
        Ok(Self {
            patterns: PatternSet::new(patterns)?,
            rule_of_pattern,
            rules_without_from,
            exclude: PatternSet::new(exclusions.map(|exclusion| exclusion.pattern.clone()))?,
        })
    }

    pub fn excludes(&self, path: &ImagePath) -> bool {
        self.exclude.covers(path)
    }

    /// The index of each rule that takes `path`, with what the rule matched: the path itself, the
    /// topmost matching directory above it, or nothing for a rule without `from`.
    pub fn rules_taking<'p>(&self, path: &'p ImagePath) -> Vec<(usize, &'p str)> {
        let whole_source = self.rules_without_from.iter().map(|&rule| (rule, ""));
        let mut rules: Vec<_> = whole_source.collect();
        for (index, pattern) in self.patterns.candidates(path) {
            if let Some(matched) = pattern.topmost_match(path) {
                rules.push((self.rule_of_pattern[index], matched));
            }
        }
        rules
    }
}
