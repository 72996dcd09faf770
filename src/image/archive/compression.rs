//! gzip, zstd, xz and bzip2, told apart by their first bytes.

use std::io::{self, BufRead, BufReader, Read};

use super::{BUFFER_SIZE, bzip2};

/// What xz's threads may hold together. A stream that needs more is decoded on one thread.
const XZ_THREADS_MEMORY: u64 = 80 << 20;
/// Twice what `xz -9` needs. zstd has a like limit built in.
const XZ_MEMORY: u64 = 136 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Codec {
    pub fn of_reader(input: impl Read) -> io::Result<Option<Self>> {
        let mut start = Vec::new();
        input.take(4).read_to_end(&mut start)?;
        Ok(Self::of(&start))
    }

    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }
}

/// The decoded bytes of all streams in `input`, or the input itself if it is not compressed.
pub fn decompress<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let codec = Codec::of(&start);
    let input = BufReader::with_capacity(BUFFER_SIZE, io::Cursor::new(start).chain(input));
    let Some(codec) = codec else {
        return Ok(Box::new(input));
    };
    let current = Some(Decoder::start(codec, input)?);
    Ok(Box::new(BufReader::with_capacity(
        BUFFER_SIZE,
        Streams { codec, current },
    )))
}

/// Decodes one stream, and leaves the input just after it.
enum Decoder<R: BufRead> {
    Gzip(flate2::bufread::GzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
    Xz(liblzma::bufread::XzDecoder<R>),
    /// This one reads all streams.
    Bzip2(Box<bzip2::Reader<R>>),
}

impl<R: BufRead> Decoder<R> {
    fn start(codec: Codec, input: R) -> io::Result<Self> {
        Ok(match codec {
            Codec::Gzip => Self::Gzip(flate2::bufread::GzDecoder::new(input)),
            Codec::Zstd => Self::Zstd(zstd::Decoder::with_buffer(input)?.single_frame()),
            Codec::Bzip2 => Self::Bzip2(Box::new(bzip2::Reader::new(input))),
            Codec::Xz => {
                let stream = liblzma::stream::MtStreamBuilder::new()
                    .threads(crate::support::parallel::jobs() as u32)
                    .memlimit_threading(XZ_THREADS_MEMORY)
                    .memlimit_stop(XZ_MEMORY)
                    .decoder()?;
                Self::Xz(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
        })
    }

    fn reader(&mut self) -> &mut dyn Read {
        match self {
            Self::Gzip(decoder) => decoder,
            Self::Zstd(decoder) => decoder,
            Self::Xz(decoder) => decoder,
            Self::Bzip2(decoder) => decoder,
        }
    }

    fn finish(self) -> R {
        match self {
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => decoder.finish(),
            Self::Xz(decoder) => decoder.into_inner(),
            Self::Bzip2(decoder) => decoder.into_inner(),
        }
    }
}

/// Streams one after another. Zeros may pad them, as when tar writes to a pipe.
struct Streams<R: BufRead> {
    codec: Codec,
    current: Option<Decoder<R>>,
}

impl<R: BufRead> Read for Streams<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut decoder) = self.current.take() {
            let count = decoder.reader().read(buffer)?;
            if count > 0 || buffer.is_empty() {
                self.current = Some(decoder);
                return Ok(count);
            }
            let mut input = decoder.finish();
            if skip_padding(&mut input)? {
                self.current = Some(Decoder::start(self.codec, input)?);
            }
        }
        Ok(0)
    }
}

/// Returns whether anything follows.
fn skip_padding(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = input.fill_buf()?;
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => input.consume(zeros),
        }
    }
}
