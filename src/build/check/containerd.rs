//! Whether containerd will take what the drop-ins and handlers tell it.

mod files;
mod names;
mod overrides;
mod settings;
mod values;

pub use files::needs_from_node;
pub use names::{no_counterpart, unknown_key, unknown_plugin};
pub use overrides::dropin_overrides_handler;
pub use settings::unreadable_dropin;
pub use values::{bad_setting, cgroup_driver};
