//! What the installer asks of this binary when `nodegraft node` runs it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::cri::Cri;
use super::root::Root;
use crate::extension::manifest::{self, DATA_ROOT};
use crate::image::format::Raw;
use crate::image::tree::ImagePath;
use crate::support::error::Result;

/// gRPC puts a flag and a length before each message.
const FRAME_HEADER: usize = 5;

/// The manifest of the extension `name` in an image; empty if nodegraft did not build it.
pub fn read_manifest(image: &Path, name: &str) -> Result<Vec<u8>> {
    let data = ImagePath::fixed(DATA_ROOT).join(name)?;
    let raw = Raw::open(image)?;
    let bytes = raw
        .view()
        .read(&data.join(manifest::FILE_NAME)?, 64 << 20)?;
    Ok(bytes.unwrap_or_default())
}

/// Deletes a copy's files from the running node, which the installer has locked.
pub fn delete_copy(name: &str) -> Result<()> {
    super::commands::delete_copy(&Root::open("/".as_ref())?, name)
}

/// Stands in for curl: sends the file `request` of a directory, and writes `answer` and `headers` there.
pub fn call_cri(socket: &Path, method: &str, seconds: u64, directory: &Path) -> Result<()> {
    let request = fs::read(directory.join("request"))?;
    let request = request.get(FRAME_HEADER..).unwrap_or_default().to_vec();
    let cri = Cri::connect(socket)?;
    let headers = match cri.exchange(method, request, Duration::from_secs(seconds)) {
        Ok(answer) => {
            fs::write(
                directory.join("answer"),
                [&[0; FRAME_HEADER][..], &answer].concat(),
            )?;
            "grpc-status: 0\n".to_owned()
        }
        Err(status) => {
            let message = status.message().replace('%', "%25").replace('\n', " ");
            let code = i32::from(status.code());
            format!("grpc-status: {code}\ngrpc-message: {message}\n")
        }
    };
    Ok(fs::write(directory.join("headers"), headers)?)
}
