//! Layout queries for binding generators: offsets, vtable slots, member pointer words and symbols. No code is
//! generated.

use pmir_abi::{Abi, AbiTables, ClassLayout, Symbol, VtableId};
use pmir_ir::typing::{TypingContext, check_constant, get_constant_type};
use pmir_ir::{self as ir, ClassId, Constant, Diagnostic, FieldId, FuncId, FunctionKind, Op, PtrMemCst, Span};

use crate::module::find_function;
use crate::{Error, Module, Result, Target};

/// The layouts of a module's declarations on one target, queried by name.
///
/// Names are spelled as in the text form, such as `geo::Shape::area` or `C::m[fn(i32)]`. To iterate over a whole
/// module, or to query vtables and argument registers, use [`Layouts::abi`].
///
/// ```
/// use pmir::{Module, Target, Word};
///
/// let text = "class A { a: i64 }
///             class B { b: i32; virtual fn f(); virtual fn g() }
///             class D : B, A {}";
/// let module = Module::parse("d.pmir", text)?;
/// let layouts = module.layouts(Target::Aarch64)?;
/// assert_eq!(layouts.class("D")?.size, 24);
/// assert_eq!(layouts.base("D", "A")?.offset, 16);
/// assert_eq!(layouts.slot("B::g")?, 8);
/// assert_eq!(layouts.symbol("B::g")?, "_ZN1B1gEv");
/// assert_eq!(layouts.member_pointer("D", "B::g")?, [Word::Int(8), Word::Int(1)]);
/// # Ok::<(), pmir::Error>(())
/// ```
pub struct Layouts<'a> {
    ir: &'a ir::Module,
    tables: AbiTables,
}

/// The position of a field in the class that declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldLayout {
    /// The offset of the field's first byte.
    pub offset: u64,
    /// The size of the field's type, in bytes.
    pub size: u64,
    /// The bits that the field occupies, if it is a bit-field.
    pub bit_field: Option<BitField>,
}

/// The bits of a bit-field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BitField {
    /// The index of the first bit in the byte at [`FieldLayout::offset`], counted from the least significant bit.
    pub first_bit: u32,
    /// The width in bits.
    pub width: u32,
}

/// The position of a base class subobject in a derived class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BaseLayout {
    /// The offset in a complete object of the derived class.
    pub offset: i64,
    /// How to compute the offset in any other object, if the inheritance path includes a virtual base.
    pub virtual_base: Option<VirtualBaseOffset>,
}

/// A base offset that depends on the dynamic type: the `i64` in a vtable slot, plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VirtualBaseOffset {
    /// The byte offset, from the vtable's address point, of the slot that contains the virtual base's offset.
    pub slot_offset: i64,
    /// The offset of the base from that virtual base.
    pub non_virtual_offset: i64,
}

/// One 8-byte word of a member pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    /// An integer constant.
    Int(i64),
    /// The address of the named symbol.
    Address(String),
}

impl Module {
    /// Computes the class layouts for `target`. It fails if a class or global exceeds the size limit.
    pub fn layouts(&self, target: Target) -> Result<Layouts<'_>> {
        Ok(Layouts { ir: self.ir(), tables: self.abi_tables(target)? })
    }
}

impl Layouts<'_> {
    /// Returns the complete ABI, whose queries take handles instead of names.
    pub fn abi(&self) -> Abi<'_> {
        self.tables.view(&self.ir.decls)
    }

    /// Returns the size, alignment and bases of the complete class `name`.
    pub fn class(&self, name: &str) -> Result<&ClassLayout> {
        Ok(self.abi().layout(self.find_class(name)?))
    }

    /// Returns the position of the field `name`, such as `C::m`, in its class.
    pub fn field(&self, name: &str) -> Result<FieldLayout> {
        let (abi, field) = (self.abi(), self.find_field(name)?);
        let start = abi.field_bit_offset(field);
        let bit_field = abi[field].bit_width.map(|width| BitField { first_bit: start.bit_index(), width });
        Ok(FieldLayout { offset: start.byte_offset(), size: abi.size_of(abi[field].ty), bit_field })
    }

    /// Returns the position in `derived` of the `base` subobject that `upcast` selects.
    pub fn base(&self, derived: &str, base: &str) -> Result<BaseLayout> {
        let (abi, derived, base) = (self.abi(), self.find_class(derived)?, self.find_class(base)?);
        let operands = &[ir::typing::Operand::Value(abi.class_pointer(derived))];
        self.check_instruction(Op::Upcast, operands, Some(abi.class_pointer(base)))?;
        let cast = abi.compute_upcast(derived, base);
        let virtual_base = cast
            .virtual_adjustment
            .map(|step| VirtualBaseOffset { slot_offset: step.vbase_offset_offset, non_virtual_offset: cast.offset });
        Ok(BaseLayout { offset: abi.get_base_offset(derived, base), virtual_base })
    }

    /// Returns the byte offset of the vtable slot of `method` from the address point of its declaring class. A
    /// destructor has two slots, named `` C::`dtor.complete` `` and `` C::`dtor.deleting` ``.
    pub fn slot(&self, method: &str) -> Result<u64> {
        match self.find_entry_point(method)? {
            id if self.abi()[id].is_virtual() => Ok(self.abi().get_vtable_slot_offset(id)),
            _ => Err(self.create_error(format!("`{method}` is not virtual"))),
        }
    }

    /// Returns the words of `&member`, converted to a pointer to a member of `class`: one word for a field, and two for
    /// a method.
    pub fn member_pointer(&self, class: &str, member: &str) -> Result<Vec<Word>> {
        let abi = self.abi();
        let constant = match abi.find_field(member) {
            Some(field) => PtrMemCst::OwnField(field),
            None => PtrMemCst::Method(find_function(self.ir, member)?, 0),
        };
        let ty = get_constant_type(&abi, Constant::PtrMem(constant));
        let Some((ty, &ir::TypeKind::PtrMem(declaring_class, ..))) = ty.map(|ty| (ty, &abi.decls[ty])) else {
            return Err(self.create_error(format!("`{member}` is not a member")));
        };
        check_constant(&abi, Constant::PtrMem(constant), ty, Span::NONE)
            .map_err(|error| self.convert_diagnostic(error))?;
        let class = self.find_class(class)?;
        self.check_instruction(Op::BaseOffset(class, declaring_class), &[], None)?;
        let words = abi.encode_ptrmem(ty, abi.fold_ptrmem_plus(constant, abi.get_base_offset(class, declaring_class)));
        let convert_word = |word| match word {
            pmir_abi::Word::Int(number) => Ok(Word::Int(number)),
            pmir_abi::Word::Address(symbol, _) => self.get_symbol_name(symbol).map(Word::Address),
        };
        words.into_iter().map(convert_word).collect()
    }

    /// Returns the symbol of the function, method or global `name`. A constructor has two entry points, named ``
    /// C::`ctor.complete` `` and `` C::`ctor.base` ``.
    pub fn symbol(&self, name: &str) -> Result<String> {
        match self.abi().find_global(name) {
            Some(global) => self.get_symbol_name(Symbol::Global(global)),
            None => self.get_symbol_name(Symbol::Function(self.find_entry_point(name)?)),
        }
    }

    /// Returns the symbol of the vtable group of `class`, which must be dynamic.
    pub fn vtable_symbol(&self, class: &str) -> Result<String> {
        match self.find_class(class)? {
            id if self.abi()[id].facts.dynamic => self.get_symbol_name(Symbol::Vtable(VtableId::Complete(id))),
            _ => Err(self.create_error(format!("`{class}` has no vtable"))),
        }
    }

    /// Returns the symbol of the `std::type_info` object of `class`.
    pub fn type_info_symbol(&self, class: &str) -> Result<String> {
        self.get_symbol_name(self.abi().get_type_info_symbol(self.abi()[self.find_class(class)?].ty))
    }

    fn convert_diagnostic(&self, error: Diagnostic) -> Error {
        Error::invalid(&self.ir.decls.sources, &[error])
    }

    fn create_error(&self, message: String) -> Error {
        self.convert_diagnostic(Diagnostic::error(Span::NONE, message))
    }

    fn get_symbol_name(&self, symbol: Symbol) -> Result<String> {
        self.abi().mangle_symbol(symbol).map_err(|error| self.convert_diagnostic(error))
    }

    /// Type-checks the instruction that corresponds to a query, because the query is valid exactly when it is.
    fn check_instruction(&self, op: Op, operands: &[ir::typing::Operand], annotation: Option<ir::Type>) -> Result {
        let context =
            TypingContext { decls: &self.ir.decls, function: None, op, operands, annotation, span: Span::NONE };
        context.infer_result_type().map(drop).map_err(|error| self.convert_diagnostic(error))
    }

    fn create_lookup_error(&self, kind: &str, name: &str, candidates: impl Iterator<Item = String>) -> Error {
        self.convert_diagnostic(
            Diagnostic::error(Span::NONE, format!("there is no {kind} `{name}`")).suggest(name, candidates),
        )
    }

    fn find_class(&self, name: &str) -> Result<ClassId> {
        let decls = &self.ir.decls;
        let candidates = decls.classes.keys().map(|class| decls.class_name(class));
        let class = decls.find_class(name).ok_or_else(|| self.create_lookup_error("class", name, candidates))?;
        decls.check_complete(decls[class].ty, Span::NONE).map_err(|error| self.convert_diagnostic(error))?;
        Ok(class)
    }

    fn find_field(&self, name: &str) -> Result<FieldId> {
        let decls = &self.ir.decls;
        let candidates = decls.fields.keys().map(|field| decls.field_name(field));
        decls.find_field(name).ok_or_else(|| self.create_lookup_error("field", name, candidates))
    }

    fn find_entry_point(&self, name: &str) -> Result<FuncId> {
        let (decls, id) = (&self.ir.decls, find_function(self.ir, name)?);
        if !matches!(decls[id].kind, FunctionKind::Ctor(_) | FunctionKind::Dtor(_)) {
            return Ok(id);
        }
        Err(self.create_error(match decls[id].variant(ir::Variant::Complete) {
            Some(complete) => {
                format!("`{name}` has several entry points: name one, as in {}", decls.overload_name(complete))
            }
            None => format!("`{name}` has no code"),
        }))
    }
}
