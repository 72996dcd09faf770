//! bzip2 on all cores.
//!
//! Its blocks are independent, but start at any bit and have no index. So the input is cut at each
//! block's marker, and each piece is decoded as a stream of its own.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};
use std::sync::Arc;

use bzip2::bufread::BzDecoder;

use crate::support::parallel::Ordered;

const BLOCK_MARKER: u64 = 0x3141_5926_5359;
const END_MARKER: u64 = 0x1772_4538_5090;
const MARKER_BITS: usize = 48;
const CRC_BITS: usize = 32;
/// No block compresses to more than this.
const MAX_PIECE_BYTES: usize = 4 << 20;
/// A block of long runs grows fifty-fold, so what lies beyond this is decoded only when it is read.
const EAGER_BYTES: u64 = 1 << 20;

/// A run of bits, the first one highest.
#[derive(Clone, Default)]
struct Bits {
    bytes: Vec<u8>,
    length: usize,
}

impl Bits {
    /// Appends the bits of `bytes` that lie in `range`.
    fn extend(&mut self, bytes: &[u8], range: std::ops::Range<usize>) {
        for at in range.clone().step_by(32) {
            let count = (range.end - at).min(32);
            self.push(number(bytes, at, count), count);
        }
    }

    /// Appends the low `count` bits of `value`, at most 56 of them.
    fn push(&mut self, value: u64, count: usize) {
        let used = self.length % 8;
        let open = if used > 0 {
            self.bytes.pop().unwrap_or(0)
        } else {
            0
        };
        let word = u64::from(open) << 56 | value << (64 - used - count);
        self.bytes
            .extend_from_slice(&word.to_be_bytes()[..(used + count).div_ceil(8)]);
        self.length += count;
    }

    fn marker(&self) -> u64 {
        number(&self.bytes, 0, MARKER_BITS)
    }

    /// The checksum that follows either marker.
    fn crc(&self) -> u32 {
        number(&self.bytes, MARKER_BITS, CRC_BITS) as u32
    }
}

/// The 1 to 56 bits that start at bit `at`, with zeros past the end.
fn number(bytes: &[u8], at: usize, count: usize) -> u64 {
    let word = std::array::from_fn(|index| bytes.get(at / 8 + index).copied().unwrap_or(0));
    u64::from_be_bytes(word) << (at % 8) >> (64 - count)
}

/// Cuts the input before each marker.
struct Pieces<R> {
    input: R,
    /// From the byte in which the current piece starts.
    held: Vec<u8>,
    /// The bit of `held` at which it starts, once a first marker is found.
    start: Option<usize>,
    /// The last eight bytes.
    window: u64,
    /// Whether a byte can be the third from the window's end while the window holds a marker.
    is_telltale: [bool; 256],
}

impl<R: BufRead> Pieces<R> {
    fn new(input: R) -> Self {
        let mut is_telltale = [false; 256];
        for marker in [BLOCK_MARKER, END_MARKER] {
            (0..8).for_each(|shift| is_telltale[usize::from((marker << shift >> 16) as u8)] = true);
        }
        Self {
            input,
            held: Vec::new(),
            start: None,
            window: 0,
            is_telltale,
        }
    }

    fn next(&mut self) -> io::Result<Option<Bits>> {
        loop {
            let bytes = self.input.fill_buf()?;
            if bytes.is_empty() {
                return Ok(self.cut(self.held.len() * 8, false));
            }
            let found = bytes.iter().enumerate().find_map(|(index, &byte)| {
                self.window = self.window << 8 | u64::from(byte);
                let is_marker = |shift: &usize| {
                    matches!(
                        self.window >> shift & 0xffff_ffff_ffff,
                        BLOCK_MARKER | END_MARKER
                    )
                };
                let is_worth_a_look = self.is_telltale[usize::from((self.window >> 16) as u8)];
                is_worth_a_look
                    .then(|| (0..8).find(is_marker))?
                    .map(|shift| (index + 1, shift))
            });
            let count = found.map_or(bytes.len(), |(count, _)| count);
            self.held.extend_from_slice(&bytes[..count]);
            self.input.consume(count);
            if self.held.len() > MAX_PIECE_BYTES {
                return Err(damaged());
            }
            let marker_at =
                found.map(|(_, shift)| (self.held.len() * 8).saturating_sub(shift + MARKER_BITS));
            if let Some(piece) = marker_at.and_then(|at| self.cut(at, true)) {
                return Ok(Some(piece));
            }
        }
    }

    /// Ends the current piece at bit `at`.
    fn cut(&mut self, at: usize, starts_another: bool) -> Option<Bits> {
        let piece = self.start.map(|start| {
            let mut piece = Bits::default();
            piece.extend(&self.held, start..at);
            piece
        });
        self.held.drain(..at / 8);
        self.start = starts_another.then_some(at % 8);
        piece
    }
}

type Decoded = io::Chain<Cursor<Vec<u8>>, BzDecoder<Cursor<Vec<u8>>>>;

fn decode(block: &Bits) -> io::Result<Decoded> {
    let mut stream = Bits {
        bytes: [b"BZh9", &*block.bytes].concat(),
        length: 32 + block.length,
    };
    stream.push(END_MARKER, MARKER_BITS);
    stream.push(block.crc().into(), CRC_BITS);
    let mut decoder = BzDecoder::new(Cursor::new(stream.bytes));
    let mut eager = Vec::new();
    decoder.by_ref().take(EAGER_BYTES).read_to_end(&mut eager)?;
    Ok(Cursor::new(eager).chain(decoder))
}

fn damaged() -> io::Error {
    io::Error::other("the bzip2 data is damaged or cut short")
}

/// Decodes all streams of the input.
pub struct Reader<R> {
    pieces: Pieces<R>,
    /// The pieces under way, in order.
    ahead: VecDeque<Arc<Bits>>,
    decoding: Ordered<io::Result<Decoded>>,
    current: Option<Decoded>,
    /// Over the blocks of the stream that is being read; `None` between streams.
    crc: Option<u32>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Self {
        Self {
            pieces: Pieces::new(input),
            ahead: VecDeque::new(),
            // Each decoder holds several megabytes.
            decoding: Ordered::with_window(crate::support::parallel::jobs().min(6) + 2),
            current: None,
            crc: Some(0),
        }
    }

    pub fn into_inner(self) -> R {
        self.pieces.input
    }

    fn next_piece(&mut self) -> io::Result<Option<(Arc<Bits>, io::Result<Decoded>)>> {
        let mut decoded = None;
        while decoded.is_none()
            && let Some(piece) = self.pieces.next()?.map(Arc::new)
        {
            self.ahead.push_back(piece.clone());
            decoded = self.decoding.submit(move || decode(&piece));
        }
        Ok(self
            .ahead
            .pop_front()
            .zip(decoded.or_else(|| self.decoding.next())))
    }

    fn next_block(&mut self) -> io::Result<Option<Decoded>> {
        while let Some((piece, decoded)) = self.next_piece()? {
            if piece.marker() == END_MARKER {
                if piece.length < MARKER_BITS + CRC_BITS
                    || piece.crc() != self.crc.take().unwrap_or(0)
                {
                    return Err(damaged());
                }
                continue;
            }
            self.crc = Some(self.crc.unwrap_or(0).rotate_left(1) ^ piece.crc());
            return decoded.or_else(|_| self.rejoin(&piece)).map(Some);
        }
        self.crc.map_or(Ok(None), |_| Err(damaged()))
    }

    /// A block's data may hold a marker by chance, which has then cut it in two.
    fn rejoin(&mut self, first: &Bits) -> io::Result<Decoded> {
        let (second, _) = self.next_piece()?.ok_or_else(damaged)?;
        let mut block = first.clone();
        block.extend(&second.bytes, 0..second.length);
        decode(&block).map_err(|_| damaged())
    }
}

impl<R: BufRead> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self
                .current
                .as_mut()
                .map_or(Ok(0), |block| block.read(buffer))?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.current = self.next_block()?;
            if self.current.is_none() {
                return Ok(0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::digest::Sha256;

    fn compress(bytes: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast())
            .read_to_end(&mut packed)
            .unwrap();
        packed
    }

    fn decompress(packed: &[u8]) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Reader::new(io::BufReader::with_capacity(1000, packed))
            .read_to_end(&mut bytes)
            .map(|_| bytes)
    }

    #[test]
    fn many_blocks_and_streams_come_back_in_order() {
        let noise: Vec<u8> = (0..40_000_u32)
            .flat_map(|number| Sha256::of(number.to_le_bytes()).0)
            .collect();
        let parts = [&noise[..], &[], &vec![0; 3 << 20], b"end"];
        assert!(decompress(&parts.map(compress).concat()).unwrap() == parts.concat());
    }

    #[test]
    fn a_marker_inside_a_block_is_no_cut() {
        // A block lists the byte values that it uses as bits, sixteen at a time.
        let values = (0..48).filter(|value| BLOCK_MARKER >> (47 - value) & 1 == 1);
        let bytes: Vec<u8> = values.collect();
        let packed = compress(&bytes);
        let mut pieces = Pieces::new(&packed[..]);
        assert_eq!(std::iter::from_fn(|| pieces.next().unwrap()).count(), 3);
        assert_eq!(decompress(&packed).unwrap(), bytes);
    }

    #[test]
    fn no_cut_and_no_flipped_bit_gives_other_bytes() {
        let text = b"one stream, and after it another";
        let packed = compress(text).repeat(2);
        for length in (4..packed.len())
            .filter(|length| !(packed.len() / 2..packed.len() / 2 + 10).contains(length))
        {
            assert!(decompress(&packed[..length]).is_err(), "{length}");
        }
        for bit in 0..packed.len() * 8 {
            let mut flipped = packed.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(
                decompress(&flipped)
                    .ok()
                    .is_none_or(|bytes| bytes == text.repeat(2)),
                "{bit}"
            );
        }
    }
}
