//! pmir's passes: constructor expansion, constant folding and the optimiser.
//!
//! [`PASSES`] lists the passes, a [`Pipeline`] orders them, and [`run`] executes one. Each module of this crate uses
//! only those above it in this table:
//!
//! | Module | Contains |
//! | --- | --- |
//! | `options`, `tuning` | the options of a run, and every heuristic threshold |
//! | `analysis` | function and module analyses |
//! | `context` | what a pass receives and returns, and the caches of the analyses |
//! | `utils` | transformations that several passes share |
//! | `lower` | `expand` and `fold`, which every level needs, and the folding engine |
//! | `transform` | the optimisation passes, none of which imports another |
//! | `passes`, `pipeline` | the table of passes, and their order |
//! | `manager` | the pass manager |

mod analysis;
mod context;
mod lower;
mod manager;
mod options;
mod passes;
mod pipeline;
mod transform;
mod tuning;
mod utils;

pub use manager::{Observer, run};
pub use options::{PassOptions, Remark, World};
pub use passes::{PASSES, Pass};
pub use pipeline::{Pipeline, UnknownPass};
pub use pmir_ir::Level;
