//! Finds the credentials in a recipe's drop-ins and handlers.

use toml::Value;

use crate::recipe::Recipe;
use crate::support::error::Location;
use crate::support::secrets::{has_credential, has_secret_assignment, is_secret_parameter};
use crate::wiring::dropin::{self, ContainerdSetting};

/// A setting that puts a credential into the image.
pub struct Credential {
    pub name: String,
    pub at: Location,
    /// This is false if only the name of a variable or an argument suggests a credential.
    pub is_certain: bool,
    /// The manifest records the settings of a handler, so they cannot be kept private.
    pub is_in_manifest: bool,
}

pub fn find(recipe: &Recipe) -> Vec<Credential> {
    let mut found = Vec::new();
    let mut judge =
        |name: String, value: &Value, at: &Location, dropin: Option<&ContainerdSetting>| {
            let is_login = dropin.is_some_and(is_login);
            let is_certain = has_text(value, &|text| {
                has_credential(text) || (is_login && !text.is_empty())
            });
            if is_certain || has_text(value, &has_secret_assignment) {
                let at = at.clone();
                found.push(Credential {
                    name,
                    at,
                    is_certain,
                    is_in_manifest: dropin.is_none(),
                });
            }
        };
    // `unreadable-dropin` reports a drop-in that cannot be read.
    for setting in dropin::read_all(recipe).unwrap_or_default().settings {
        judge(
            setting.dotted(),
            &setting.value,
            &setting.at,
            Some(&setting),
        );
    }
    for handler in &recipe.handlers {
        for (key, value) in handler.options.iter().chain(&handler.containerd) {
            judge(key.clone(), &value.value, &value.at, None);
        }
        for (flag, value) in &handler.flags {
            judge(flag.clone(), &value.value.as_str().into(), &value.at, None);
        }
    }
    found
}

fn is_login(setting: &ContainerdSetting) -> bool {
    if setting.is("registry headers *") {
        return is_secret_parameter(setting.name())
            || setting.name().eq_ignore_ascii_case("cookie");
    }
    setting.is_secret()
}

fn has_text(value: &Value, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => is_wanted(text),
        Value::Array(items) => items.iter().any(|item| has_text(item, is_wanted)),
        Value::Table(table) => table.values().any(|item| has_text(item, is_wanted)),
        _ => false,
    }
}
