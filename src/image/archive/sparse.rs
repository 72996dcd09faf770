//! Sparse files in tar archives: GNU's own headers, and its PAX formats 0.0, 0.1 and 1.0.

use std::io::{self, Read};

use tar::{GnuExtSparseHeader, GnuHeader, GnuSparseHeader};

use crate::support::error::{Result, error};

/// The most numbers that a map may have. Each run of data takes two.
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
    /// Takes a PAX record, whose `key` is given without `GNU.sparse.`.
    pub fn add_record(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match key {
            b"name" => self.name = Some(value.to_vec()),
            b"size" | b"realsize" => self.size = Some(number(value)?),
            b"major" => self.map_is_in_data = number(value)? > 0,
            b"offset" | b"numbytes" | b"map" => {
                for digits in value.split(|&byte| byte == b',') {
                    self.map.push(number(digits)?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Reads the map that starts in a GNU header, and goes on in the blocks that follow in `input`.
    pub fn of_gnu_header(header: &GnuHeader, input: &mut impl Read) -> Result<Self> {
        let mut sparse = Self {
            size: Some(header.real_size()?),
            ..Self::default()
        };
        sparse.add_runs(&header.sparse)?;
        let mut is_extended = header.is_extended();
        while is_extended {
            let mut block = GnuExtSparseHeader::new();
            input.read_exact(block.as_mut_bytes())?;
            sparse.add_runs(block.sparse())?;
            is_extended = block.is_extended() && !block.sparse()[0].is_empty();
        }
        Ok(sparse)
    }

    fn add_runs(&mut self, runs: &[GnuSparseHeader]) -> Result<()> {
        for run in runs.iter().filter(|run| !run.is_empty()) {
            self.map.extend([run.offset()?, run.length()?]);
        }
        if self.map.len() as u64 > MAX_NUMBERS {
            return Err(error!("its map is too long"));
        }
        Ok(())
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

pub fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn number(digits: &[u8]) -> Result<u64> {
    decimal(digits).ok_or_else(|| error!("a sparse file's map holds something other than numbers"))
}

/// Reads a map of format 1.0: the count of runs and then their numbers, one on a line, padded to
/// whole blocks.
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
