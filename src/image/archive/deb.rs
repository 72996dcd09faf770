//! Debian packages, laid out as `dpkg-deb --raw-extract` does: the control files go into `/DEBIAN`.

use std::io::Read;

use super::compression::decompress;
use super::tar;
use crate::image::tree::{ImagePath, Member, MemberKind, Visitor};
use crate::support::error::{Context, Result, error};

/// Other `ar` archives, such as static libraries, are plain files.
pub const MAGIC: &[u8] = b"!<arch>\ndebian-binary";
/// Whoever places a package's entries takes this directory out first.
pub const CONTROL_DIRECTORY: &str = "/DEBIAN";

pub fn walk(input: impl Read, visit: &mut Visitor<'_>) -> Result<()> {
    let mut archive = ar::Archive::new(input);
    while let Some(member) = archive.next_entry() {
        let member = member.context(|| "the deb is damaged or cut short")?;
        let name = member.header().identifier();
        if name.starts_with(b"data.tar") {
            // The crate does not notice a member that ends early, and a plain tar may not either.
            let size = member.header().size();
            let mut data = member.take(size);
            tar::walk(decompress(&mut data)?, visit)?;
            std::io::copy(&mut data, &mut std::io::sink())?;
            if data.limit() > 0 {
                return Err(error!("the deb is cut short"));
            }
            return Ok(());
        }
        if name.starts_with(b"control.tar") {
            tar::walk(decompress(member)?, &mut |file| visit_control(file, visit))?;
        }
    }
    Err(error!("the deb has no `data.tar` member"))
}

fn visit_control(member: Member<'_>, visit: &mut Visitor<'_>) -> Result<()> {
    let moved = |path: &ImagePath| ImagePath::fixed(CONTROL_DIRECTORY).join(path.relative());
    let kind = match member.kind {
        MemberKind::HardLink(target) => MemberKind::HardLink(moved(&target)?),
        kind => kind,
    };
    visit(Member {
        path: moved(&member.path)?,
        kind,
        ..member
    })
}
