//! What the headers before a tar member say about it: PAX records, and GNU's long names.

use super::sparse::{Sparse, decimal};
use crate::support::error::{Result, error};

#[derive(Default)]
pub struct Extensions {
    pub name: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub sparse: Option<Sparse>,
    pub has_capabilities: bool,
    /// The archive is a later volume, and starts in the middle of a file.
    pub continues_a_volume: bool,
}

impl Extensions {
    /// Takes the records of one PAX header. Zeros may pad them.
    pub fn add_records(&mut self, mut records: &[u8]) -> Result<()> {
        let invalid = || error!("a PAX header is not valid");
        while records.first().is_some_and(|&byte| byte != 0) {
            let (key, value) = take_record(&mut records).ok_or_else(invalid)?;
            match key {
                _ if value.is_empty() => {}
                b"path" => self.name = Some(value.to_vec()),
                b"linkpath" => self.link = Some(value.to_vec()),
                b"size" => self.size = Some(decimal(value).ok_or_else(invalid)?),
                b"GNU.volume.filename" => self.continues_a_volume = true,
                b"SCHILY.xattr.security.capability" | b"LIBARCHIVE.xattr.security.capability" => {
                    self.has_capabilities = true;
                }
                _ => {
                    if let Some(key) = key.strip_prefix(b"GNU.sparse.") {
                        self.sparse.get_or_insert_default().add_record(key, value)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Splits off `LENGTH KEY=VALUE\n`. Only the length tells its end: a value may be binary.
fn take_record<'a>(records: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let space = memchr::memchr(b' ', records)?;
    let length = usize::try_from(decimal(&records[..space])?).ok()?;
    let (record, rest) = records.split_at_checked(length)?;
    let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = memchr::memchr(b'=', pair)?;
    *records = rest;
    Some((&pair[..equals], &pair[equals + 1..]))
}
