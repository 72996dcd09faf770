//! `nodegraft init`: writes a recipe to start from.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use clap::builder::PossibleValue;

use super::context::parse_argument;
use super::shipped::{DROP_INS, RECIPES};
use crate::support::error::{Result, error};
use crate::support::names::ExtensionName;
use crate::support::{disk, text};
use crate::target::runtimes::current_gvisor;
use crate::target::{Packaging, Profile};

/// The one recipe that shipped recipes extend.
const PARENT: &str = "gvisor";
const ANY_DISTRO: &str = "any";

const NO_SELINUX_LABELS: &str = "
containerd:
  # This distribution's containerd gives pods SELinux labels, which gVisor refuses.
  # The setting holds for every pod on the node.
  enable_selinux: false
";

#[derive(clap::Args)]
pub struct Args {
    /// The extension's name; the recipe is written to NAME.yaml
    #[arg(default_value = "gvisor", value_parser = parse_name)]
    name: ExtensionName,

    #[arg(
        long,
        value_name = "D",
        default_value = ANY_DISTRO,
        value_parser = clap::builder::PossibleValuesParser::new(distros()),
        ignore_case = true,
        help = "The distribution that the nodes run"
    )]
    distro: String,

    /// Show the distributions and the shipped recipes, and write nothing
    #[arg(long)]
    list: bool,
}

/// Those that are refused are taken too, so that the reason can be given.
fn distros() -> impl Iterator<Item = PossibleValue> {
    Profile::all().iter().map(|profile| {
        PossibleValue::new(profile.name.as_str())
            .aliases(profile.aliases.iter().map(String::as_str))
            .hide(profile.refusal.is_some())
    })
}

fn list(cli: &super::Context) -> Result<()> {
    let mut profiles: Vec<_> = Profile::all().iter().collect();
    profiles.sort_by_key(|profile| profile.refusal.is_some());
    let entry = |profile: &&Profile| {
        let Profile {
            name,
            summary,
            refusal,
            ..
        } = profile;
        serde_json::json!({"distro": name, "summary": summary, "refusal": refusal})
    };
    let line = |profile: &&Profile| match &profile.refusal {
        None => format!("{:<15}{}\n", profile.name, profile.summary),
        Some(refusal) => format!(
            "{:<15}cannot be extended: {}\n",
            profile.name, refusal.instead
        ),
    };
    let entries: Vec<_> = profiles.iter().map(entry).collect();
    let mut recipes = Vec::from_iter(RECIPES.iter().map(|(name, _)| *name));
    recipes.push(PARENT);
    recipes.sort_unstable();
    let report = serde_json::json!({"distros": entries, "recipes": recipes});
    cli.result(&report, || {
        let distros = String::from_iter(profiles.iter().map(line));
        format!("{distros}\nShipped recipes: {}\n", text::list(&recipes))
    })
}

fn parse_name(text: &str) -> Result<ExtensionName, String> {
    parse_argument(text.strip_suffix(".yaml").unwrap_or(text))
}

pub fn run(args: Args, cli: &super::Context) -> Result<()> {
    if args.list {
        return list(cli);
    }
    let profile = Profile::named(&args.distro.to_ascii_lowercase())?;
    let file = format!("{}.yaml", args.name);
    let text = match RECIPES.iter().find(|(name, _)| **name == *args.name) {
        Some((name, shipped)) => for_distro(name, shipped, profile)?,
        None => gvisor_recipe(&args.name, profile)?,
    };
    create(Path::new(&file), &text)?;
    let parent = format!("{PARENT}.yaml");
    let mut written = vec![file.clone()];
    if text.contains(&format!("\nextends: {parent}\n")) && !Path::new(&parent).exists() {
        let parent_text = gvisor_recipe(&PARENT.parse()?, Profile::named(ANY_DISTRO)?)?;
        create(Path::new(&parent), &parent_text)?;
        written.push(parent);
    }
    for &(name, drop_in, text) in DROP_INS {
        if name == &*args.name && !Path::new(drop_in).exists() {
            create(Path::new(drop_in), text)?;
            written.push(drop_in.to_owned());
        }
    }
    let next = format!("nodegraft build {file}");
    let report = serde_json::json!({"recipe": file, "files": written, "next": next});
    cli.result(&report, || {
        format!("Wrote {}\nNext: {next}\n", text::list(&written))
    })
}

/// A shipped recipe for any distribution is narrowed to `profile`. One for another is refused.
fn for_distro(name: &str, shipped: &str, profile: &Profile) -> Result<String> {
    let line = |distro: &str| format!("\n  distro: {distro}\n");
    let text = shipped.replace(&line(ANY_DISTRO), &line(&profile.name));
    if profile.name != ANY_DISTRO && !text.contains(&line(&profile.name)) {
        return Err(
            error!("the shipped recipe `{name}` has a base that `--distro` cannot change")
                .hint("leave out `--distro`, and edit `base` in the recipe"),
        );
    }
    Ok(text)
}

/// The file appears whole, and only if nothing has its name.
fn create(path: &Path, text: &str) -> Result<()> {
    let created = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(disk::parent(path))
        .and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            Ok(file.persist_noclobber(path)?)
        });
    match created {
        Ok(_) => Ok(()),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            Err(error!("{} exists already", path.display())
                .hint("choose another name with `nodegraft init NAME`, or move that file away"))
        }
        Err(cause) => Err(disk::failure("write", path, cause)),
    }
}

fn gvisor_recipe(name: &ExtensionName, profile: &Profile) -> Result<String> {
    let name_in_yaml = serde_saphyr::to_string(name)?;
    let name_in_yaml = name_in_yaml.trim_end();
    let (distro, release) = (&profile.name, current_gvisor());
    let base = match profile.packaging {
        Packaging::Sysext => "  # kubernetes: k3s  # or rke2, k0s, kops, kubeadm\n",
        Packaging::Talos => "",
    };
    let selinux = if profile.selinux_labels {
        NO_SELINUX_LABELS
    } else {
        ""
    };
    Ok(format!(
        "\
# Adds gVisor to Kubernetes nodes. Build it with: nodegraft build {name}.yaml
# `nodegraft schema` prints every key, as a JSON Schema for your editor.
schema: 1
name: {name_in_yaml}
version: {release}  # the extension's own, which tags its image
# arch: [amd64, arm64]  # default: this machine's

base:
  distro: {distro}  # `nodegraft init --list` shows the others
{base}
sources:
  runsc:
    # A release, or `latest`. The first build pins its digest in {name}.lock: commit that too.
    gvisor: {release}

handlers:
  runsc:  # the name that containerd knows it by
    type: gvisor
    runtime_class: gvisor  # pods ask for it with `runtimeClassName: gvisor`
    flags:  # runsc's own
      platform: systrap  # works on any node; `kvm` needs /dev/kvm
{selinux}
# To keep other pods off these nodes:
# nodes:
#   taints: [\"example.org/pool=sandbox:NoSchedule\"]
"
    ))
}
