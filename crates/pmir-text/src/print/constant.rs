//! Prints constants, either inline as operands or as separate instructions.

use pmir_ir::typing::{Literal, Operand, get_constant_type};
use pmir_ir::*;

use super::body::BodyPrinter;
use super::write_display;

impl BodyPrinter<'_, '_> {
    /// Returns the operand that the parser would produce if `value` were printed inline, or `None` if it has no inline
    /// syntax.
    pub fn get_inline_operand(&self, value: Value) -> Option<Operand> {
        let ty = self.body[value].ty;
        match self.body.constant(value)? {
            Constant::Function(method) if self.decls[method].this_class().is_some() => None,
            address @ (Constant::Function(_) | Constant::Global(_)) => get_constant_type(self.decls, address)
                .filter(|&intrinsic_type| self.decls.types.are_compatible(intrinsic_type, ty))
                .map(Operand::Value),
            constant => convert_to_literal(constant, ty)
                .filter(|literal| literal.to_constant(self.decls, ty) == Some(constant))
                .map(Operand::Literal),
        }
    }

    /// Returns whether `value` can be printed inline at a position where a literal gets the type `expected`.
    pub fn can_inline_as(&self, value: Value, expected: Type) -> bool {
        self.get_inline_operand(value).is_some() && self.decls.types.are_compatible(expected, self.body[value].ty)
    }

    /// Writes `constant`, of type `ty`, as a literal or as the name of a function or global.
    pub fn write_inline_constant(&mut self, constant: Constant, ty: Type) {
        match (constant, convert_to_literal(constant, ty)) {
            (Constant::Global(global), _) => self.printer.write_global_name(self.out, global),
            (Constant::Function(function), _) => self.write_function_reference(function),
            (_, Some(Literal::Int(value))) if value < 0 => write_display(self.out, value as i64),
            (_, Some(Literal::Int(value))) => write_display(self.out, value as u64),
            (_, Some(Literal::Bool(value))) => write_display(self.out, value),
            (_, Some(Literal::String(text))) => write_string_literal(self.out, &self.decls[text]),
            (Constant::Bits(bits), Some(Literal::Float(as_f64, as_f32))) => match ty {
                Type::F32 if as_f32.is_nan() => {
                    self.write_nan(as_f32.is_sign_negative(), bits, f32::MANTISSA_DIGITS - 1)
                }
                Type::F32 => write_display(self.out, format_args!("{as_f32:?}")),
                _ if as_f64.is_nan() => self.write_nan(as_f64.is_sign_negative(), bits, f64::MANTISSA_DIGITS - 1),
                _ => write_display(self.out, format_args!("{as_f64:?}")),
            },
            _ => self.out.push_str("null"),
        }
    }

    fn write_nan(&mut self, is_negative: bool, bits: u64, fraction_bits: u32) {
        self.out.push_str(if is_negative { "-nan" } else { "nan" });
        let fraction = bits & ((1 << fraction_bits) - 1);
        if fraction != 1 << (fraction_bits - 1) {
            write_display(self.out, format_args!("({fraction:#x})"));
        }
    }

    /// Writes the name of `function`, followed by its signature if the name is overloaded.
    fn write_function_reference(&mut self, function: FuncId) {
        self.printer.write_function_name(self.out, function);
        if self.printer.overloads(function).is_some() {
            self.printer.write_overload_signature(self.out, function);
        }
    }

    pub fn write_field_name(&mut self, field: FieldId) {
        let Field { class, name, .. } = self.decls[field];
        self.write_class_name(class);
        self.out.push_str("::");
        match name {
            Some(name) => self.decls.write_name(self.out, name),
            None => self.out.push('_'),
        }
    }

    pub fn write_class_name(&mut self, class: ClassId) {
        self.decls.write_path(self.out, &self.decls[class].path);
    }

    /// Writes the instruction that produces `constant` with the type `ty`.
    pub fn write_constant_instruction(&mut self, constant: Constant, ty: Type) {
        match constant {
            Constant::Undef => self.out.push_str("undef"),
            Constant::TypeInfo(operand_type) => {
                self.out.push_str("typeinfo ");
                self.decls.write_type(self.out, operand_type);
            }
            Constant::Vtable(class, offset) => {
                self.out.push_str("vtable ");
                self.write_class_name(class);
                write_display(self.out, format_args!(", {offset}"));
            }
            Constant::Vtt(class) => {
                self.out.push_str("vtt ");
                self.write_class_name(class);
            }
            Constant::PtrMem(member) => self.write_member_pointer(member),
            _ => {
                let is_method =
                    matches!(constant, Constant::Function(function) if self.decls[function].this_class().is_some());
                self.out.push_str(if is_method { "address " } else { "const " });
                self.write_inline_constant(constant, ty);
            }
        }
        if get_constant_type(self.decls, constant) != Some(ty) {
            self.write_annotation(ty);
        }
    }

    fn write_member_pointer(&mut self, member: PtrMemCst) {
        self.out.push_str("ptrmem_cst ");
        match member {
            PtrMemCst::Null => self.out.push_str("null"),
            PtrMemCst::OwnField(field) | PtrMemCst::Field(field, _) => self.write_field_name(field),
            PtrMemCst::Method(method, _) => self.write_function_reference(method),
        }
        if let PtrMemCst::Field(_, offset) | PtrMemCst::Method(_, offset) = member
            && !matches!(member, PtrMemCst::Method(_, 0))
        {
            write_display(self.out, format_args!(", {offset}"));
        }
    }

    pub fn write_annotation(&mut self, ty: Type) {
        self.out.push_str(" : ");
        self.decls.write_type(self.out, ty);
    }
}

/// Returns the literal that denotes `constant` of type `ty`, if there is one.
fn convert_to_literal(constant: Constant, ty: Type) -> Option<Literal> {
    Some(match (constant, ty.scalar()) {
        (Constant::Null | Constant::PtrMem(PtrMemCst::Null), _) => Literal::Null,
        (Constant::String(text), _) => Literal::String(text),
        (Constant::Bits(bits), Some(Scalar::Bool)) => Literal::Bool(bits != 0),
        (Constant::Bits(bits), Some(Scalar::F32 | Scalar::F64)) => {
            Literal::Float(f64::from_bits(bits), f32::from_bits(bits as u32))
        }
        (Constant::Bits(bits), Some(scalar)) if scalar.is_signed() == Some(true) => {
            let shift = 64 - scalar.bits();
            Literal::Int(((bits << shift) as i64 >> shift).into())
        }
        (Constant::Bits(bits), Some(_)) => Literal::Int(bits.into()),
        _ => return None,
    })
}
