//! The table of keys as a JSON Schema.

use serde_json::{Map, Value, json};

use super::keys::{RECIPE, SCHEMA};
use super::shape::{FALSE_WORDS, Key, Shape, TRUE_WORDS};

/// Describes one file. Since a file may extend another or be extended, a key may be missing or
/// `null` wherever maps merge.
pub fn json_schema() -> Value {
    let mut schema = of_shape(&RECIPE);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("nodegraft recipe");
    schema["properties"]["schema"]["enum"] = json!([SCHEMA.parse::<u32>().ok(), SCHEMA, null]);
    schema
}

fn of_shape(shape: &Shape) -> Value {
    match shape {
        Shape::Text(examples) => {
            let mut schema = json!({"type": ["string", "number", "boolean"]});
            if !examples.is_empty() {
                schema["examples"] = json!(examples);
            }
            schema
        }
        // The `enum` is for editors to offer.
        Shape::Word(words) => json!({"anyOf": [{"enum": words}, in_any_case(words)]}),
        Shape::Switch => {
            let words = [TRUE_WORDS, FALSE_WORDS].concat();
            json!({"anyOf": [{"type": "boolean"}, in_any_case(&words)]})
        }
        Shape::List(shape) => {
            let item = of_shape(shape);
            json!({"anyOf": [{"type": "array", "items": item}, item]})
        }
        Shape::Map(_, shape) => {
            json!({"type": "object", "additionalProperties": or_null(of_shape(shape))})
        }
        Shape::Table(keys) => {
            let properties: Map<_, _> = keys.iter().map(property).collect();
            json!({"type": "object", "properties": properties, "additionalProperties": false})
        }
        Shape::Either(scalar, map) => json!({"anyOf": [of_shape(scalar), of_shape(map)]}),
        Shape::Any => json!({}),
    }
}

fn property(key: &Key) -> (String, Value) {
    let mut schema = or_null(of_shape(&key.shape));
    schema["description"] = json!(key.doc);
    (key.name.to_owned(), schema)
}

fn or_null(mut schema: Value) -> Value {
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.push(json!({"type": "null"}));
    }
    match schema.get_mut("type") {
        Some(Value::Array(types)) => types.push(json!("null")),
        Some(one) => *one = json!([one.take(), "null"]),
        None => {}
    }
    schema
}

/// JSON Schema's patterns have no flag to ignore case.
fn in_any_case(words: &[&str]) -> Value {
    let letter = |c: char| {
        if c.is_ascii_lowercase() {
            format!("[{c}{}]", c.to_ascii_uppercase())
        } else {
            c.to_string()
        }
    };
    let word = |word: &&str| word.chars().map(letter).collect::<String>();
    let words: Vec<_> = words.iter().map(word).collect();
    json!({"type": "string", "pattern": format!("^({})$", words.join("|"))})
}
