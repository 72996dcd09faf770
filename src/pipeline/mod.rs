//! The build's stages, in order.
