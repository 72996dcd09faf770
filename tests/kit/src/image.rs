//! A squashfs image as another implementation reads it.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::Path;

use backhand::{FilesystemReader, InnerNode};

#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Directory,
    File { mode: u16, bytes: Vec<u8> },
    Symlink(String),
}

/// Everything in an image, by absolute path.
#[derive(Debug, PartialEq)]
pub struct Image(pub BTreeMap<String, Found>);

impl Image {
    pub fn read(path: &Path) -> Self {
        let file = std::fs::File::open(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let reader = FilesystemReader::from_reader(BufReader::new(file)).unwrap();
        let entries = reader.files().map(|node| {
            assert_eq!(
                (node.header.uid, node.header.gid),
                (0, 0),
                "{:?}",
                node.fullpath
            );
            let found = match &node.inner {
                InnerNode::Dir(_) => Found::Directory,
                InnerNode::Symlink(link) => Found::Symlink(link.link.display().to_string()),
                InnerNode::File(file) => {
                    let mut bytes = Vec::new();
                    reader.file(file).reader().read_to_end(&mut bytes).unwrap();
                    Found::File {
                        mode: node.header.permissions & 0o7777,
                        bytes,
                    }
                }
                other => panic!("{other:?} at {:?}", node.fullpath),
            };
            (node.fullpath.display().to_string(), found)
        });
        Self(entries.collect())
    }

    #[track_caller]
    fn file(&self, path: &str) -> (u16, &[u8]) {
        match self.0.get(path) {
            Some(Found::File { mode, bytes }) => (*mode, bytes),
            _ => panic!("no file {path} among {:#?}", self.0.keys()),
        }
    }

    #[track_caller]
    pub fn bytes(&self, path: &str) -> &[u8] {
        self.file(path).1
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> &str {
        str::from_utf8(self.bytes(path)).unwrap()
    }

    #[track_caller]
    pub fn mode(&self, path: &str) -> u16 {
        self.file(path).0
    }

    /// The files and links that sources gave, a link as `PATH -> TARGET`.
    pub fn payload(&self) -> Vec<String> {
        let is_wiring =
            |path: &str| path.contains("nodegraft") || path.contains("extension-release");
        let describe = |(path, found): (&String, &Found)| match found {
            _ if is_wiring(path) => None,
            Found::Directory => None,
            Found::File { .. } => Some(path.clone()),
            Found::Symlink(target) => Some(format!("{path} -> {target}")),
        };
        self.0.iter().filter_map(describe).collect()
    }
}
