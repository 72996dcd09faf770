//! gzip, zstd, xz, lzma and bzip2, told apart by their first bytes.

use std::io::{self, BufRead, BufReader, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::{MtStreamBuilder, Stream};
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;

use crate::support::{parallel, text};

pub const BUFFER_SIZE: usize = 128 << 10;
/// The memory that xz's threads may hold together. A stream that needs more is decoded on one thread.
const XZ_THREADS_MEMORY: u64 = 80 << 20;
/// The largest window or dictionary. It is zstd's own default limit, and twice what `xz -9` uses.
const MAX_WINDOW: u64 = 128 << 20;
/// An xz decoder needs a little more memory than its dictionary.
const XZ_MEMORY: u64 = MAX_WINDOW + (8 << 20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
    Xz,
    Lzma,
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
            // The second pattern is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', ..] => Some(Self::Xz),
            [0x5d, 0, 0, ..] => Some(Self::Lzma),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Lzma => "lzma",
            Self::Bzip2 => "bzip2",
        }
    }

    /// Says whether a decoder failed on damage or on our memory limit.
    fn explain(self, cause: io::Error) -> io::Error {
        if cause.raw_os_error().is_some() {
            return cause;
        }
        let name = self.name();
        if !is_past_window_limit(&cause) {
            return io::Error::other(format!("the {name} data is damaged or cut short: {cause}"));
        }
        let limit = text::size(MAX_WINDOW);
        let command = match self {
            Self::Zstd => "zstd --long=27",
            _ => "xz -9",
        };
        let message = format!(
            "the {name} data needs a window larger than the limit of {limit}; \
             compress it again with `{command}`"
        );
        io::Error::new(io::ErrorKind::OutOfMemory, message)
    }
}

fn is_past_window_limit(cause: &io::Error) -> bool {
    let Some(inner) = cause.get_ref() else {
        return false;
    };
    if let Some(error) = inner.downcast_ref::<zstd::Error>() {
        return error.is(ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge);
    }
    matches!(inner.downcast_ref(), Some(liblzma::stream::Error::MemLimit))
}

/// The decoded bytes of all streams in `input`, or the input itself if it is not compressed.
///
/// Its errors name their own cause. A stream past the memory limit has the kind `OutOfMemory`.
pub fn decompress<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let codec = Codec::of(&start);
    let input = BufReader::with_capacity(BUFFER_SIZE, io::Cursor::new(start).chain(input));
    let Some(codec) = codec else {
        return Ok(Box::new(input));
    };
    let current = Some(Decoder::start(codec, input)?);
    let streams = Streams { codec, current };
    Ok(Box::new(BufReader::with_capacity(BUFFER_SIZE, streams)))
}

/// Decodes one stream, and leaves the input just after that stream.
enum Decoder<R: BufRead> {
    Gzip(flate2::bufread::GzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
    Xz(XzDecoder<R>),
    Bzip2(bzip2::bufread::BzDecoder<R>),
}

impl<R: BufRead> Decoder<R> {
    fn start(codec: Codec, input: R) -> io::Result<Self> {
        Ok(match codec {
            Codec::Gzip => Self::Gzip(flate2::bufread::GzDecoder::new(input)),
            Codec::Zstd => Self::Zstd(zstd::Decoder::with_buffer(input)?.single_frame()),
            Codec::Bzip2 => Self::Bzip2(bzip2::bufread::BzDecoder::new(input)),
            Codec::Lzma => {
                let stream = Stream::new_lzma_decoder(XZ_MEMORY)?;
                Self::Xz(XzDecoder::new_stream(input, stream))
            }
            Codec::Xz => {
                let stream = MtStreamBuilder::new()
                    .threads(parallel::jobs() as u32)
                    .memlimit_threading(XZ_THREADS_MEMORY)
                    .memlimit_stop(XZ_MEMORY)
                    .decoder()?;
                Self::Xz(XzDecoder::new_stream(input, stream))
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

/// Reads streams one after another. Zeros may pad them, as when tar writes to a pipe.
struct Streams<R: BufRead> {
    codec: Codec,
    current: Option<Decoder<R>>,
}

impl<R: BufRead> Read for Streams<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut decoder) = self.current.take() {
            let read = decoder.reader().read(buffer);
            let count = read.map_err(|cause| self.codec.explain(cause))?;
            if count > 0 || buffer.is_empty() {
                self.current = Some(decoder);
                return Ok(count);
            }
            let mut input = decoder.finish();
            let has_another_stream = match byte_after_padding(&mut input)? {
                None => false,
                // Of these tools, only bzip2 accepts other data after its last stream.
                Some(byte) => self.codec != Codec::Bzip2 || byte == b'B',
            };
            if has_another_stream {
                self.current = Some(Decoder::start(self.codec, input)?);
            }
        }
        Ok(0)
    }
}

/// Consumes zeros, and returns the next byte without consuming it.
fn byte_after_padding(input: &mut impl BufRead) -> io::Result<Option<u8>> {
    loop {
        let bytes = input.fill_buf()?;
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(bytes.first().copied()),
            zeros => input.consume(zeros),
        }
    }
}
