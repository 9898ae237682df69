//! The textual format of pmir: lexer, parser and printer.
//!
//! ```
//! let mut sources = pmir_ir::SourceMap::default();
//! sources.add("twice.pmir", "fn @twice(%x: i32) -> i32 { return (mul %x, 2) }".into()).unwrap();
//! let (module, errors) = pmir_text::parse(sources);
//! assert!(errors.is_empty());
//! assert_eq!(pmir_text::print(&module), "fn @twice(%x: i32) -> i32 {\n  %0 = mul %x, 2\n  return %0\n}\n");
//! ```

mod escape;
mod format;
mod lexer;
mod parse;
mod print;
#[cfg(test)]
mod tests;

pub use format::opcodes;
pub use parse::{MAX_ERRORS, parse};
pub use print::{DeclarationNames, Printer, print};
