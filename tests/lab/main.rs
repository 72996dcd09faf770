//! Tests against real programs and booted nodes. They need root and `tests/lab/install-tools`.
