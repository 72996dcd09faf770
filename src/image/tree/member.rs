//! One entry of an archive or an image, as a reader streams it.

use std::io::Read;

use super::{ImagePath, LinkTarget, Mode};
use crate::support::error::Result;

/// Owners, times and extended attributes are not here, so they never reach an image.
pub struct Member<'a> {
    pub path: ImagePath,
    pub mode: Mode,
    pub kind: MemberKind<'a>,
}

pub enum MemberKind<'a> {
    Directory,
    File(&'a mut dyn Read),
    Symlink(LinkTarget),
    /// Another name of an earlier member.
    HardLink(ImagePath),
    /// A device, a pipe or a socket.
    Special,
}

/// What a reader calls for each member, in the archive's order.
pub type Visitor<'v> = dyn FnMut(Member<'_>) -> Result<()> + 'v;
