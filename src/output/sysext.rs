//! `ARCH/NAME.raw`: the system extension.
