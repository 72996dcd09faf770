//! Which repositories an `apt` source uses: the recipe's, the base's, or the building machine's.

use std::sync::Arc;

use url::{Host, Url};

use crate::build::apt::{DateChecks, Fallback, Keyring, Repository, System, ports};
use crate::build::source::remote::SourceContext;
use crate::image::tree::view::DirectoryView;
use crate::recipe::{AptRepository, AptSource, BaseKind};
use crate::remote::net::Proxy;
use crate::support::arch::Arch;
use crate::support::error::{Context, Error, Located, Result, error};
use crate::target::AptProfile;

const NAME_A_REPOSITORY: &str = "give this source a `repository` with `url`, `suite` and `keyring`";

pub fn base_system(context: SourceContext<'_>) -> Option<System> {
    let directory = match &context.recipe.base.kind.value {
        BaseKind::Rootfs(paths) => paths.get(&context.arch).map(|path| path.resolved.as_path()),
        _ => None,
    };
    let root = context.base.root.clone()?;
    Some(System::read(
        root,
        directory.filter(|directory| directory.is_dir()),
        context.arch,
    ))
}

fn machine_system(arch: Arch) -> System {
    System::read(Arc::new(DirectoryView("/".into())), None, arch)
}

/// The repositories to consult first, and those to fall back on.
pub fn repositories(
    source: &AptSource,
    context: SourceContext<'_>,
) -> Result<(Vec<Repository>, Fallback)> {
    let base = base_system(context);
    let distribution = match (&base, &context.base.apt) {
        (Some(base), _) => Ok(base.distribution.clone()),
        (None, Some(profile)) => borrowed(profile, context),
        (None, None) => Err(error!(
            "the base `{}` has no apt sources",
            context.base.distro
        )),
    };
    let with_ports = |mut repositories: Vec<Repository>| {
        for repository in &mut repositories {
            ports::add_archive_for(repository, context.base.profile, context.arch);
        }
        repositories
    };
    let distribution = distribution.map(with_ports);
    if let Some(repository) = &source.repository {
        let fallback = Fallback::Distribution(distribution.unwrap_or_default());
        return Ok((with_ports(named(repository, base, context)), fallback));
    }
    let (third_parties, faults) = base
        .map(|system| (system.third_parties, system.faults))
        .unwrap_or_default();
    let distribution = distribution.hint(NAME_A_REPOSITORY)?;
    if distribution.is_empty() && third_parties.is_empty() {
        return Err(error!("the base lists no apt source for {}", context.arch)
            .hint(NAME_A_REPOSITORY)
            .with_findings(faults));
    }
    Ok((distribution, Fallback::ThirdParties(third_parties, faults)))
}

/// The building machine's mirrors of a profile's distribution.
fn borrowed(profile: &AptProfile, context: SourceContext<'_>) -> Result<Vec<Repository>> {
    let mut machine = machine_system(context.arch);
    // Sources are often limited to the machine's own architecture, though their archive has more.
    if machine.distribution.is_empty() {
        machine = machine_system(Arch::host()?);
    }
    let id = &profile.id;
    let codename = match (&profile.codename, &context.base.release) {
        (Some(codename), _) => codename,
        (None, None) => &machine.codename,
        (None, Some(release)) if *release == machine.version => &machine.codename,
        (None, Some(release)) => {
            return Err(error!("nodegraft knows no codename for {id} {release}"));
        }
    };
    if machine.id != *id {
        return Err(error!(
            "this machine does not run {id}, so it knows no mirror of it"
        ));
    }
    let repositories = machine.release(codename, &profile.components);
    if repositories.is_empty() {
        return Err(error!("this machine lists no mirror of {id}"));
    }
    Ok(repositories)
}

/// The recipe's own repository. The base's settings apply to it. The building machine's say how
/// to reach it, but relax the date checks only for a server that the machine itself uses.
fn named(
    written: &Located<AptRepository>,
    base: Option<System>,
    context: SourceContext<'_>,
) -> Vec<Repository> {
    let url = written.url.clone();
    let machine = machine_system(context.arch);
    let mut address = base
        .as_ref()
        .map_or(url.clone().into(), |base| base.request(url.clone()));
    let by_machine = machine.request(address.url.clone());
    if address.proxy == Proxy::Environment && !is_loopback(&url) {
        address.proxy = by_machine.proxy;
    }
    address.url = by_machine.url;

    let mut dates = base.as_ref().map_or(DateChecks::ALL, System::dates);
    let systems = base.iter().chain([&machine]);
    for neighbour in systems.flat_map(|system| system.neighbours(&url)) {
        dates.date &= neighbour.dates.date;
        dates.valid_until &= neighbour.dates.valid_until;
    }

    let runs_profile = context
        .base
        .apt
        .as_ref()
        .is_some_and(|profile| profile.id == machine.id);
    let trusting = base.or(runs_profile.then_some(machine));
    let (keyring, at) = (written.keyring.clone(), written.at.clone());
    let keys = move || match &keyring {
        Some(file) => Keyring::read(&file.resolved).at(&file.at),
        None => trusting
            .as_ref()
            .map(|system| system.keys_for(&url))
            .filter(|keys| !keys.is_empty())
            .ok_or_else(|| {
                Error::new("the base has no key to check its signature with")
                    .hint("name the repository's public key in `keyring`")
                    .at(&at)
            }),
    };
    let keys = Arc::new(keys);
    let repository = |suite: &String| Repository {
        addresses: vec![address.clone()],
        suite: suite.clone(),
        components: written.components.clone(),
        keys: keys.clone(),
        dates,
        marked_trusted: false,
    };
    written.suites.iter().map(repository).collect()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
