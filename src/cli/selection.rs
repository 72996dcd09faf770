//! Which recipes or outputs a command acts on: those that are named, or else the project's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Context;
use crate::build::own;
use crate::build::pipeline::RecipeFile;
use crate::build::project::{self, Project};
use crate::extension::own_files::is_output;
use crate::extension::sums::SUMS_FILE;
use crate::extension::{audit, file_names, manifest};
use crate::recipe;
use crate::remote::registry::Reference;
use crate::support::error::{Error, Result, error};
use crate::support::names::ExtensionName;
use crate::support::{disk, text};

/// With none named, the project's recipes, or the only recipe in the working directory.
pub fn recipes(named: &[PathBuf], lock: Option<&Path>, cli: &Context) -> Result<Vec<RecipeFile>> {
    let paths = match (named, cli.project()) {
        ([], Some(project)) => project.recipes()?,
        ([], None) => vec![only_recipe()?],
        _ => named.to_vec(),
    };
    let with_lock = |path: PathBuf| {
        let of_project = match (lock, cli.project()) {
            (Some(_), _) => None,
            (None, Some(project)) if named.is_empty() || project.lists(&path)? => {
                Some(project.lock.clone())
            }
            (None, _) => lock_from_elsewhere(&path)?,
        };
        Ok(recipe_file(path, lock, of_project))
    };
    paths.into_iter().map(with_lock).collect()
}

fn recipe_file(path: PathBuf, flag: Option<&Path>, of_project: Option<PathBuf>) -> RecipeFile {
    let beside = path.with_extension("lock");
    let (lock, former_lock) = match (flag, of_project) {
        (Some(flag), _) => (flag.to_owned(), None),
        (None, Some(of_project)) => (of_project, Some(beside)),
        (None, None) => (beside, None),
    };
    RecipeFile {
        path,
        lock,
        former_lock,
    }
}

/// A project's recipe uses the project's lock, wherever the command runs.
fn lock_from_elsewhere(recipe: &Path) -> Result<Option<PathBuf>> {
    match Project::find(disk::parent(recipe))? {
        Some(project) if project.lists(recipe)? => Ok(Some(project.lock)),
        _ => Ok(None),
    }
}

/// The recipes of the working directory's project, and of the projects that hold the `named` recipes.
pub fn neighbours(
    named: &[PathBuf],
    lock: Option<&Path>,
    cli: &Context,
) -> Result<Vec<RecipeFile>> {
    let mut homes = Vec::new();
    for recipe in named {
        homes.extend(Project::find(disk::parent(recipe))?);
    }
    let mut files = BTreeMap::new();
    for project in homes.iter().chain(cli.project()) {
        for path in project.listed()? {
            let file = recipe_file(path, lock, Some(project.lock.clone()));
            files.insert(disk::through_links(&file.path), file);
        }
    }
    Ok(files.into_values().collect())
}

fn only_recipe() -> Result<PathBuf> {
    let listed = disk::list(Path::new("."))?;
    let names = listed.iter().filter_map(|path| path.file_name());
    let found: Vec<_> = names.map(Path::new).filter(looks_like_recipe).collect();
    let project = project::FILE_NAME;
    match found[..] {
        [only] => Ok(only.to_owned()),
        [] => Err(
            error!("no recipe is named, and there is neither a recipe here nor a {project}")
                .hint("name a recipe, or write one with `nodegraft init`"),
        ),
        _ => Err(error!(
            "no recipe is named, and there are several here: {}",
            text::list(found.iter().map(|path| path.display()))
        )
        .hint(format!(
            "name some, or list them in a {project}: `recipes = [\"*.yaml\"]`"
        ))),
    }
}

/// The file is not parsed, so that a recipe with a mistake is found too, and its mistake is shown.
fn looks_like_recipe(path: &&Path) -> bool {
    let is_yaml = matches!(path.extension(), Some(ending) if ending == "yaml" || ending == "yml");
    let is_first_key = |line: &str| line.starts_with("schema:") || line.starts_with("extends:");
    is_yaml
        && path.is_file()
        && text::read_file(path, recipe::MAX_FILE_SIZE)
            .is_ok_and(|file| file.text.lines().any(is_first_key))
}

/// The directory that receives an output for each recipe.
pub fn output_directory(named: Option<&Path>, cli: &Context) -> PathBuf {
    let of_project = cli.project().map(|project| project.output.as_path());
    named.or(of_project).unwrap_or("output".as_ref()).to_owned()
}

/// The outputs that a command acts on. There is at least one.
pub struct Outputs {
    pub paths: Vec<PathBuf>,
    /// False for one output that was named itself, whose result and destination need no pool's name.
    pub is_set: bool,
    /// The files with the RuntimeClasses of all pools, each of which lies beside some of the outputs.
    pub classes: Vec<PathBuf>,
}

/// With none named, the output of each of [`recipes`]. A directory of pools stands for each of them,
/// and anything else for itself.
pub fn outputs(named: &[PathBuf], cli: &Context) -> Result<Outputs> {
    let (mut paths, mut classes) = (Vec::new(), Vec::new());
    for path in named {
        let pools = pools_in(path)?;
        if !pools.is_empty() {
            paths.extend(pools);
            classes.push(path.join(own::CLUSTER_CLASSES));
        } else if named.len() > 1 && own::is_cluster_classes(path) {
            // A shell's `output/*` brings the pools' RuntimeClasses along.
            classes.push(path.clone());
        } else {
            paths.push(path.clone());
        }
    }
    if named.is_empty() {
        paths = built_outputs(cli)?;
        classes.push(output_directory(None, cli).join(own::CLUSTER_CLASSES));
    } else if paths.is_empty() {
        paths = named.to_vec();
    }
    classes.retain(|path| path.exists());
    Ok(Outputs {
        is_set: named.len() != 1 || paths != named,
        paths,
        classes,
    })
}

/// The output of each recipe. Those of pools that have left the project are not among them.
fn built_outputs(cli: &Context) -> Result<Vec<PathBuf>> {
    let directory = output_directory(None, cli);
    let output_of = |file: &RecipeFile| {
        let name = recipe::load(&file.path, &[])?.name;
        let output = directory.join(&*name);
        let reason = match own::manifest_of(&output) {
            _ if !output.exists() => format!("there is no {}", output.display()),
            Some(other) if other.name != name => {
                format!("{} holds `{}`", output.display(), other.name)
            }
            _ => return Ok(output),
        };
        Err(
            error!("{} has not been built: {reason}", file.path.display())
                .hint("run `nodegraft build`, or name the outputs"),
        )
    };
    recipes(&[], None, cli)?.iter().map(output_of).collect()
}

/// The outputs directly in `directory`, unless it is one itself.
fn pools_in(directory: &Path) -> Result<Vec<PathBuf>> {
    if !directory.is_dir() || is_meant_as_output(directory) {
        return Ok(Vec::new());
    }
    let mut pools = disk::list(directory)?;
    pools.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.parse::<ExtensionName>().is_ok() && is_meant_as_output(path)
    });
    Ok(pools)
}

/// A damaged output counts too, so that it is refused and not passed over.
fn is_meant_as_output(directory: &Path) -> bool {
    let marks = [manifest::FILE_NAME, SUMS_FILE, file_names::NODE_LABELS];
    marks.iter().any(|name| directory.join(name).is_file())
}

/// Whether the last argument of `push` or `publish` is one more thing to send, so that the
/// destination is missing.
pub fn lacks_destination(others: &[PathBuf], last: &Path) -> Result<bool> {
    let holds_pools = others.is_empty() && pools_in(last)?.iter().any(|pool| is_output(pool));
    Ok(holds_pools || is_output(last) || own::is_cluster_classes(last))
}

impl Outputs {
    /// Runs `work` on every output, also after one has failed, and reports all failures together.
    pub fn try_each<T>(&self, mut work: impl FnMut(&Path) -> Result<T>) -> Result<Vec<T>> {
        all_or_failures(self.paths.iter().map(|path| (&**path, work(path))))
    }

    /// Verifies every output directory, and returns it with its extension's name, which no two may share.
    pub fn verified(&self) -> Result<Vec<(&Path, ExtensionName)>> {
        let names = self.try_each(|path| {
            let manifest = audit::check_directory(path, None, None)?.manifest;
            let name = manifest.map(|manifest| manifest.name);
            name.ok_or_else(|| error!("{} has no manifest", path.display()))
        })?;
        let mut pools: Vec<(&Path, ExtensionName)> = Vec::new();
        for (path, name) in self.paths.iter().zip(names) {
            if let Some((twin, _)) = pools.iter().find(|(_, known)| *known == name) {
                let (twin, path) = (twin.display(), path.display());
                return Err(error!("{twin} and {path} are both `{name}`").hint("name one of them"));
            }
            pools.push((path, name));
        }
        Ok(pools)
    }

    /// Each output of a set has a repository of its own below `reference`, with the same tag.
    pub fn repository_for(&self, name: &ExtensionName, reference: &Reference) -> Result<Reference> {
        if !self.is_set {
            return Ok(reference.clone());
        }
        if reference.digest.is_some() {
            return Err(
                error!("{reference} has a digest, which fits one output at most")
                    .hint("name a tag, or only the repository"),
            );
        }
        let mut own: Reference = format!("{}/{name}", reference.name()).parse()?;
        own.tag = reference.tag.clone();
        Ok(own)
    }
}

/// The values of all results, or else an error with each distinct failure.
pub fn all_or_failures<'a, T>(
    results: impl Iterator<Item = (&'a Path, Result<T>)>,
) -> Result<Vec<T>> {
    let (mut values, mut failed, mut failures) = (Vec::new(), Vec::new(), Vec::<Error>::new());
    for (path, result) in results {
        match result {
            Ok(value) => values.push(value),
            Err(failure) => {
                failed.push(path.display());
                // A mistake in a recipe that several extend is shown once.
                let as_json = |error: &Error| serde_json::json!(error);
                if !failures
                    .iter()
                    .map(as_json)
                    .any(|known| known == as_json(&failure))
                {
                    failures.push(failure);
                }
            }
        }
    }
    match (failed.len(), values.len()) {
        (0, _) => Ok(values),
        (1, 0) => Err(failures.remove(0)),
        (count, others) => {
            let (total, names) = (count + others, text::list(failed));
            Err(error!("{count} of {total} failed: {names}").with_findings(failures))
        }
    }
}
