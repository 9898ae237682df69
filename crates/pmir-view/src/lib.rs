//! Human-readable views of a module: class layouts, and an HTML viewer for the effect of each pass.

pub mod layout;
pub mod passes;
