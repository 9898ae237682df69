//! Builds the sections that the object writer and the JIT share: code and data, unwind tables, and DWARF.

mod code_and_data;
mod dwarf;
mod section;
mod unwind;

pub use code_and_data::define_program;
pub use dwarf::build_debug_sections;
pub use section::{Section, to_item_address};
pub use unwind::{EXCEPT_TABLE, build_unwind_tables};
