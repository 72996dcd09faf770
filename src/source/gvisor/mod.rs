//! The `gvisor` source: one release of upstream gVisor.

mod latest;
