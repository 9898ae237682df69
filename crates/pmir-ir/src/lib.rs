//! The pmir IR: types, classes, instructions, the builder, editing operations and the verifier.
//!
//! A [`Module`] is target-independent. Its [`Decls`] are stored separately from each [`Body`], so that threads can edit
//! different bodies while they share the declarations.

mod body;
pub mod builder;
mod cfg;
mod class;
mod cold;
mod completion;
mod constant;
mod debug_location;
mod diagnostic;
mod display;
mod dominators;
pub mod edit;
pub mod eval;

mod function;
mod global;
mod handlers;
mod hierarchy;
mod intern;
mod item_table;
mod level;
pub mod limits;
mod lookup;
mod module;
mod op;
pub mod parallel;
mod source;
mod types;
pub mod typing;
mod verify;
mod well_formed;

pub use body::*;
pub use cfg::*;
pub use class::*;
pub use cold::{find_cold_blocks, is_cold_block};
pub use completion::complete_classes;
pub use constant::*;
pub use debug_location::*;
pub use diagnostic::*;
pub use display::write_string_literal;
pub use dominators::*;
pub use function::*;
pub use global::*;
pub use handlers::{HandlerChain, Handlers, UnwindTarget};
pub use hierarchy::*;
pub use intern::{Name, Names, StringId, Strings};
pub use item_table::{ItemId, ItemTable, OwnerId};
pub use level::Level;
pub use module::*;
pub use op::*;
pub use source::*;
pub use types::*;
pub use verify::{verify, verify_body};
pub use well_formed::TypeUse;
