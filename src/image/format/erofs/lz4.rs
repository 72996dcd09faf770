//! An LZ4 encoder that stops when its output is full.
//!
//! EROFS cuts a file wherever its compressed bytes fill a block, and no crate's encoder can say
//! where that is. A sequence is a token, literal bytes, and a match: a distance back and a length.

pub const MAX_DISTANCE: u16 = u16::MAX;
const MIN_MATCH: usize = 4;
/// Decoders rely on a block ending in this many literals.
const LAST_LITERALS: usize = 5;
/// Decoders also rely on no match starting this close to the end.
const NO_MATCH_WITHIN: usize = 12;
/// The room for a last sequence that satisfies both rules after the shortest match.
const RESERVE: usize = 1 + NO_MATCH_WITHIN - MIN_MATCH;
/// A length from here on continues after the token.
const LONG: usize = 15;
const HASH_BITS: u32 = 13;

pub struct Encoder<'a> {
    input: &'a [u8],
    /// The last position at which four bytes with each hash were seen.
    seen: Vec<u32>,
}

impl<'a> Encoder<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let seen = vec![0; 1 << HASH_BITS];
        Self { input, seen }
    }

    /// Encodes as much from `start` on as fits in `size` bytes, and says where in the input it ends.
    pub fn fill(&mut self, start: usize, size: usize) -> (Vec<u8>, usize) {
        let input = self.input;
        let mut out = Vec::with_capacity(size);
        let (mut anchor, mut at) = (start, start);
        while at + NO_MATCH_WITHIN <= input.len() && out.len() + at - anchor < size {
            let Some(mut from) = self.earlier(at).filter(|from| *from >= start) else {
                at += 1;
                continue;
            };
            while at > anchor && from > start && input[at - 1] == input[from - 1] {
                (at, from) = (at - 1, from - 1);
            }
            let literals = &input[anchor..at];
            let needed = out.len() + literals_size(literals.len()) + 2 + RESERVE;
            let Some(spare) = size.checked_sub(needed) else {
                break;
            };
            let limit = (MIN_MATCH + LONG - 1 + 255 * spare).min(input.len() - LAST_LITERALS - at);
            let length = common_length(&input[from..], &input[at..at + limit]);
            push_literals(&mut out, literals, length - MIN_MATCH);
            out.extend(((at - from) as u16).to_le_bytes());
            push_length(&mut out, length - MIN_MATCH);
            at += length;
            anchor = at;
            self.earlier(at - 2);
        }
        let room = size - out.len();
        let mut count = room.min(input.len() - anchor);
        while literals_size(count) > room {
            count -= 1;
        }
        push_literals(&mut out, &input[anchor..anchor + count], 0);
        (out, anchor + count)
    }

    /// Remembers `at`, and returns an earlier position within reach that has the same four bytes.
    fn earlier(&mut self, at: usize) -> Option<usize> {
        let word = |at: usize| {
            self.input[at..]
                .first_chunk()
                .map(|bytes| u32::from_le_bytes(*bytes))
        };
        let hash = word(at)?.wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS);
        let from = std::mem::replace(&mut self.seen[hash as usize], at as u32) as usize;
        (from < at && at - from <= MAX_DISTANCE.into() && word(from) == word(at)).then_some(from)
    }
}

fn common_length(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    let bytes = a[whole..].iter().zip(&b[whole..]);
    whole + bytes.take_while(|(a, b)| a == b).count()
}

/// The encoded size of `count` literals, with their token and their length.
fn literals_size(count: usize) -> usize {
    1 + count + count.checked_sub(LONG).map_or(0, |rest| rest / 255 + 1)
}

fn push_literals(out: &mut Vec<u8>, literals: &[u8], match_length: usize) {
    out.push((literals.len().min(LONG) << 4 | match_length.min(LONG)) as u8);
    push_length(out, literals.len());
    out.extend_from_slice(literals);
}

fn push_length(out: &mut Vec<u8>, length: usize) {
    if let Some(rest) = length.checked_sub(LONG) {
        out.resize(out.len() + rest / 255, 255);
        out.push((rest % 255) as u8);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Encoder;

    proptest! {
        #![proptest_config(crate::support::seeded::config())]
        #[test]
        fn another_decoder_reads_each_part(
            runs in prop::collection::vec((0..6u8, prop_oneof![9 => 1..4usize, 1 => 1..900usize]), 1..300),
            size in 16..600usize,
        ) {
            let input: Vec<u8> = runs.into_iter().flat_map(|(byte, count)| vec![byte; count]).collect();
            let (mut encoder, mut start) = (Encoder::new(&input), 0);
            while start < input.len() {
                let (bytes, end) = encoder.fill(start, size);
                prop_assert!(bytes.len() <= size && bytes[0] != 0);
                prop_assert!(end == input.len() || bytes.len() >= size - 1);
                let plain = lz4_flex::block::decompress(&bytes, end - start).unwrap();
                prop_assert_eq!(plain, &input[start..end]);
                start = end;
            }
        }
    }
}
