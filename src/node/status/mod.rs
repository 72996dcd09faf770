//! `node status`: what is installed, whether it works, and which labels are true of the node.

mod images;
mod labels;
mod model;
mod survey;

pub use labels::withdraw as withdraw_labels;
pub use model::{ExtensionStatus, HandlerStatus, RuntimeStatus, Status};
pub use survey::{of_node, of_root};
