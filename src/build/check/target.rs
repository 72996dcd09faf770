//! What the base's system, Kubernetes distribution and runtime cannot take.

use super::merged::is_inert;
use super::outcome::Severity;
use super::{Findings, Merged, Subject, carried, hints};
use crate::image::tree::{ImagePath, Origin};
use crate::recipe::{CgroupDriver, ContainerRuntime, Etc, HandlerKind, Kubernetes, Recipe};
use crate::support::error::{Result, error};
use crate::support::text;
use crate::target::{Mechanism, Packaging};
use crate::wiring::setup::is_host_path;
use crate::wiring::{crio, dropin, runtime, shim_name};

pub fn unsupported_setting(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let Subject { recipe, base, .. } = *subject;
    carried::refuse_where_nothing_imports(subject, findings);
    let hosts = base.hosts(recipe);
    let uses = |mechanism| hosts.iter().any(|host| host.mechanism == mechanism);
    if uses(Mechanism::TalosPart) {
        refuse_on_talos(recipe, findings);
        refuse_host_on_talos(recipe, findings);
    }
    if let Some(host) = hosts
        .iter()
        .find(|host| host.mechanism != Mechanism::Composer)
    {
        refuse_registries(recipe, host.mechanism, findings);
    }
    if uses(Mechanism::CrioDropIn) {
        refuse_under_crio(recipe, findings);
    } else if hosts
        .iter()
        .any(|host| host.mechanism != Mechanism::Composer)
    {
        let owners = [
            Mechanism::TalosPart,
            Mechanism::Imports("k3s"),
            Mechanism::Imports("rke2"),
        ];
        refuse_the_hosts_own(recipe, owners.into_iter().any(uses), findings);
    }
    Ok(())
}

/// Only the composer can add to a node's mirrors. A file that another system merges would replace them.
fn refuse_registries(recipe: &Recipe, mechanism: Mechanism, findings: &mut Findings) {
    let Some(registry) = recipe.containerd.registries.first() else {
        return;
    };
    let (system, place) = match mechanism {
        Mechanism::Composer => return,
        Mechanism::CrioDropIn => ("CRI-O", "/etc/containers/registries.conf.d".to_owned()),
        Mechanism::TalosPart => ("Talos", "the machine config".to_owned()),
        Mechanism::Imports("k0s") => ("k0s", "/etc/k0s/containerd.d".to_owned()),
        Mechanism::Imports(system) => (system, format!("/etc/rancher/{system}/registries.yaml")),
    };
    let finding =
        error!("{system} has registry settings of its own, which `registries` cannot add to");
    let hint = format!("remove `registries`, and name the mirrors and CAs in {place}");
    findings.add(finding.at(&registry.at).hint(hint));
}

/// A distribution that imports our file cannot fall back from it, so settings that clash with its own are refused.
fn refuse_the_hosts_own(recipe: &Recipe, owns_registries: bool, findings: &mut Findings) {
    for setting in dropin::read_all(recipe).unwrap_or_default().settings {
        let is_any = |endings: &[&str]| endings.iter().any(|ending| setting.is(ending));
        let (what, hint) = if is_any(&["cni bin_dir", "cni bin_dirs"]) {
            (
                "the directory of CNI plug-ins",
                "remove the key: a second value can stop CRI",
            )
        } else if owns_registries
            && is_any(&[
                "registry config_path",
                "mirrors * endpoint",
                "configs * tls *",
            ])
        {
            (
                "the registries' mirrors and certificates",
                "use its own registry settings: this key would hide them or stop CRI",
            )
        } else {
            continue;
        };
        let finding = error!("this Kubernetes distribution sets {what} itself");
        findings.add(finding.at(&setting.at).hint(hint));
    }
}

fn refuse_on_talos(recipe: &Recipe, findings: &mut Findings) {
    let base = &recipe.base;
    let mut refuse = |why: &str, key: &str, at| {
        findings.add(error!("Talos {why}").at(at).hint(format!("remove `{key}`")));
    };
    if let Some(named) = base
        .kubernetes
        .as_ref()
        .filter(|named| named.value != Kubernetes::Kubeadm)
    {
        refuse(
            "is a Kubernetes distribution of its own",
            "kubernetes",
            &named.at,
        );
    }
    if let Some(named) = base
        .runtime
        .as_ref()
        .filter(|named| named.value == ContainerRuntime::CriO)
    {
        refuse("runs containerd alone", "runtime", &named.at);
    }
    if let Some(unit) = recipe.units.first() {
        refuse("has no systemd to start units", "units", &unit.at);
    }
    const NO_DRIVER: &str = "has no systemd to manage cgroups";
    if base.cgroup_driver == Some(CgroupDriver::Systemd) {
        refuse(NO_DRIVER, "cgroup_driver", &base.kind.at);
    }
    let own_drivers: Vec<_> = recipe
        .handlers
        .iter()
        .filter_map(runtime::own_driver)
        .collect();
    for driver in own_drivers
        .iter()
        .filter(|driver| driver.value == CgroupDriver::Systemd)
    {
        refuse(NO_DRIVER, "systemd-cgroup` or `SystemdCgroup", &driver.at);
    }
}

/// No waiver helps, since the image would have no trace of these.
fn refuse_host_on_talos(recipe: &Recipe, findings: &mut Findings) {
    let host = &recipe.host;
    let mut etcs = host.etc.values();
    let etc = etcs.find(|etc| !matches!(etc.value, Etc::Nothing));
    for (key, at, counterpart) in [
        (
            "host.sysctls",
            host.sysctls.first().map(|first| &first.at),
            Some("machine.sysctls"),
        ),
        (
            "host.modules",
            host.modules.first().map(|first| &first.at),
            Some("machine.kernel.modules"),
        ),
        (
            "host.users",
            host.users.first().map(|first| &first.at),
            None,
        ),
        (
            "host.directories",
            host.directories.first().map(|first| &first.at),
            None,
        ),
        (
            "host.files",
            host.files.first().map(|first| &first.at),
            Some("machine.files"),
        ),
        ("etc", etc.map(|etc| &etc.at), Some("machine.files")),
    ] {
        let Some(at) = at else {
            continue;
        };
        let hint = match counterpart {
            Some(counterpart) => {
                format!("remove it, and use `{counterpart}` in the machine config")
            }
            None => "remove it".to_owned(),
        };
        let finding = error!("Talos has no systemd to apply `{key}`");
        findings.add_despite_waivers(finding.at(at).hint(hint));
    }
}

fn refuse_under_crio(recipe: &Recipe, findings: &mut Findings) {
    if let Some(named) = recipe
        .base
        .kubernetes
        .as_ref()
        .filter(|named| named.value == Kubernetes::Kops)
    {
        let finding = error!("kops runs containerd alone").at(&named.at);
        findings.add(finding.hint("remove `runtime`"));
    }
    for file in &recipe.containerd.dropins {
        let finding = error!(
            "{} is for containerd, and the nodes run CRI-O",
            file.written
        );
        let hint = "remove it, and have the nodes' provisioning write to /etc/crio/crio.conf.d";
        findings.add(finding.at(&file.at).hint(hint));
    }
    for handler in &recipe.handlers {
        let options = &handler.options;
        let keys = handler
            .containerd
            .iter()
            .filter(|(key, _)| !crio::KNOWN_KEYS.contains(&key.as_str()));
        let other_options = options.iter().filter(|(key, _)| {
            handler.kind != HandlerKind::Gvisor && !crio::KNOWN_OPTIONS.contains(&key.as_str())
        });
        for (key, value) in keys.chain(other_options) {
            let finding = error!("CRI-O has nothing for containerd's `{key}`").at(&value.at);
            findings.add(finding.hint("remove it from the handler"));
        }
        if let HandlerKind::Other(runtime_type) = &handler.kind {
            let path = handler.containerd.get("runtime_path");
            let named = handler
                .shim
                .as_ref()
                .map(|shim| shim.as_str())
                .or_else(|| path?.as_str());
            let shim = named.map_or_else(|| shim_name(runtime_type), str::to_owned);
            if !shim.ends_with("-v2") {
                let finding = error!("CRI-O ignores {shim}, since its name does not end in `-v2`");
                let hint = "place it under a name that does, and give that path as `shim`";
                findings.add(finding.at(&handler.at).hint(hint));
            }
        }
        let names_binary = handler.binary.is_some() || options.contains_key("BinaryName");
        if handler.kind == HandlerKind::Runc && !names_binary && handler.source.is_none() {
            let finding = error!(
                "CRI-O needs the path of handler `{}`'s runtime",
                handler.name
            );
            findings.add(
                finding
                    .at(&handler.at)
                    .hint("add `binary`, such as `binary: /usr/bin/runc`"),
            );
        }
    }
}

pub fn unsupported_path(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let Some(directories) = &merged.base.profile.directories else {
        return Ok(());
    };
    let is_taken = |path: &ImagePath| {
        directories
            .iter()
            .any(|taken| path.is_within(taken.as_str()))
    };
    for (path, node) in merged.tree().iter() {
        if !node.is_directory() && !is_taken(path) && !is_host_path(path, merged.base) {
            let (origin, distro) = (&node.origin, &merged.base.distro);
            let finding = error!("{distro} does not take {path} of {origin}").hint(format!(
                "{}, or put it with `files` under one of {}",
                hints::exclude(path),
                text::list(directories)
            ));
            findings.add_for(path, merged.blame(origin, finding));
        }
    }
    Ok(())
}

pub fn talos_program(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    if merged.base.profile.packaging != Packaging::Talos {
        return Ok(());
    }
    // Any other program may be meant for containers to mount, and run there.
    let severity = |path: &ImagePath| {
        if path.is_command() || merged.is_run_by_handler(path) {
            Severity::Error
        } else {
            Severity::Warning
        }
    };
    for file in &merged.elves {
        let loader = file
            .elf
            .as_ref()
            .ok()
            .and_then(|elf| elf.interpreter.as_ref());
        if let Some(loader) = loader.filter(|loader| !loader.contains("ld-musl")) {
            let finding = error!("{} needs {loader}, and Talos has musl", file.path).hint(
                "use a static build, or waive this if the nodes have Talos's `glibc` extension",
            );
            findings.add_as(
                severity(file.path),
                Some(file.path),
                merged.blame(&file.node.origin, finding),
            );
        }
    }
    for (path, node) in merged.tree().iter() {
        let is_script = node
            .content()
            .is_some_and(|content| content.magic().starts_with(b"#!"));
        if is_script
            && node.mode.is_executable()
            && node.origin != Origin::Wiring
            && !is_inert(path)
        {
            let finding = error!("{path} is a script, and Talos has no shell");
            let finding = merged.blame(&node.origin, finding.hint("use a static program"));
            findings.add_as(severity(path), Some(path), finding);
        }
    }
    Ok(())
}
