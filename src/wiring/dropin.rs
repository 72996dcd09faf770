//! Reads containerd configuration files into settings that any schema can take.

use std::sync::Arc;

use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::syntax;
use crate::recipe::{LocalPath, Recipe};
use crate::support::error::{Context, Located, Location, Result, SourceText, error};
use crate::support::secrets::redact_dropin;
use crate::support::text;
use crate::target::containerd_keys::{self, ContainerdKey, Schema, ValueType};

const MAX_SIZE: u64 = 1 << 20;

/// One key of containerd's configuration, and its value.
#[derive(Clone, Debug)]
pub struct ContainerdSetting {
    /// The key's path as it was written, except that a plugin has its full name.
    pub path: Vec<String>,
    pub value: Value,
    pub at: Location,
    /// The key that containerd knows under `path`, and the first schema in which it has that path.
    pub known: Option<(&'static ContainerdKey, Schema)>,
    /// The schema that the setting's file declares. A file of version 1, or of none, declares no schema.
    pub declared: Option<Schema>,
}

impl ContainerdSetting {
    pub fn new(path: Vec<String>, mut value: Value, at: Location) -> Self {
        let find = |schema| Some((ContainerdKey::find(schema, &path)?, schema));
        let known = Schema::ALL.into_iter().find_map(find);
        // containerd 1.x takes no integer for a float.
        let takes_float = known.is_some_and(|(key, _)| key.value_type == ValueType::Number);
        if takes_float && let Value::Integer(whole) = value {
            value = Value::Float(whole as f64);
        }
        Self {
            path,
            value,
            at,
            known,
            declared: None,
        }
    }

    /// The key's path in `schema`, if that has the key. An unknown key has the same path in every schema.
    pub fn path_in(&self, schema: Schema) -> Option<Vec<String>> {
        match self.known {
            Some((key, from)) => key.translate(&self.path, from, schema),
            None => Some(self.path.clone()),
        }
    }

    /// The last part of the key's path.
    pub fn name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// Whether the key is known, and its path ends in these words. `*` matches any one part.
    pub fn is(&self, ending: &str) -> bool {
        let mut keys = self.path.iter().rev();
        let matches = |wanted| {
            keys.next()
                .is_some_and(|key| wanted == "*" || wanted == key)
        };
        self.known.is_some() && ending.rsplit(' ').all(matches)
    }

    /// The handler in whose table the key lies.
    pub fn runtime(&self) -> Option<&str> {
        match self.path.as_slice() {
            [_, _, _, runtimes, handler, _, ..] if runtimes == "runtimes" => Some(handler),
            _ => None,
        }
    }

    pub fn lists_plugins(&self) -> bool {
        self.is("disabled_plugins") || self.is("required_plugins")
    }

    pub fn is_secret(&self) -> bool {
        ["password", "auth", "identitytoken", "registry headers *"]
            .iter()
            .any(|ending| self.is(ending))
    }

    /// The key's path as TOML spells it.
    pub fn dotted(&self) -> String {
        syntax::path(&self.path)
    }

    pub fn dotted_in(&self, schema: Schema) -> Option<String> {
        self.path_in(schema).map(|path| syntax::path(&path))
    }

    /// Whether the setting takes effect in `schema`.
    pub fn holds_in(&self, schema: Schema) -> bool {
        self.path_in(schema).is_some() || self.is_one_cni_directory()
    }

    /// A list of one CNI directory takes effect on every release, as `bin_dir`.
    pub fn is_one_cni_directory(&self) -> bool {
        let is_short = |directories: &Vec<Value>| directories.len() <= 1;
        self.is("cni bin_dirs") && self.value.as_array().is_some_and(is_short)
    }

    /// The key's path in each schema, which is the same in whichever schema the key was written.
    pub fn paths(&self) -> [Option<Vec<String>>; 3] {
        Schema::ALL.map(|schema| self.path_in(schema))
    }
}

/// Everything that a recipe sets in containerd's configuration, apart from its handlers.
#[derive(Default)]
pub struct DropIns {
    /// Of two settings with the same key, the later one wins.
    pub settings: Vec<ContainerdSetting>,
    /// The tables under `plugins`, by their full names.
    pub plugins: Vec<Located<String>>,
}

/// Reads the recipe's drop-ins in order, and then its `enable_selinux`.
pub fn read_all(recipe: &Recipe) -> Result<DropIns> {
    let mut all = DropIns::default();
    for file in &recipe.containerd.dropins {
        all.read(file)?;
    }
    if let Some(enable) = &recipe.containerd.enable_selinux {
        let path = ["plugins", containerd_keys::CRI, "enable_selinux"].map(String::from);
        let setting = ContainerdSetting::new(path.into(), enable.value.into(), enable.at.clone());
        all.settings.push(setting);
    }
    Ok(all)
}

impl DropIns {
    pub fn read(&mut self, dropin: &LocalPath) -> Result<()> {
        let file = text::read_file(&dropin.resolved, MAX_SIZE).at(&dropin.at)?;
        let whole = Location {
            file: Arc::new(SourceText {
                path: file.path.clone(),
                text: redact_dropin(&file.text),
            }),
            span: 0..0,
        };
        let invalid = |fault: toml::de::Error| {
            let span = fault.span().unwrap_or(0..0);
            let name = &dropin.written;
            error!("the drop-in {name} is not valid TOML: {}", fault.message())
                .at(&Location {
                    span,
                    ..whole.clone()
                })
                .hint("write it as a containerd configuration file")
        };
        let places = DeTable::parse(&file.text).map_err(invalid)?;
        let values: Table = file.text.parse().map_err(invalid)?;

        let first = self.settings.len();
        self.add_table(&[], &values, places.get_ref(), &whole);
        let mut settings = self.settings.split_off(first);
        let version = settings
            .extract_if(.., |setting| setting.path == ["version"])
            .last();
        let declared = version.map(declared_schema).transpose()?.flatten();
        settings.sort_by_key(|setting| setting.at.span.start);
        for setting in settings {
            self.settings.push(ContainerdSetting {
                declared,
                ..setting
            });
        }
        Ok(())
    }

    /// Adds the keys below `table`. `places` is the same table with the position of each key.
    fn add_table(
        &mut self,
        table: &[String],
        values: &Table,
        places: &DeTable<'_>,
        whole: &Location,
    ) {
        for (key, place) in places {
            let name: &str = key.get_ref();
            let Some(value) = values.get(name) else {
                continue;
            };
            let at = Location {
                span: key.span(),
                ..whole.clone()
            };
            let mut name = name.to_owned();
            if table == ["plugins"] {
                lengthen_plugin_name(&mut name);
                let (value, at) = (name.clone(), at.clone());
                self.plugins.push(Located { value, at });
            }
            let path = [table, &[name]].concat();
            if let (Value::Table(values), DeValue::Table(places)) = (value, place.get_ref()) {
                self.add_table(&path, values, places, whole);
                continue;
            }
            let mut setting = ContainerdSetting::new(path, value.clone(), at);
            if setting.lists_plugins()
                && let Value::Array(plugins) = &mut setting.value
            {
                for plugin in plugins {
                    if let Value::String(name) = plugin {
                        lengthen_plugin_name(name);
                    }
                }
            }
            self.settings.push(setting);
        }
    }
}

fn lengthen_plugin_name(plugin: &mut String) {
    if let Some(long) = containerd_keys::long_plugin_name(plugin) {
        *plugin = long.to_owned();
    }
}

/// Like a file without a `version`, one of version 1 may name its keys as any schema does.
fn declared_schema(version: ContainerdSetting) -> Result<Option<Schema>> {
    match version.value.as_integer() {
        Some(1) => Ok(None),
        Some(2) => Ok(Some(Schema::V2)),
        Some(3) => Ok(Some(Schema::V3)),
        Some(4) => Ok(Some(Schema::V4)),
        _ => Err(error!(
            "containerd has no configuration `version` {}",
            version.value
        )
        .at(&version.at)
        .hint("write `version = 2` or `version = 3`")),
    }
}

/// What the recipe, or else the last drop-in that has it, gives `enable_selinux`.
/// A drop-in that cannot be read is ignored, because other checks report it.
pub fn enable_selinux(recipe: &Recipe) -> Option<Located<bool>> {
    recipe.containerd.enable_selinux.clone().or_else(|| {
        let settings = read_all(recipe).ok()?.settings;
        let last = settings
            .into_iter()
            .rfind(|setting| setting.is("enable_selinux"))?;
        let (value, at) = (last.value.as_bool()?, last.at);
        Some(Located { value, at })
    })
}
