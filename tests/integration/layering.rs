//! Imports in `src/` point one way: down the list of areas, and in no circle between files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// An area may import only from those after it.
const AREAS: [&str; 11] = [
    "cli",
    "build",
    "deliver",
    "node",
    "wiring",
    "extension",
    "target",
    "recipe",
    "remote",
    "image",
    "support",
];

/// A path of Rust, such as `["crate", "image", "tree"]`.
type RustPath = Vec<String>;

/// For each file, by its module's path, the other files that define something it uses.
type Imports = BTreeMap<RustPath, BTreeSet<RustPath>>;

/// The paths that one file mentions, outside its tests.
#[derive(Default)]
struct Mentions {
    /// The names that `use` brings in. A re-export alone does not count as a use.
    bound: BTreeMap<String, RustPath>,
    used: Vec<RustPath>,
}

impl Mentions {
    fn scan(&mut self, stream: TokenStream) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut rest = &tokens[..];
        while let [token, after @ ..] = rest {
            rest = match token {
                TokenTree::Group(group) if group.to_string() == "[cfg (test)]" => after_item(after),
                TokenTree::Group(group) => {
                    self.scan(group.stream());
                    after
                }
                TokenTree::Ident(word) if word == "use" && is_name(after.first()) => {
                    let is_reexport = is_public(&tokens[..tokens.len() - rest.len()]);
                    self.bind(&[], after, is_reexport);
                    after_item(after)
                }
                TokenTree::Ident(_) => {
                    let (path, after_path) = leading_path(rest);
                    self.used.push(path);
                    after_path
                }
                // What follows a dot is a field or a method, never a path.
                TokenTree::Punct(dot) if dot.as_char() == '.' && is_name(after.first()) => {
                    &after[1..]
                }
                _ => after,
            };
        }
    }

    fn bind(&mut self, prefix: &[String], tokens: &[TokenTree], is_reexport: bool) {
        let (written, rest) = leading_path(tokens);
        let mut path = [prefix, &written].concat();
        if let [TokenTree::Group(group), ..] = rest {
            let inner: Vec<_> = group.stream().into_iter().collect();
            for item in inner.split(|token| token.to_string() == ",") {
                if !item.is_empty() {
                    self.bind(&path, item, is_reexport);
                }
            }
            return;
        }
        path.pop_if(|last| last == "self");
        let name = match rest {
            [word, name, ..] if word.to_string() == "as" => name.to_string(),
            _ => path.last().unwrap().clone(),
        };
        if !is_reexport {
            self.used.push(path.clone());
        }
        self.bound.insert(name, path);
    }
}

fn is_name(token: Option<&TokenTree>) -> bool {
    matches!(token, Some(TokenTree::Ident(_)))
}

fn is_public(before: &[TokenTree]) -> bool {
    let mut last_two = before.iter().rev().take(2);
    last_two.any(|token| token.to_string() == "pub")
}

/// Splits `a::b::` or `a::b` from the tokens that follow it.
fn leading_path(mut tokens: &[TokenTree]) -> (RustPath, &[TokenTree]) {
    let mut path = Vec::new();
    while let [TokenTree::Ident(name), after @ ..] = tokens {
        path.push(name.to_string());
        match after {
            [first, second, after @ ..] if format!("{first}{second}") == "::" => tokens = after,
            _ => return (path, after),
        }
    }
    (path, tokens)
}

fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let end = tokens.iter().position(|token| match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        other => other.to_string() == ";",
    });
    &tokens[end.map_or(tokens.len(), |end| end + 1)..]
}

struct Crate(BTreeMap<RustPath, Mentions>);

impl Crate {
    fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let modules = files.into_iter().map(|(name, text)| {
            let name = name.trim_end_matches(".rs").trim_end_matches("/mod");
            let mut mentions = Mentions::default();
            mentions.scan(text.parse().unwrap());
            (name.split('/').map(str::to_owned).collect(), mentions)
        });
        Self(modules.collect())
    }

    /// The module that `path` leads to from `start`, and whether it names an item in that module.
    fn resolve(&self, start: &RustPath, path: &[String]) -> (RustPath, bool) {
        let mut module = start.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(name)].concat();
            let bound = self.0.get(&module).and_then(|own| own.bound.get(name));
            match (name.as_str(), bound) {
                ("crate", _) => module.clear(),
                ("super", _) => drop(module.pop()),
                ("self", _) => {}
                _ if self.0.contains_key(&child) && (bound.is_none() || index + 1 < path.len()) => {
                    module = child;
                }
                (_, Some(target)) if target[0] != *name || self.0.contains_key(&child) => {
                    if target[0] == *name {
                        return self.resolve(&child, &target[1..]);
                    }
                    return self.resolve(&module, &[target, &path[index + 1..]].concat());
                }
                _ => return (module, true),
            }
        }
        (module, false)
    }

    fn imports(&self) -> Imports {
        let of_file = |(module, mentions): (&RustPath, &Mentions)| {
            let resolved = mentions.used.iter().map(|path| self.resolve(module, path));
            let others = resolved.filter(|(other, is_item)| *is_item && other != module);
            (module.clone(), others.map(|(other, _)| other).collect())
        };
        self.0.iter().map(of_file).collect()
    }
}

fn upward_imports(imports: &Imports) -> Vec<String> {
    let level = |module: &RustPath| AREAS.iter().position(|area| *area == module[0]).unwrap();
    let mut found = Vec::new();
    for (module, others) in imports {
        for other in others.iter().filter(|other| level(other) < level(module)) {
            found.push(format!("{} -> {}", module.join("/"), other.join("/")));
        }
    }
    found
}

/// The shortest circle through each file that is in one, each circle once.
fn circles(imports: &Imports) -> Vec<String> {
    let mut found = BTreeSet::new();
    for start in imports.keys() {
        let mut seen = BTreeSet::new();
        let mut routes = std::collections::VecDeque::from([vec![start]]);
        while let Some(mut route) = routes.pop_front() {
            let next = &imports[*route.last().unwrap()];
            if next.contains(start) {
                let first = (0..route.len()).min_by_key(|&index| route[index]).unwrap();
                route.rotate_left(first);
                let names: Vec<_> = route.iter().map(|module| module.join("/")).collect();
                found.insert(names.join(" -> "));
                break;
            }
            for other in next.iter().filter(|other| seen.insert(*other)) {
                routes.push_back([&route[..], &[other]].concat());
            }
        }
    }
    found.into_iter().collect()
}

fn read_sources(root: &Path, directory: &Path, files: &mut BTreeMap<String, String>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.file_stem().is_some_and(|stem| stem == "tests") {
            continue;
        }
        if path.is_dir() {
            read_sources(root, &path, files);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            files.insert(name.to_owned(), fs::read_to_string(&path).unwrap());
        }
    }
}

#[test]
fn imports_point_down_the_areas_and_form_no_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = BTreeMap::new();
    for area in AREAS {
        read_sources(&root, &root.join(area), &mut files);
    }
    let imports = Crate::of(files.iter().map(|(name, text)| (&**name, &**text))).imports();
    let faults = [upward_imports(&imports), circles(&imports)].concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn an_upward_import_and_a_circle_are_found_through_a_reexport() {
    let imports = Crate::of([
        ("cli/mod.rs", "pub use print::Console;"),
        (
            "cli/print.rs",
            "use crate::image::{self}; fn f() { image::tree::walk() }",
        ),
        ("image/mod.rs", ""),
        ("image/tree.rs", "fn walk() { show!(crate::cli::Console) }"),
        (
            "image/store.rs",
            "#[cfg(test)] mod tests { use crate::cli::Console; }",
        ),
    ])
    .imports();
    assert_eq!(upward_imports(&imports), ["image/tree -> cli/print"]);
    assert_eq!(circles(&imports), ["cli/print -> image/tree"]);
}
