//! Getting every input of a recipe into the store, side by side.

use std::cmp::Reverse;

use super::payload::{Part, Payload};
use super::{Remote, Setting, gvisor, image, path, reading, remote_of};
use crate::build::lock::{Pin, PinnedFile};
use crate::extension::manifest::Input;
use crate::image::archive::{self, Reading};
use crate::recipe::{PathSource, Source, SourceDefinition, SourceKind};
use crate::remote::net;
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::parallel::{self, Gate};

/// A decoder keeps up to 80 MiB and uses the other cores itself, so few run at once.
const DECODERS: usize = 2;

/// A source, with its pin if it is remote.
pub struct Pinned<'a> {
    pub source: &'a Source,
    pub definition: &'a SourceDefinition,
    pub pin: Option<&'a Pin>,
}

enum Job<'a> {
    Local(&'a PathSource),
    Remote(&'a dyn Remote, &'a PinnedFile),
}

impl Job<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::Local(source) => source
                .path
                .resolved
                .metadata()
                .map_or(0, |metadata| metadata.len()),
            Self::Remote(_, file) => file.size,
        }
    }
}

/// One payload for each source, in order.
pub fn read_all(sources: &[Pinned<'_>], setting: Setting<'_>) -> Result<Vec<Payload>> {
    let mut jobs = Vec::new();
    for (index, pinned) in sources.iter().enumerate() {
        let own: Vec<_> = match (
            &pinned.definition.kind,
            remote_of(pinned.definition).zip(pinned.pin),
        ) {
            (SourceKind::Path(source), _) => vec![Job::Local(source)],
            (_, Some((remote, pin))) => pin
                .files
                .iter()
                .map(|file| Job::Remote(remote, file))
                .collect(),
            (_, None) => return Err(error!("source `{}` is not locked", pinned.source.name)),
        };
        jobs.extend(
            own.into_iter()
                .enumerate()
                .map(|(number, job)| ((index, number), pinned, job)),
        );
    }
    // The longest job goes first, so that it does not end up running alone.
    jobs.sort_by_cached_key(|(_, _, job)| Reverse(job.size()));
    let decoders = Gate::new(DECODERS.min(parallel::jobs()));
    let mut done = parallel::map(jobs, net::CONNECTIONS, |(order, pinned, job)| {
        let read = read(&job, pinned.definition, &decoders, setting);
        Ok((
            order,
            read.context(|| format!("cannot read source `{}`", pinned.source.name))
                .at(&pinned.source.at)?,
        ))
    })?;
    done.sort_by_key(|(order, _)| *order);
    let mut payloads: Vec<Payload> = sources.iter().map(|_| Payload::default()).collect();
    for ((index, _), (input, part)) in done {
        payloads[index].inputs.push(input);
        payloads[index].parts.push(part);
    }
    for (
        Pinned {
            source, definition, ..
        },
        payload,
    ) in sources.iter().zip(&mut payloads)
    {
        match &definition.kind {
            SourceKind::Gvisor(gvisor) => gvisor::arrange(gvisor, payload),
            SourceKind::Image(_) => image::flatten(payload),
            _ => Ok(()),
        }
        .at(&source.at)?;
    }
    Ok(payloads)
}

fn read(
    job: &Job<'_>,
    definition: &SourceDefinition,
    decoders: &Gate,
    setting: Setting<'_>,
) -> Result<(Input, Part)> {
    let (address, package, (checksum, part)) = match *job {
        Job::Local(source) => {
            let read = decoders.pass(|| path::read(source, definition, setting))?;
            (source.path.written.clone(), None, read)
        }
        Job::Remote(remote, file) => {
            let part = read_remote(remote, file, definition, decoders, setting)?;
            (
                file.address.clone(),
                file.package.clone(),
                (file.checksum(), part),
            )
        }
    };
    let (arch, size, sha256) = (setting.arch, checksum.size, checksum.sha256);
    Ok((
        Input {
            arch,
            address,
            size,
            sha256,
            package,
        },
        part,
    ))
}

fn read_remote(
    remote: &dyn Remote,
    file: &PinnedFile,
    definition: &SourceDefinition,
    decoders: &Gate,
    setting: Setting<'_>,
) -> Result<Part> {
    let reading = match definition.kind {
        SourceKind::Image(_) if file.title.is_none() => Reading::Tar,
        _ => reading::of_source(definition),
    };
    // A machine that has the prepared source already still fills a shared cache that lacks the file.
    if setting
        .shared_cache
        .is_some_and(|cache| !cache.has(file.sha256))
    {
        super::fetch(remote, file, setting)?;
    }
    setting.store.mark_blob_used(file.sha256);
    let name = file.name();
    let prepared = setting
        .store
        .prepared(reading.key(file.sha256))
        .or_else(|_| {
            let blob = super::fetch(remote, file, setting)?;
            decoders.pass(|| {
                let task = setting
                    .progress
                    .task(&format!("reading {name}"), Some(file.size));
                archive::read_verified(
                    disk::open(&blob.path)?,
                    file.sha256,
                    reading,
                    task,
                    setting.store,
                )
                .context(|| format!("cannot read {}", file.address))
            })
        })?;
    Part::new(prepared, &name, None)
}
