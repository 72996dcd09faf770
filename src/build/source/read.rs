//! Getting every input of a recipe into the store, side by side.

use std::cmp::Reverse;

use super::payload::{Part, Payload};
use super::pinned::{Pinned, fetch, remote_of};
use super::{Remote, SourceContext, gvisor, image, path, reading};
use crate::build::apt::dpkg;
use crate::build::lock::PinnedFile;
use crate::extension::manifest::Input;
use crate::image::archive;
use crate::recipe::{PathSource, SourceDefinition, SourceKind};
use crate::remote::net;
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::parallel::{self, Gate};

/// A decoder keeps up to 80 MiB and uses the other cores itself, so few run at once.
const DECODERS: usize = 2;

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
pub fn read_all(sources: &[Pinned<'_>], context: SourceContext<'_>) -> Result<Vec<Payload>> {
    let mut jobs = Vec::new();
    for (source_index, pinned) in sources.iter().enumerate() {
        for (part_index, job) in jobs_of(pinned)?.into_iter().enumerate() {
            jobs.push(((source_index, part_index), pinned, job));
        }
    }
    // The longest job goes first, so that it does not end up running alone.
    jobs.sort_by_cached_key(|(_, _, job)| Reverse(job.size()));
    let decoders = Gate::new(DECODERS.min(parallel::jobs()));
    let mut done = parallel::map(jobs, net::CONNECTIONS, |(order, pinned, job)| {
        let input_and_part = read(&job, pinned.definition, &decoders, context)
            .context(|| format!("cannot read source `{}`", pinned.source.name))
            .at(&pinned.source.at)?;
        Ok((order, input_and_part))
    })?;
    done.sort_by_key(|(order, _)| *order);
    let mut payloads: Vec<Payload> = sources.iter().map(|_| Payload::default()).collect();
    for ((source_index, _), (input, part)) in done {
        payloads[source_index].inputs.push(input);
        payloads[source_index].parts.push(part);
    }
    for (pinned, payload) in sources.iter().zip(&mut payloads) {
        let arranged = match &pinned.definition.kind {
            SourceKind::Gvisor(gvisor) => gvisor::arrange(gvisor, payload),
            SourceKind::Image(_) => image::flatten(payload),
            _ => Ok(()),
        };
        arranged.at(&pinned.source.at)?;
    }
    Ok(payloads)
}

fn jobs_of<'a>(pinned: &Pinned<'a>) -> Result<Vec<Job<'a>>> {
    match &pinned.definition.kind {
        SourceKind::Path(source) => return Ok(vec![Job::Local(source)]),
        SourceKind::Inline => return Ok(Vec::new()),
        _ => {}
    }
    let (Some(remote), Some(pin)) = (remote_of(pinned.definition), pinned.pin) else {
        return Err(error!("source `{}` is not locked", pinned.source.name));
    };
    if matches!(pinned.definition.kind, SourceKind::Image(_)) {
        image::refuse_as_archive(pinned.definition, pin).at(&pinned.source.at)?;
    }
    let files = pin.files.iter();
    Ok(files.map(|file| Job::Remote(remote, file)).collect())
}

fn read(
    job: &Job<'_>,
    definition: &SourceDefinition,
    decoders: &Gate,
    context: SourceContext<'_>,
) -> Result<(Input, Part)> {
    let (address, package, (checksum, part)) = match *job {
        Job::Local(source) => {
            let read = decoders.pass(|| path::read(source, definition, context))?;
            (source.path.written.clone(), None, read)
        }
        Job::Remote(remote, file) => {
            let part = read_remote(remote, file, definition, decoders, context)?;
            (
                file.address.clone(),
                file.package.clone(),
                (file.checksum(), part),
            )
        }
    };
    let (arch, size, sha256) = (context.arch, checksum.size, checksum.sha256);
    Ok((
        Input {
            arch,
            address,
            size,
            sha256,
            package,
            declared: dpkg::declared(&part.control, &part.entries),
        },
        part,
    ))
}

fn read_remote(
    remote: &dyn Remote,
    file: &PinnedFile,
    definition: &SourceDefinition,
    decoders: &Gate,
    context: SourceContext<'_>,
) -> Result<Part> {
    // A machine that has the prepared source already still fills a shared cache that lacks the file.
    let shared_cache = context.shared_cache;
    if shared_cache.is_some_and(|cache| !cache.has(file.sha256)) {
        fetch(remote, file, context)?;
    }
    let (store, name) = (context.store, file.name());
    store.mark_blob_used(file.sha256);
    let reading = reading::of_pinned(file, definition);
    let prepared = store.prepared(reading.key(file.sha256)).or_else(|_| {
        let blob = fetch(remote, file, context)?;
        decoders.pass(|| {
            let label = format!("reading {name}");
            let task = context.progress.task(&label, Some(file.size));
            archive::read_verified(disk::open(&blob.path)?, file.sha256, reading, task, store)
                .context(|| format!("cannot read {}", file.address))
        })
    })?;
    Part::new(prepared, &name, None)
}
