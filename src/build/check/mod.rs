//! Named checks for what would make a node ignore an image, or break.

mod carried;
mod containerd;
pub mod elf;
mod files;
mod gvisor;
mod handlers;
mod hints;
mod host;
mod inputs;
mod kernel;
mod library_path;
mod linkage;
mod links;
mod loader;
mod merged;
mod outcome;
mod packages;
mod programs;
mod release;
mod run;
mod runsc_flags;
mod runsc_program;
mod secrets;
mod shadows;
mod shim_file;
mod subject;
mod system_files;
mod table;
mod target;
mod units;
mod versions;

pub use outcome::{Findings, Outcome, Status, merge, verdict, warnings};
pub use run::run;
pub use subject::{CheckedImage, Subject};

use merged::Merged;
