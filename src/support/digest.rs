//! SHA-256 and SHA-512 values, and streams that compute them.

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use sha2::Digest as _;

use crate::support::error::{Error, Result, error};
use crate::support::text::serde_as_text;

macro_rules! digest_type {
    ($type:ident, $algorithm:literal, $bytes:literal) => {
        /// Shown as lower-case hex; read in either case, with or without the algorithm's prefix.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(pub [u8; $bytes]);

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let lower = text.trim().to_ascii_lowercase();
                let digits = lower
                    .strip_prefix(concat!($algorithm, ":"))
                    .unwrap_or(&lower);
                let mut bytes = [0; $bytes];
                hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
                    error!("`{text}` is not a {} digest", $algorithm).hint(format!(
                        "give the {} hex digits that `{}sum` prints",
                        $bytes * 2,
                        $algorithm
                    ))
                })?;
                Ok(Self(bytes))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut digits = [0; $bytes * 2];
                hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
                f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}:{self}", $algorithm)
            }
        }

        serde_as_text!($type);
    };
}

digest_type!(Sha256, "sha256", 32);
digest_type!(Sha512, "sha512", 64);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }
}

/// A digest that a recipe or an upstream gives, in the algorithm that it chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Digest {
    Sha256(Sha256),
    Sha512(Sha512),
}

/// `sha256:HEX` or `sha512:HEX`.
impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sha256(digest) => write!(f, "{digest:?}"),
            Self::Sha512(digest) => write!(f, "{digest:?}"),
        }
    }
}

/// Tells the algorithm by the length.
impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse()
            .map(Self::Sha512)
            .or_else(|_| text.parse().map(Self::Sha256))
    }
}

serde_as_text!(Digest);

/// What identifies a run of bytes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Checksum {
    pub size: u64,
    pub sha256: Sha256,
}

impl Checksum {
    pub fn of(bytes: &[u8]) -> Self {
        Self {
            size: bytes.len() as u64,
            sha256: Sha256::of(bytes),
        }
    }

    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        let mut sink = Hashing::new(io::sink());
        io::copy(
            &mut io::BufReader::with_capacity(128 << 10, reader),
            &mut sink,
        )?;
        Ok(sink.checksum())
    }

    pub fn of_file(path: &std::path::Path) -> Result<Self> {
        Self::of_reader(crate::support::disk::open(path)?)
            .map_err(|cause| crate::support::disk::failure("read", path, cause))
    }
}

/// Verifies a file against a digest. `checksum` is the file's own, which spares reading it for SHA-256.
pub fn check(mut file: impl Read, checksum: Checksum, expected: Digest) -> Result<()> {
    let found = match expected {
        Digest::Sha256(_) => Digest::Sha256(checksum.sha256),
        Digest::Sha512(_) => {
            let mut hasher = sha2::Sha512::new();
            std::io::copy(&mut file, &mut hasher)?;
            Digest::Sha512(Sha512(hasher.finalize().into()))
        }
    };
    if found == expected {
        Ok(())
    } else {
        Err(error!(
            "its digest is wrong\nexpected {expected}\nfound    {found}"
        ))
    }
}

/// A reader or a writer that hashes what passes through it.
pub struct Hashing<T> {
    pub inner: T,
    hasher: sha2::Sha256,
    size: u64,
}

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Self {
        Self {
            inner,
            hasher: sha2::Sha256::new(),
            size: 0,
        }
    }

    /// The checksum of the bytes so far.
    pub fn checksum(&self) -> Checksum {
        Checksum {
            size: self.size,
            sha256: Sha256(self.hasher.clone().finalize().into()),
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.update(&buffer[..count]);
        Ok(count)
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
