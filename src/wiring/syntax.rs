//! TOML on one line, in the spellings that every containerd's parser reads.

use toml::Value;

use crate::support::text;

/// Keys joined by dots.
pub fn path(keys: &[impl AsRef<str>]) -> String {
    let keys: Vec<_> = keys.iter().map(|each| key(each.as_ref())).collect();
    keys.join(".")
}

pub fn key(key: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if !key.is_empty() && key.chars().all(is_bare) {
        key.to_owned()
    } else {
        string(key)
    }
}

pub fn value(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => format!("[{}]", text::list(items.iter().map(self::value))),
        Value::Table(table) => {
            let pair =
                |(name, item): (&String, _)| format!("{} = {}", key(name), self::value(item));
            format!("{{{}}}", text::list(table.iter().map(pair)))
        }
        scalar => scalar.to_string(),
    }
}

/// JSON's escapes are all TOML's too, but JSON leaves DEL as it is.
fn string(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json.replace('\x7f', "\\u007F")
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::support::seeded::config())]
        #[test]
        fn any_text_stays_text_on_one_line(text in "[\\x00-\\x7fé😀]{0,12}") {
            let table = Value::Table([(text.clone(), vec![text].into())].into_iter().collect());
            let line = value(&table);
            assert!(!line.contains('\n'));
            assert_eq!(line.parse::<Value>().unwrap(), table);
        }
    }
}
