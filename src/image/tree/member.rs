//! One entry of an archive or an image, as a reader streams it.

use std::io::Read;

use super::{ImagePath, LinkTarget, Mode};
use crate::support::error::Result;

/// A member has no owner, time or extended attributes, so those never reach an image.
pub struct Member<'a> {
    pub path: ImagePath,
    pub mode: Mode,
    pub kind: MemberKind<'a>,
    /// Whether the source gives this file Linux capabilities, so that a check can report their loss.
    pub has_capabilities: bool,
}

impl<'a> Member<'a> {
    pub fn new(path: ImagePath, mode: Mode, kind: MemberKind<'a>) -> Self {
        Self {
            path,
            mode,
            kind,
            has_capabilities: false,
        }
    }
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

/// A reader calls this for each member, in the archive's order.
pub type Visitor<'v> = dyn FnMut(Member<'_>) -> Result<()> + 'v;
