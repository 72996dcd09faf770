//! Seeded trees that reach the corners of both image formats, and a plain model to compare them by.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::{Item, Project, noise, sha256, tar};

/// Every generated path starts with this.
pub const TOP: &str = "usr/share/generated";
pub const BLOCK: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Directory,
    File {
        mode: u32,
        sha256: String,
        /// Of the names that are hard links to this file, the one that sorts first.
        first_name: String,
    },
    Symlink(String),
}

/// What lies in [`TOP`], by relative path.
pub type Model = BTreeMap<String, Seen>;

/// Names the first path that differs, since a whole model is too long to read.
#[track_caller]
pub fn assert_same(actual: &Model, expected: &Model, reader: &str) {
    for path in expected.keys().chain(actual.keys()) {
        assert_eq!(actual.get(path), expected.get(path), "{reader}: {path}");
    }
}

/// Builds a model from members in any order, whose hard links follow their files.
#[derive(Default)]
pub struct Modeller {
    model: Model,
}

impl Modeller {
    pub fn add(&mut self, path: &str, seen: Seen) {
        let path = path.trim_matches('/');
        if path.starts_with(TOP) {
            self.model.insert(path.to_owned(), seen);
        }
    }

    /// Files with one `inode` are hard links of each other.
    pub fn file(&mut self, path: &str, mode: u32, sha256: String, inode: impl ToString) {
        let (mode, first_name) = (mode & 0o7777, inode.to_string());
        self.add(
            path,
            Seen::File {
                mode,
                sha256,
                first_name,
            },
        );
    }

    pub fn hard_link(&mut self, path: &str, target: &str) {
        self.add(path, self.model[target].clone());
    }

    pub fn finish(mut self) -> Model {
        let mut least = BTreeMap::new();
        for (path, seen) in &mut self.model {
            if let Seen::File { first_name, .. } = seen {
                *first_name = least
                    .entry(first_name.clone())
                    .or_insert(path.clone())
                    .clone();
            }
        }
        self.model
    }
}

/// For a reader that cannot tell a hard link from a copy.
pub fn without_hard_links(mut model: Model) -> Model {
    for (path, seen) in &mut model {
        if let Seen::File { first_name, .. } = seen {
            first_name.clone_from(path);
        }
    }
    model
}

#[derive(Clone, Copy)]
pub struct Shape {
    /// How many entries the largest directory has.
    pub crowd: usize,
    pub longest_link_target: usize,
}

impl Shape {
    pub const USUAL: Self = Self {
        crowd: 700,
        longest_link_target: usize::MAX,
    };
}

/// Writes a tree and a recipe for it with this `outputs` into the project.
pub fn prepare(project: &Project, seed: u64, shape: Shape, outputs: &str) -> Model {
    let mut generator = Generator {
        random: StdRng::seed_from_u64(seed),
        items: vec![Item::directory(TOP)],
    };
    generator.fill(shape.crowd);
    generator
        .items
        .retain(|item| !item.kind.is_symlink() || item.data.len() <= shape.longest_link_target);
    project.write("tree.tar", tar(&generator.items));
    project.recipe(&format!(
        "sources: {{tree: {{path: tree.tar}}}}\noutputs: {outputs}"
    ));
    let mut modeller = Modeller::default();
    for Item {
        name,
        kind,
        mode,
        data,
    } in generator.items
    {
        match kind {
            tar::EntryType::Directory => modeller.add(&name, Seen::Directory),
            tar::EntryType::Symlink => {
                modeller.add(&name, Seen::Symlink(String::from_utf8(data).unwrap()))
            }
            tar::EntryType::Link => modeller.hard_link(&name, str::from_utf8(&data).unwrap()),
            _ => modeller.file(&name, mode, sha256(data), &name),
        }
    }
    modeller.finish()
}

struct Generator {
    random: StdRng,
    items: Vec<Item>,
}

impl Generator {
    fn fill(&mut self, crowd: usize) {
        let mut directories = vec![TOP.to_owned()];
        for _ in 0..12 {
            let name = self.name_in(&directories);
            self.items.push(Item::directory(&name));
            directories.push(name);
        }
        let edges = [
            0,
            1,
            511,
            512,
            513,
            4096,
            BLOCK - 1,
            BLOCK,
            BLOCK + 1,
            2 * BLOCK,
            3 * BLOCK + 7,
        ];
        for size in edges {
            self.add_file(&directories, size);
        }
        for _ in 0..30 {
            let size = 1 << self.random.gen_range(0..19);
            let size = self.random.gen_range(0..size);
            self.add_file(&directories, size);
        }
        self.add_blocks_of_each_kind();
        let files: Vec<_> = self
            .items
            .iter()
            .filter(|item| item.kind.is_file())
            .cloned()
            .collect();
        for _ in 0..8 {
            let file = files.choose(&mut self.random).unwrap();
            let [copy, link] = [(); 2].map(|()| self.name_in(&directories));
            self.items.push(Item::file(&copy, &file.data));
            self.items.push(Item::hard_link(&link, &file.name));
            let target = format!(
                "/{}{}",
                "./".repeat(self.random.gen_range(0..200)),
                file.name
            );
            let symlink = self.name_in(&directories);
            self.items.push(Item::symlink(&symlink, &target));
        }
        self.add_names_at_the_limits();
        self.add_crowd(crowd, &files[0].name);
    }

    /// A new name. Its characters sort on both sides of `/`, and some need quoting or several bytes.
    fn name_in(&mut self, directories: &[String]) -> String {
        let characters: Vec<_> = "abzAZ09-._ +=\\\"'é世".chars().collect();
        let limit = *[1, 8, 8, 30, 90, 245].choose(&mut self.random).unwrap();
        let mut name = String::new();
        while name.len() < limit {
            name.push(*characters.choose(&mut self.random).unwrap());
        }
        let directory = directories.choose(&mut self.random).unwrap();
        format!("{directory}/{name}~{}", self.items.len())
    }

    fn add_file(&mut self, directories: &[String], size: usize) {
        let name = self.name_in(directories);
        let mut bytes = Vec::new();
        while bytes.len() < size {
            let kind = self.random.gen_range(0..3);
            bytes.extend(self.bytes(kind, BLOCK.min(size - bytes.len())));
        }
        let mode = *[0o644, 0o755, 0o600, 0o444]
            .choose(&mut self.random)
            .unwrap();
        self.items.push(Item::file(&name, bytes).mode(mode));
    }

    /// Zeros, text or noise.
    fn bytes(&mut self, kind: u8, size: usize) -> Vec<u8> {
        let seed = self.random.r#gen();
        match kind {
            0 => vec![0; size],
            1 => format!("line {seed}\n").repeat(size / 7 + 1).as_bytes()[..size].to_vec(),
            _ => noise(seed, size),
        }
    }

    /// Writes files that have each kind of content as a first block and as a short last block.
    fn add_blocks_of_each_kind(&mut self) {
        for (first, last) in [(0, 0), (0, 2), (1, 0), (2, 1)] {
            let bytes = [self.bytes(first, BLOCK), self.bytes(last, 1000)].concat();
            self.items
                .push(Item::file(&format!("{TOP}/blocks-{first}-{last}"), bytes));
        }
    }

    /// The lengths lie around tar's limit of 100 bytes, a pax record's third digit, and Linux's limit of 255.
    fn add_names_at_the_limits(&mut self) {
        let room = |total: usize| total - TOP.len() - 1;
        for length in [room(99), room(100), room(101), 255] {
            let [file, directory] = ["f", "d"].map(|c| format!("{TOP}/{}", c.repeat(length)));
            self.items.push(Item::file(&file, "limit"));
            self.items.push(Item::directory(&directory));
        }
        for length in [100, 101, 255, 4095].into_iter().chain(983..989) {
            let target = format!(".{}", "/".repeat(length - 1));
            self.items
                .push(Item::symlink(&format!("{TOP}/link-{length}"), &target));
        }
    }

    /// Its last entry is a hard link to `far`, whose inode number is far from its neighbours'.
    fn add_crowd(&mut self, count: usize, far: &str) {
        let crowd = [format!("{TOP}/crowd")];
        self.items.push(Item::directory(&crowd[0]));
        for number in 0..count {
            let name = self.name_in(&crowd);
            self.items.push(match number % 50 {
                0 => Item::directory(&name),
                _ => Item::file(&name, number.to_string()),
            });
        }
        self.items
            .push(Item::hard_link(&format!("{TOP}/crowd/鼎"), far));
    }
}
