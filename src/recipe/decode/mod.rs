//! Turns the merged nodes into the model, and validates each value.
//!
//! A function here returns `None`, or leaves a value out, only after it has added the fault to the findings.

mod files;
mod github;
mod handler;
mod host;
mod image;
mod nodes;
mod overhead;
mod placeholders;
mod registry;
mod source;
mod values;

use std::collections::BTreeSet;
use std::path::PathBuf;

use self::placeholders::Placeholders;
use self::values::{is_made_of, is_number, located_word, set_of, switch, word};
use super::digest;
use super::findings::Findings;
use super::keys::RECIPE;
use super::local::local_path;
use super::model::{
    BaseKind, BaseSpec, Containerd, OciOutput, Outputs, PerArch, Recipe, SourceDefinition,
    SysextOutput, Waiver,
};
use super::node::{Value, YamlNode};
use crate::support::arch::Arch;
use crate::support::error::{Located, Result, error};

pub fn recipe(root: &YamlNode, files: Vec<PathBuf>, default_arch: &[Arch]) -> Result<Recipe> {
    let mut findings = Findings::default();
    RECIPE.require(root, &root.at, "", &mut findings);
    let recipe = decode(root, files, default_arch, &mut findings);
    findings.finish()?;
    let recipe = recipe.ok_or_else(|| error!("the recipe is incomplete").at(&root.at))?;
    if recipe.sources.is_empty()
        && recipe.handlers.is_empty()
        && recipe.containerd.dropins.is_empty()
        && recipe.containerd.registries.is_empty()
        && recipe.host.is_empty()
    {
        return Err(error!("the recipe adds nothing to a node")
            .at(&root.at)
            .hint(
                "give it at least one of `sources`, `handlers`, `host`, `containerd.dropins` and `containerd.registries`",
            ));
    }
    Ok(recipe)
}

fn decode(
    root: &YamlNode,
    files: Vec<PathBuf>,
    default_arch: &[Arch],
    findings: &mut Findings,
) -> Option<Recipe> {
    let name = findings.field(root, "name", YamlNode::parse);
    let version = findings.field(root, "version", YamlNode::parse);
    let arch = architectures(root, default_arch, findings);
    let placeholders = |&arch: &Arch| (arch, Placeholders::new(root, arch));
    let placeholders: PerArch<_> = arch.iter().map(placeholders).collect();
    let base = root
        .get("base")
        .and_then(|node| base(node, &placeholders, findings));
    let mut sources = root
        .entries_of("sources")
        .filter_map(|(name, entry)| source::source(name, entry, &placeholders, findings))
        .collect();
    image::add_carried(&mut sources, root, &placeholders, findings);
    let handlers = handler::handlers(root, findings);
    let mut units = findings.items(root, "units", unit);
    let mut seen = BTreeSet::new();
    units.retain(|unit| seen.insert(unit.value.clone()));
    let host = host::host(root, &placeholders, findings);
    let containerd = root
        .get("containerd")
        .map(|node| containerd(node, findings));
    let nodes = nodes::nodes(root, findings);
    let allow = findings.items(root, "allow", waiver);
    let outputs = outputs(root.get("outputs"), findings);
    Some(Recipe {
        files,
        digest: digest::of(root),
        name: name?,
        version,
        arch,
        names_arch: root.get("arch").is_some(),
        base: base?,
        sources,
        handlers,
        units,
        host,
        containerd: containerd.unwrap_or_default(),
        nodes,
        allow,
        outputs,
    })
}

/// Decodes one source of a valid recipe for an architecture that the recipe need not have.
pub fn definition_for(root: &YamlNode, name: &str, arch: Arch) -> Result<SourceDefinition> {
    let mut findings = Findings::default();
    let table = root.get("sources").and_then(|sources| sources.get(name));
    let definition = table.and_then(|table| {
        let placeholders = Placeholders::new(root, arch).within(table);
        source::definition(table, &placeholders, &mut findings)
    });
    findings.finish()?;
    definition.ok_or_else(|| error!("the recipe has no source `{name}`"))
}

fn waiver(node: &YamlNode) -> Result<Located<Waiver>> {
    let (check, paths) = match node.text().split_once('=') {
        Some((check, paths)) => (check, Some(paths.trim().parse()?)),
        None => (node.text(), None),
    };
    let check = check.trim().to_ascii_lowercase();
    Ok(node.locate(Waiver { check, paths }))
}

fn architectures(root: &YamlNode, default: &[Arch], findings: &mut Findings) -> Vec<Arch> {
    match (root.get("arch"), default) {
        (Some(_), _) => set_of(root, "arch", YamlNode::parse, findings),
        (None, []) => Vec::from_iter(findings.keep(Arch::host())),
        (None, _) => Vec::from_iter(BTreeSet::from_iter(default.iter().copied())),
    }
}

fn base(
    table: &YamlNode,
    placeholders: &PerArch<Placeholders>,
    findings: &mut Findings,
) -> Option<BaseSpec> {
    let distro = table
        .get("distro")
        .map(|node| node.locate(BaseKind::Distro(node.text().to_ascii_lowercase())));
    let rootfs = findings.field(table, "rootfs", |node| {
        let paths = placeholders
            .iter()
            .map(|(&arch, placeholders)| Ok((arch, placeholders.local_path(node)?)));
        Ok(node.locate(BaseKind::Rootfs(paths.collect::<Result<_>>()?)))
    });
    let image = table.get("image").and_then(|node| {
        let images = placeholders.iter().map(|(&arch, placeholders)| {
            Some((arch, image::image(table, placeholders, findings)?))
        });
        Some(node.locate(BaseKind::Image(images.collect::<Option<_>>()?)))
    });
    let release = findings.field(table, "release", release);
    let containerd = findings.field(table, "containerd", containerd_version);
    let cgroup_driver = findings.field(table, "cgroup_driver", |node| match node.text() {
        "auto" => Ok(None),
        _ => word(node).map(Some),
    });
    Some(BaseSpec {
        kind: distro.or(rootfs).or(image)?,
        release,
        containerd,
        cgroup_driver: cgroup_driver.flatten(),
        kubernetes: findings.field(table, "kubernetes", located_word),
        runtime: findings.field(table, "runtime", located_word),
    })
}

fn release(node: &YamlNode) -> Result<Located<String>> {
    match node.text() {
        text if is_made_of(text, "._-+~^") => Ok(node.locate(text.to_owned())),
        text => Err(error!("`{text}` is not a release")
            .hint("give the `VERSION_ID` of the nodes' /etc/os-release, such as `13` or `24.04`")),
    }
}

fn containerd_version(node: &YamlNode) -> Result<Located<String>> {
    let written = node.text();
    let version = written.strip_prefix(['v', 'V']).unwrap_or(written);
    let numbers = version.split(['-', '+', '~']).next().unwrap_or(version);
    if !numbers.split('.').all(is_number) || !is_made_of(version, ".-+~") {
        return Err(error!("`{written}` is not a version of containerd")
            .hint("write it like `1.7` or `2.0.5`"));
    }
    Ok(node.locate(version.to_owned()))
}

fn unit(node: &YamlNode) -> Result<Located<String>> {
    const TYPES: [&str; 9] = [
        "service",
        "socket",
        "target",
        "timer",
        "path",
        "mount",
        "automount",
        "swap",
        "slice",
    ];
    let name = node.text();
    let (stem, suffix) = name.rsplit_once('.').unwrap_or_default();
    if !is_made_of(stem, ":-_.\\@") || !TYPES.contains(&suffix) || name.len() > 255 {
        return Err(error!("`{name}` is not the name of a systemd unit")
            .hint("give the name with its type and no directory, such as `example.service`"));
    }
    if stem.ends_with('@') {
        return Err(error!("`{name}` is a template, which cannot be started")
            .hint(format!("name an instance, such as `{stem}main.{suffix}`")));
    }
    Ok(node.locate(name.to_owned()))
}

fn containerd(table: &YamlNode, findings: &mut Findings) -> Containerd {
    Containerd {
        dropins: findings.items(table, "dropins", |item| local_path(item.text(), &item.at)),
        enable_selinux: switch(table, "enable_selinux"),
        registries: registry::registries(table, findings),
    }
}

fn outputs(table: Option<&YamlNode>, findings: &mut Findings) -> Outputs {
    let named = |key| Some(&table?.map()?.get(key)?.node);
    // A bare `oci:` asks for that output.
    let is_on = |node: &YamlNode| !matches!(node.value, Value::Null) && node.text() != "false";
    let is_made = |key, other| named(key).map_or(!named(other).is_some_and(is_on), is_on);
    let sysext = named("sysext").map(|node| SysextOutput {
        at: Some(node.at.clone()),
        format: findings.field(node, "format", located_word),
        compression: findings.field(node, "compression", located_word),
        verity: switch(node, "verity"),
    });
    let oci = named("oci").map(|node| OciOutput {
        compression: findings.field(node, "compression", located_word),
    });
    let outputs = Outputs {
        sysext: is_made("sysext", "oci").then(|| sysext.unwrap_or_default()),
        oci: is_made("oci", "sysext").then(|| oci.unwrap_or_default()),
    };
    if let (Some(table), None, None) = (table, &outputs.sysext, &outputs.oci) {
        let error = error!("every output is turned off").hint("keep `sysext`, `oci` or both");
        findings.add(error.at(&table.at));
    }
    outputs
}
