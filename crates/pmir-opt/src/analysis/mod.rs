//! Analyses of one body and of a whole module. None modifies the code, and each result is a snapshot.
//!
//! A pass obtains the cached ones from its `FunctionContext` and its [`ModuleContext`].

mod alias;
mod allocators;
mod call_graph;
mod class_hierarchy;
mod constant_data;
mod control_flow;
mod cost;
mod dynamic_type;
mod function_attributes;
mod loops;
mod memory_location;
mod method_pointers;
mod module_context;
mod must_execute;
mod partial_objects;
mod reachability;
mod termination;
mod type_stability;
mod values;
mod virtual_targets;

pub(crate) use alias::*;
use allocators::*;
pub(crate) use call_graph::*;
pub(crate) use class_hierarchy::*;
pub(crate) use constant_data::*;
pub(crate) use control_flow::*;
pub(crate) use cost::*;
pub(crate) use dynamic_type::*;
pub(crate) use function_attributes::*;
pub(crate) use loops::*;
pub(crate) use memory_location::{BasePointer, MemoryLocation};
pub(crate) use method_pointers::*;
pub(crate) use module_context::*;
pub(crate) use must_execute::*;
pub(crate) use partial_objects::*;
pub(crate) use reachability::*;
pub(crate) use termination::*;
pub(crate) use type_stability::*;
pub(crate) use values::*;
pub(crate) use virtual_targets::*;
