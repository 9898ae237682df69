//! The limits on the size of an input. Each is above what real programs need, and bounds compile time or stack depth.

/// The maximum nesting depth of pointer, array and function types.
pub const TYPE_DEPTH: usize = 256;

/// The maximum length of a chain of classes in which each is a base of the next, or the type of one of its fields.
pub const CLASS_DEPTH: u32 = 1024;

/// The maximum number of direct and indirect base subobjects of a class.
pub const BASE_SUBOBJECTS: u64 = 16_384;

/// The maximum `N` of an `align(N)` attribute.
pub const ALIGNMENT: u32 = 1 << 16;

/// The maximum size of an object, which is the size of a process's address space.
pub const OBJECT_BYTES: u64 = 1 << 47;

/// The maximum sum, over the classes of a module, of their direct and indirect virtual bases.
pub const MODULE_VIRTUAL_BASE_COUNT: u64 = 1 << 22;

/// The maximum number of words in the vtable groups of a module's complete objects.
pub const VTABLE_WORD_COUNT: u64 = 1 << 24;

/// The maximum number of words in a module's construction vtables and VTTs.
pub const CONSTRUCTION_WORD_COUNT: u64 = 1 << 22;

/// The maximum number of construction vtable groups in a module.
pub const CONSTRUCTION_VTABLE_COUNT: u64 = 1 << 17;

/// The maximum sum, over the members of a module's classes, of the length of the class's qualified name.
pub const MEMBER_QUALIFIER_BYTES: usize = 1 << 29;
