//! Random fields, types and signatures.

use super::generate::Generator;
use super::{Field, LayoutAttributes, Purpose, Scalar, Signature, Type};

impl Generator {
    fn choose_integral_type(&mut self) -> Scalar {
        if self.rng.random_bool(70) { *self.rng.choose(&Scalar::INTEGERS) } else { *self.rng.choose(&Scalar::OTHERS) }
    }

    fn choose_arithmetic_type(&mut self) -> Type {
        if self.rng.random_bool(self.rates.floats) {
            // Prefer one type per hierarchy, so that AArch64's homogeneous floating-point aggregates occur.
            let preferred = Scalar::FLOATS[self.hierarchy.seed as usize % 2];
            Type::Scalar(if self.rng.random_bool(80) { preferred } else { *self.rng.choose(&Scalar::FLOATS) })
        } else if self.rng.random_bool(6) {
            self.hierarchy.enumeration.clone()
        } else {
            Type::Scalar(self.choose_integral_type())
        }
    }

    /// Chooses a class index, which may be that of the incomplete class.
    pub(super) fn choose_class(&mut self) -> usize {
        self.rng.random_below(self.hierarchy.classes.len())
    }

    /// Chooses a class, and returns its index only if it is complete and not abstract.
    fn choose_concrete_class(&mut self) -> Option<usize> {
        let class = self.choose_class();
        (class < self.current_class_index() && !self.hierarchy.is_abstract(class)).then_some(class)
    }

    /// Like [`Self::choose_concrete_class`], but keeps the class with a probability of only `percent` / 100.
    fn maybe_choose_concrete_class(&mut self, percent: usize) -> Option<usize> {
        let class = self.choose_concrete_class()?;
        self.rng.random_bool(percent).then_some(class)
    }

    /// Chooses a non-class, non-array type whose values the cross-link programs can construct and print.
    fn choose_value_type(&mut self) -> Type {
        let make_member_pointer = |member: Type| Type::Member("Dial".into(), member.into());
        match self.rng.random_below(24) {
            0 => Type::Void.into_pointer(),
            1 => make_member_pointer(Type::LONG),
            2 => make_member_pointer(Type::Function(Signature::new([], Type::LONG).into())),
            _ => self.choose_arithmetic_type(),
        }
    }

    /// Chooses a parameter type from every form that has its own mangling, nested at most `depth` levels.
    pub(super) fn generate_compound_type(&mut self, depth: usize) -> Type {
        if !self.used_types.is_empty() && self.rng.random_bool(25) {
            return self.rng.choose(&self.used_types).clone();
        }
        let ty = match self.rng.random_below(if depth == 0 { 3 } else { 10 }) {
            0 | 1 => self.choose_arithmetic_type(),
            2 => self
                .choose_concrete_class()
                .map_or(Type::Void.into_pointer(), |class| self.hierarchy.get_class_type(class)),
            3..=6 => self.generate_pointee_type(depth - 1, true).into_pointer(),
            7 => Type::Function(self.generate_signature(depth - 1).into()).into_pointer(),
            _ => {
                let class = self.choose_class();
                let member = if self.rng.random_bool(50) {
                    Type::Function(
                        Signature { is_const: self.rng.random_bool(40), ..self.generate_signature(depth - 1) }.into(),
                    )
                } else {
                    self.generate_pointee_type(depth - 1, false)
                };
                Type::Member(self.hierarchy.classes[class].qualified_name(), member.into())
            }
        };
        self.used_types.push(ty.clone());
        ty
    }

    fn generate_pointee_type(&mut self, depth: usize, may_be_incomplete: bool) -> Type {
        let ty = match self.rng.random_below(8) {
            0..=2 if may_be_incomplete => {
                let class = self.choose_class();
                self.hierarchy.get_class_type(class)
            }
            3 => Type::Array(self.rng.random_range(1..20), self.generate_compound_type(depth).into()),
            _ => self.generate_compound_type(depth),
        };
        if self.rng.random_bool(35) { Type::Const(ty.into()) } else { ty }
    }

    fn generate_parameter_type(&mut self, depth: usize) -> Type {
        match self.rng.random_below(12) {
            0 | 1 => Type::Reference(self.generate_pointee_type(depth, true).into()),
            2 => Type::RvalueReference(self.generate_pointee_type(depth, true).into()),
            3 if depth == 0 => Type::Const(Type::Void.into()).into_pointer(),
            _ => self.generate_compound_type(depth),
        }
    }

    fn generate_signature(&mut self, depth: usize) -> Signature {
        let params: Vec<_> = (0..self.rng.random_below(4)).map(|_| self.generate_parameter_type(depth)).collect();
        let result = if self.rng.random_bool(50) { Type::Void } else { self.generate_parameter_type(depth) };
        Signature { is_variadic: self.rng.random_bool(8), ..Signature::new(params, result) }
    }

    /// Chooses the type of a parameter or result.
    pub(super) fn generate_passed_type(&mut self) -> Type {
        if self.purpose == Purpose::Layout {
            let depth = self.rng.random_below(3);
            return self.generate_parameter_type(depth);
        }
        let class = self.maybe_choose_concrete_class(60);
        match class
            .filter(|&class| self.hierarchy.count_objects(class) <= 6 && self.hierarchy.is_passed_identically(class))
        {
            Some(class) => self.hierarchy.get_class_type(class),
            None => self.choose_value_type(),
        }
    }

    /// Chooses `packed` and `align` for a class or a field.
    pub(super) fn choose_attributes(&mut self) -> LayoutAttributes {
        let align = self.rng.random_bool(self.rates.aligned).then(|| 1 << self.rng.random_below(7));
        LayoutAttributes { packed: self.rng.random_bool(self.rates.packed), align, no_unique_address: false }
    }

    /// Generates a field for the incomplete class.
    pub(super) fn generate_field(&mut self) -> Field {
        let mut attributes = self.choose_attributes();
        if self.rng.random_bool(self.rates.bit_fields) {
            let scalar = self.choose_integral_type();
            let is_named = self.rng.random_bool(80);
            let max_width = if self.rng.random_bool(50) { scalar.bits.min(9) } else { scalar.bits };
            let width = if !is_named && self.rng.random_bool(50) { 0 } else { self.rng.random_range(1..max_width + 1) };
            let attributes =
                if is_named && self.rng.random_bool(50) { attributes } else { LayoutAttributes::default() };
            return Field { ty: Type::Scalar(scalar), width: Some(width), is_named, attributes };
        }
        let is_in_union = self.hierarchy.classes[self.current_class_index()].is_union;
        let class = self.maybe_choose_concrete_class(self.rates.class_fields);
        let mut ty = match class.filter(|&class| !is_in_union || self.hierarchy.is_trivial(class)) {
            Some(class) => self.hierarchy.get_class_type(class),
            None if self.purpose == Purpose::Layout && !is_in_union && self.rng.random_bool(1) => {
                let ty = Type::Reference(self.choose_arithmetic_type().into());
                return Field { ty, width: None, is_named: true, attributes };
            }
            None => self.choose_value_type(),
        };
        while ty.element_count() < 3 && self.rng.random_bool(12) {
            ty = Type::Array(self.rng.random_range(1..4), ty.into());
        }
        attributes.no_unique_address =
            self.rng.random_bool(self.rates.overlapping / if class.is_some() { 1 } else { 10 });
        Field { ty, width: None, is_named: true, attributes }
    }
}
