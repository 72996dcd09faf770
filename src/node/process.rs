//! The node's processes, as `/proc` shows them. Any may end while it is being looked at.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use crate::support::digest::Checksum;
use crate::support::disk;

pub struct Process(PathBuf);

impl Process {
    pub fn with_id(id: u32) -> Self {
        Self(format!("/proc/{id}").into())
    }

    /// Those whose program's name starts with `prefix`, of which the kernel keeps 15 bytes.
    pub fn named(prefix: &str) -> impl Iterator<Item = Self> {
        let directories = disk::list("/proc".as_ref()).unwrap_or_default();
        directories.into_iter().map(Self).filter(move |process| {
            fs::read(process.0.join("comm")).is_ok_and(|name| name.starts_with(prefix.as_bytes()))
        })
    }

    /// Whether it is the node's own, and not that of a cluster that is hosted in pods.
    pub fn has_node_network(&self) -> bool {
        self.link("ns/net") == Self::with_id(1).link("ns/net")
    }

    /// Whether it has exactly this name, and belongs to the unit.
    pub fn is(&self, name: &str, unit: &str) -> bool {
        let read = |file| fs::read_to_string(self.0.join(file)).unwrap_or_default();
        read("comm").trim_end() == name
            && read("cgroup").split(['/', '\n']).any(|part| part == unit)
    }

    /// The checksum of the program that it runs, which only root may read.
    pub fn program(&self) -> Option<Checksum> {
        Checksum::of_reader(fs::File::open(self.0.join("exe")).ok()?).ok()
    }

    pub fn link(&self, name: &str) -> Option<PathBuf> {
        fs::read_link(self.0.join(name)).ok()
    }

    /// Where a path that the process was given is for us.
    pub fn resolve(&self, path: &str) -> PathBuf {
        match path.strip_prefix('/') {
            Some(relative) => self.0.join("root").join(relative),
            None => self.0.join("cwd").join(path),
        }
    }

    fn words(&self, file: &str) -> Vec<String> {
        let bytes = fs::read(self.0.join(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .split('\0')
            .map(String::from)
            .collect()
    }

    /// The last value of `--NAME=VALUE` or `--NAME VALUE`.
    pub fn flag(&self, flag: &str) -> Option<String> {
        let words = self.words("cmdline");
        let mut values =
            words
                .iter()
                .enumerate()
                .filter_map(|(index, word)| match word.strip_prefix(flag)? {
                    "" => words.get(index + 1).map(String::as_str),
                    rest => rest.strip_prefix('='),
                });
        values.next_back().map(String::from)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let value = |word: &String| Some(word.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        self.words("environ").iter().find_map(value)
    }

    /// The paths of the Unix sockets that it serves.
    pub fn sockets(&self) -> BTreeSet<String> {
        let files = disk::list(&self.0.join("fd")).unwrap_or_default();
        let open: BTreeSet<_> = files.iter().flat_map(fs::read_link).collect();
        let table = fs::read(self.0.join("net/unix")).unwrap_or_default();
        let own = |line: &str| {
            let mut columns = line.split_whitespace().skip(6);
            let link = PathBuf::from(format!("socket:[{}]", columns.next()?));
            Some(columns.next().filter(|_| open.contains(&link))?.to_owned())
        };
        String::from_utf8_lossy(&table)
            .lines()
            .filter_map(own)
            .collect()
    }
}
