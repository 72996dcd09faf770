//! Generates the recipe reference, and verifies the published copies against the table of keys.

use super::extends::{MAX_FILE_SIZE, MAX_FILES};
use super::findings::alternatives;
use super::keys::RECIPE;
use super::shape::{Key, Role, Shape, kinds};
use super::yaml::{MAX_DEPTH, MAX_EXPANSION};
use crate::support::generated::assert_current;
use crate::support::text;

/// Each table of keys with its path, such as `sources.NAME.files[]`, outer tables first.
pub fn tables(shape: &Shape, path: &str) -> Vec<(String, &'static [Key])> {
    match shape {
        Shape::Table(keys) => {
            let inner = keys.iter().flat_map(|key| {
                let path = format!("{path}.{}", key.name);
                tables(&key.shape, path.trim_start_matches('.'))
            });
            [(path.to_owned(), *keys)]
                .into_iter()
                .chain(inner)
                .collect()
        }
        Shape::List(item) => tables(item, &format!("{path}[]")),
        Shape::Map(_, value) => tables(value, &format!("{path}.NAME")),
        Shape::Either(_, map) => tables(map, path),
        _ => Vec::new(),
    }
}

fn describe(shape: &Shape) -> String {
    match shape {
        Shape::Text(_) => "text".to_owned(),
        Shape::Word(words) => alternatives(words),
        Shape::Switch => "boolean".to_owned(),
        Shape::List(Shape::Table(_)) => "list of maps".to_owned(),
        Shape::List(item) => format!("list of {}", describe(item)),
        Shape::Map(..) | Shape::Table(_) => "map".to_owned(),
        Shape::Either(scalar, map) => format!("{} or {}", describe(scalar), describe(map)),
        Shape::Any => "any".to_owned(),
    }
}

fn section(path: &str, keys: &[Key]) -> String {
    let mut section = match path {
        "" => "### Top level\n\n".to_owned(),
        _ => format!("### `{path}`\n\n"),
    };
    let kinds = kinds(keys);
    if !kinds.is_empty() {
        section += &format!("Give exactly one of {}.\n\n", alternatives(&kinds));
    }
    section += "| key | value | meaning |\n|---|---|---|\n";
    for key in keys {
        let note = match key.role {
            Role::Required => "Required. ".to_owned(),
            Role::With(some) if some != kinds => format!("With {}. ", alternatives(some)),
            _ => String::new(),
        };
        let value = describe(&key.shape);
        section += &format!("| `{}` | {value} | {note}{} |\n", key.name, key.doc);
    }
    section
}

fn reference() -> String {
    let sections: Vec<_> = tables(&RECIPE, "")
        .iter()
        .map(|(path, keys)| section(path, keys))
        .collect();
    include_str!("reference.md")
        .replace("@KEYS@\n", &sections.join("\n"))
        .replace("@FILE_SIZE@", &text::size(MAX_FILE_SIZE))
        .replace("@DEPTH@", &MAX_DEPTH.to_string())
        .replace("@EXPANSION@", &text::size(MAX_EXPANSION))
        .replace("@FILES@", &MAX_FILES.to_string())
}

#[test]
fn the_published_reference_and_schema_are_current() {
    let schema = serde_json::to_string_pretty(&super::json_schema()).unwrap() + "\n";
    assert_current("docs/recipe.md", &reference());
    assert_current("docs/recipe.schema.json", &schema);
}
