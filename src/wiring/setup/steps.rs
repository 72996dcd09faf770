//! The table that the set-up script follows: a kind and its fields on each line, with tabs between them.

use std::collections::HashSet;
use std::fmt;

use crate::image::tree::ImagePath;

/// The rows keep their order, and none is there twice.
#[derive(Default)]
pub struct Steps {
    rows: Vec<String>,
    known: HashSet<String>,
}

impl Steps {
    /// A field that would break the table can come only from a file that a source ships, which systemd
    /// would refuse too. Its row is left out.
    pub fn add(&mut self, kind: &str, fields: &[&str]) {
        let is_sound = |field: &&str| !field.is_empty() && !field.contains(char::is_control);
        let row = row(kind, fields);
        if fields.iter().all(is_sound) && self.known.insert(row.clone()) {
            self.rows.push(row);
        }
    }

    pub fn has(&self, kind: &str, fields: &[&str]) -> bool {
        self.known.contains(&row(kind, fields))
    }

    /// Notes the directories of `/etc` that go with the extension, if it has had to create them.
    pub fn add_parents(&mut self, directories: impl Iterator<Item = ImagePath>) {
        for directory in directories.filter(is_in_etc) {
            self.add("parent", &[directory.as_str()]);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

fn row(kind: &str, fields: &[&str]) -> String {
    format!("{kind}\t{}", fields.join("\t"))
}

pub fn is_in_etc(path: &ImagePath) -> bool {
    path.below("/etc").is_some_and(|rest| !rest.is_empty())
}

impl fmt::Display for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}
