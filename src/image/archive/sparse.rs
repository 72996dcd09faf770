//! Sparse files in PAX archives (GNU's formats 0.0, 0.1 and 1.0), which the `tar` crate leaves packed.

use std::io::{self, Read};

use crate::support::error::{Result, error};

/// Two for each run of data.
const MAX_NUMBERS: u64 = 2_000_000;

#[derive(Default)]
pub struct Sparse {
    name: Option<Vec<u8>>,
    size: Option<u64>,
    /// Each run's offset and length in turn.
    map: Vec<u64>,
    /// In format 1.0, the map stands before the data.
    map_is_in_data: bool,
}

impl Sparse {
    pub fn of(entry: &mut tar::Entry<'_, impl Read>) -> Result<Option<Self>> {
        let mut found = None;
        // A record that the crate cannot split, such as a binary attribute, is none of these.
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = record.key_bytes().strip_prefix(b"GNU.sparse.") else {
                continue;
            };
            let sparse: &mut Self = found.get_or_insert_default();
            let value = record.value_bytes();
            match key {
                b"name" => sparse.name = Some(value.to_vec()),
                b"size" | b"realsize" => sparse.size = Some(number(value)?),
                b"major" => sparse.map_is_in_data = number(value)? > 0,
                b"offset" | b"numbytes" | b"map" => {
                    for digits in value.split(|&byte| byte == b',') {
                        sparse.map.push(number(digits)?);
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }

    pub fn name(&self) -> Option<&[u8]> {
        self.name.as_deref()
    }

    pub fn expand<R: Read>(mut self, mut data: R) -> Result<Expanded<R>> {
        if self.map_is_in_data {
            self.map = read_map(&mut data)?;
        }
        let size = self.size.ok_or_else(|| error!("it states no size"))?;
        let mut runs = Vec::new();
        let mut end = 0;
        for &[offset, length] in self.map.as_chunks().0.iter().chain([&[size, 0]]) {
            let (hole, next) = (offset.checked_sub(end), offset.checked_add(length));
            let (hole, next) = hole
                .zip(next)
                .ok_or_else(|| error!("its map is out of order"))?;
            runs.push((hole, length));
            end = next;
        }
        runs.reverse();
        Ok(Expanded { data, runs })
    }
}

fn number(digits: &[u8]) -> Result<u64> {
    let number = str::from_utf8(digits)
        .ok()
        .and_then(|text| text.parse().ok());
    number.ok_or_else(|| error!("a sparse file's map holds something other than numbers"))
}

/// The count of runs and then their numbers, one on a line, padded to whole blocks.
fn read_map(data: &mut impl Read) -> Result<Vec<u64>> {
    let (mut numbers, mut line) = (Vec::new(), Vec::new());
    loop {
        let mut block = [0; 512];
        data.read_exact(&mut block)?;
        for byte in block {
            if byte != b'\n' && line.len() < 32 {
                line.push(byte);
                continue;
            }
            numbers.push(number(&std::mem::take(&mut line))?);
            let wanted = numbers.first().map_or(0, |runs| runs.saturating_mul(2));
            if wanted > MAX_NUMBERS {
                return Err(error!("its map is too long"));
            }
            if numbers.len() as u64 > wanted {
                return Ok(numbers.split_off(1));
            }
        }
    }
}

pub struct Expanded<R> {
    data: R,
    /// The zeros and the data bytes that are still to come, the next run last.
    runs: Vec<(u64, u64)>,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.runs.pop_if(|run| *run == (0, 0)).is_some() {}
        let (left, from): (_, &mut dyn Read) = match self.runs.last_mut() {
            None => return Ok(0),
            Some((0, data)) => (data, &mut self.data),
            Some((zeros, _)) => (zeros, &mut io::repeat(0)),
        };
        let count = from.take(*left).read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        *left -= count as u64;
        Ok(count)
    }
}
