//! A `Packages` index. What resolving needs of it is kept in the store as a table with a row for
//! each package, and only the names are held in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError};

use super::package::Package;
use super::release::IndexFile;
use super::stanza::{Stanza, Stanzas, boolean};
use crate::image::store::{Blob, Store};
use crate::support::arch::Arch;
use crate::support::digest::Hashing;
use crate::support::disk;
use crate::support::error::{Context, Result, error};

/// Changes whenever [`row`] does.
const TABLE_VERSION: u32 = 2;

pub struct Index {
    table: File,
    arch: Arch,
    /// The rows of the packages that have or provide a name.
    rows: HashMap<Box<str>, Vec<Range<u64>>>,
    /// The names of the essential packages.
    pub essential: BTreeSet<String>,
}

impl Index {
    /// Opens the table of a signed index. `fetch` is called if the store has none.
    pub fn open(
        file: &IndexFile,
        arch: Arch,
        store: &Store,
        fetch: impl FnOnce() -> Result<Blob>,
    ) -> Result<Self> {
        let question = format!("apt table {TABLE_VERSION} of {}", file.digest);
        let turn = turn_for(&question);
        let waiting = turn.lock();
        let table = match store
            .recall(&question)
            .and_then(|digest| store.blob(digest).ok())
        {
            Some(table) => table,
            None => {
                let packages = unpacked(disk::open(&fetch()?.path)?, file.extension)?;
                let table = tabulate(packages, store)
                    .context(|| format!("cannot read Packages{}", file.extension))?;
                store.remember(&question, table.checksum.sha256)?;
                table
            }
        };
        drop(waiting);
        Self::scan(disk::open(&table.path)?, arch)
    }

    fn scan(table: File, arch: Arch) -> Result<Self> {
        let mut rows: HashMap<Box<str>, Vec<_>> = HashMap::new();
        let mut essential = BTreeSet::new();
        let (mut reader, mut line, mut end) = (BufReader::new(&table), String::new(), 0);
        while reader.read_line(&mut line)? > 0 {
            let place = end..end + line.len() as u64;
            end = place.end;
            if let [name, architecture, is_essential, provides, _] =
                line.splitn(5, '\t').collect::<Vec<_>>()[..]
                && [arch.name(), "all"].contains(&architecture)
            {
                if boolean(is_essential) == Some(true) {
                    essential.insert(name.to_owned());
                }
                let provided = provides
                    .split(',')
                    .filter_map(|item| item.split(['(', ':']).next());
                for name in provided
                    .map(str::trim)
                    .chain([name])
                    .filter(|name| !name.is_empty())
                {
                    let places = rows.entry(name.into());
                    places
                        .or_insert_with(|| Vec::with_capacity(1))
                        .push(place.clone());
                }
            }
            line.clear();
        }
        Ok(Self {
            table,
            arch,
            rows,
            essential,
        })
    }

    /// The names of all packages, real and virtual, in no order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rows.keys().map(AsRef::as_ref)
    }

    /// The packages that have or provide a name.
    pub fn find(&self, name: &str) -> Result<Vec<Package>> {
        let read = |place: &Range<u64>| {
            let mut row = vec![0; (place.end - place.start) as usize];
            self.table.read_exact_at(&mut row, place.start)?;
            parse_row(&String::from_utf8_lossy(&row), self.arch)
                .context(|| format!("the index has a faulty entry for `{name}`"))
        };
        self.rows
            .get(name)
            .into_iter()
            .flatten()
            .map(read)
            .collect()
    }

    #[cfg(test)]
    pub fn of_text(packages: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path(), Default::default()).unwrap();
        let table = tabulate(packages.as_bytes(), &store).unwrap();
        Self::scan(File::open(table.path).unwrap(), Arch::Amd64).unwrap()
    }
}

/// Sources are resolved side by side. One of them makes a table, and the others wait for it.
fn turn_for(question: &str) -> Arc<Mutex<()>> {
    static TURNS: Mutex<BTreeMap<String, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
    turns.entry(question.to_owned()).or_default().clone()
}

fn unpacked(file: File, extension: &str) -> Result<Box<dyn Read>> {
    Ok(match extension {
        ".xz" => Box::new(liblzma::read::XzDecoder::new_multi_decoder(file)),
        ".zst" => Box::new(zstd::Decoder::new(file)?),
        ".gz" => Box::new(flate2::read::MultiGzDecoder::new(file)),
        ".bz2" => Box::new(bzip2::read::MultiBzDecoder::new(file)),
        _ => Box::new(file),
    })
}

fn tabulate(packages: impl Read, store: &Store) -> Result<Blob> {
    let mut file = store.scratch_file()?;
    let mut table = BufWriter::with_capacity(128 << 10, Hashing::new(file.as_file_mut()));
    let packages = BufReader::with_capacity(128 << 10, packages);
    for (count, stanza) in Stanzas::new(packages).only(&Package::FIELDS).enumerate() {
        store.limits.admit(count, 0)?;
        let written = table.write_all(row(&stanza?).as_bytes());
        written.map_err(|cause| store.write_failure(cause))?;
    }
    table.flush().map_err(|cause| store.write_failure(cause))?;
    let checksum = table.get_ref().checksum();
    drop(table);
    store.add_blob(file, checksum)
}

/// A cell for each of [`Package::FIELDS`], in their order.
fn row(stanza: &Stanza) -> String {
    let mut row = String::new();
    for field in Package::FIELDS {
        let cell = stanza.get(field);
        if cell.contains('\n') || cell.contains('\t') {
            row.push_str(&cell.replace(['\n', '\t'], " "));
        } else {
            row.push_str(cell);
        }
        row.push('\t');
    }
    row + "\n"
}

fn parse_row(row: &str, arch: Arch) -> Result<Package> {
    let cells: HashMap<_, _> = Package::FIELDS.into_iter().zip(row.split('\t')).collect();
    if cells.len() < Package::FIELDS.len() {
        return Err(error!("its row in the cache is damaged"));
    }
    Package::from_fields(|name| cells.get(name).copied().unwrap_or_default(), arch)
}
