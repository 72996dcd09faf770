//! One architecture's tree: the sources, then the wiring, then the checks.

use super::{Plan, Resolution, Session};
use crate::build::apt::tie;
use crate::build::check::{self, Outcome, Subject};
use crate::build::output::FinishedImage;
use crate::build::source::{self, Assembly};
use crate::extension::host::HostSettings;
use crate::extension::manifest::{self, Handler, Manifest};
use crate::recipe::Recipe;
use crate::support::error::Result;
use crate::target::{Base, Packaging};
use crate::wiring;

impl Plan {
    /// The finished tree of each architecture. A failed check is an error.
    pub fn assemble(
        &self,
        resolution: &Resolution,
        epoch: u32,
        session: Session<'_>,
    ) -> Result<(Vec<FinishedImage>, Vec<Outcome>)> {
        let assemble = |base| assemble(self, base, resolution, epoch, session);
        let (images, outcomes): (Vec<_>, Vec<_>) =
            self.wanted_bases().map(assemble).collect::<Result<_>>()?;
        let checks = check::merge(outcomes);
        check::warnings(&checks).for_each(|warning| session.progress.warn(warning));
        check::verdict(&checks).map(|()| (images, checks))
    }
}

fn assemble(
    plan: &Plan,
    base: &Base,
    resolution: &Resolution,
    epoch: u32,
    session: Session<'_>,
) -> Result<(FinishedImage, Vec<Outcome>)> {
    let recipe = &plan.recipe;
    let Assembly {
        mut tree,
        strays,
        holdings,
        debs,
        host,
        sources,
    } = source::assemble(
        &plan.pinned_sources(resolution, base.arch),
        plan.source_context(base, session),
    )?;
    let tied = tie::narrowed(base, &sources)?;
    if let Some(Base {
        distro,
        release: Some(release),
        ..
    }) = &tied
    {
        let note =
            format!("the image has packages of {distro} {release}, and is for that release alone");
        session.progress.note(&note);
    }
    let base = tied.as_ref().unwrap_or(base);
    let handlers = wiring::handlers(recipe, base, &tree, &sources)?;
    let has_credentials = !plan.credentials.is_empty();
    let has_secret_files = holdings
        .iter()
        .any(|held| !held.sensitive.secrets.is_empty());
    let manifest = Manifest {
        holds_secrets: has_credentials
            || has_secret_files
            || keeps_a_file_for_root(recipe)
            || host.holds_secrets,
        host: host.settings,
        ..describe(plan, base, epoch, sources, handlers)
    };
    wiring::add(&mut tree, recipe, base, &manifest)?;
    let image = Some(check::CheckedImage {
        tree: &tree,
        strays: &strays,
        holdings: &holdings,
        debs: &debs,
        manifest: &manifest,
    });
    let outcomes = check::run(&Subject {
        recipe,
        base,
        credentials: &plan.credentials,
        image,
    })?;
    wiring::setup::withdraw(&mut tree, base);
    if let Some(labels) = &base.profile.file_labels {
        let handlers = manifest.handlers.iter();
        let runtimes = handlers.flat_map(|handler| handler.shim.iter().chain(&handler.binary));
        labels.apply(&mut tree, runtimes)?;
    }
    if base.profile.packaging == Packaging::Talos {
        tree = wiring::talos::package(&tree, base, &manifest)?;
    }
    Ok((
        FinishedImage {
            base: base.clone(),
            tree,
            manifest,
        },
        outcomes,
    ))
}

/// A mode such as 0600 says that the file is a secret, whatever its form. The source's own modes do not
/// count, because they differ between checkouts.
fn keeps_a_file_for_root(recipe: &Recipe) -> bool {
    let mut definitions = recipe
        .sources
        .iter()
        .flat_map(|source| source.definitions.values());
    definitions.any(|definition| {
        let of_rules = definition.files.iter().filter_map(|rule| rule.mode);
        let mut modes = of_rules.chain(definition.modes.iter().map(|(_, mode)| *mode));
        modes.any(|mode| mode == mode.for_owner_only())
    })
}

fn describe(
    plan: &Plan,
    base: &Base,
    epoch: u32,
    sources: Vec<manifest::Source>,
    handlers: Vec<Handler>,
) -> Manifest {
    let recipe = &plan.recipe;
    let mut labels = recipe.nodes.labels.clone();
    labels.extend(handlers.iter().flat_map(|handler| handler.labels.clone()));
    Manifest {
        schema: manifest::SCHEMA,
        name: recipe.name.clone(),
        version: plan.stamp.version.clone().or(recipe.version.clone()),
        nodegraft: env!("CARGO_PKG_VERSION").to_owned(),
        epoch,
        architectures: vec![base.arch],
        base: manifest::Base {
            distro: base.distro.clone(),
            release: base.release.clone(),
            image: base.image.clone(),
            kubernetes: base.kubernetes(recipe).first().copied().unwrap_or_default(),
            runtime: recipe.base.runtime(),
            containerd: recipe
                .base
                .containerd
                .as_ref()
                .map(|version| version.value.clone()),
            cgroup_driver: recipe.base.cgroup_driver,
            matches: base.matches.clone(),
        },
        sources,
        handlers,
        host: HostSettings::default(),
        labels,
        taints: recipe.nodes.taints.clone(),
        roles: recipe.nodes.roles.clone(),
        holds_secrets: false,
        artifacts: Vec::new(),
    }
}
