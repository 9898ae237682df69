//! Conversions, stores, selections, comparisons and dereferences of member pointers.

use super::Generator;
use super::types::{MemberType, Scalar, Ty};

impl Generator {
    /// Returns the names of the fields of type `field` that `class` itself declares, or of its methods if `field` is
    /// `None`.
    fn list_declared_members(&self, class: usize, field: Option<Scalar>) -> Vec<String> {
        let declared_by_class = &self.classes[class];
        match field {
            Some(scalar) => (0..declared_by_class.fields.len())
                .filter(|&index| declared_by_class.fields[index] == scalar)
                .map(|index| format!("f{index}"))
                .collect(),
            None => {
                let mut names: Vec<_> =
                    declared_by_class.declared_methods.iter().map(|method| format!("m{method}")).collect();
                if declared_by_class.has_non_virtual_method {
                    names.push("n".into());
                }
                names
            }
        }
    }

    fn non_virtual_bases(&self, class: usize) -> impl Iterator<Item = usize> {
        self.classes[class].bases.iter().filter(|base| !base.is_virtual).map(|base| base.class)
    }

    fn has_member(&self, class: usize, field: Option<Scalar>) -> bool {
        !self.list_declared_members(class, field).is_empty()
            || self.non_virtual_bases(class).any(|base| self.has_member(base, field))
    }

    pub(super) fn choose_member_type(&mut self, class: usize) -> MemberType {
        let visible = self
            .visible_values()
            .filter_map(|value| if let Ty::Member(member) = value.ty { Some(member) } else { None });
        let in_use: Vec<_> = visible.filter(|member| member.class == class).collect();
        if !in_use.is_empty() && self.rng.random_bool(60) {
            return *self.rng.choose(&in_use);
        }
        let kinds = [None, None, None, Some(Scalar::I32), Some(Scalar::U64), Some(Scalar::U8), Some(Scalar::F64)];
        let kinds: Vec<_> = kinds.into_iter().filter(|&field| self.has_member(class, field)).collect();
        if kinds.is_empty() {
            MemberType { class, field: None, is_nullable: true }
        } else {
            MemberType { class, field: *self.rng.choose(&kinds), is_nullable: self.rng.random_bool(40) }
        }
    }

    /// Chooses a member pointer type of a direct non-virtual base that converts to `ty`.
    fn choose_base_member_type(&mut self, ty: MemberType) -> Option<MemberType> {
        let is_convertible = |generator: &Self, base| {
            generator.non_virtual_bases(ty.class).any(|direct| direct == base)
                && (ty.is_nullable || generator.has_member(base, ty.field))
        };
        self.choose_class(is_convertible).map(|class| MemberType { class, ..ty })
    }

    fn format_member_conversion(member: &str, from: MemberType, to: MemberType) -> String {
        format!("(ptrmem_plus {member}, (base_offset $C{}, $C{}) : {to})", to.class, from.class)
    }

    /// Generates a constant expression of type `ty`, which is valid in a global's initialiser.
    pub(super) fn generate_member_constant(&mut self, ty: MemberType) -> String {
        let declared_by_class = self.list_declared_members(ty.class, ty.field);
        match self.choose_base_member_type(ty) {
            Some(base) if declared_by_class.is_empty() || self.rng.random_bool(50) => {
                Self::format_member_conversion(&self.generate_member_constant(base), base, ty)
            }
            _ if declared_by_class.is_empty() || ty.is_nullable && self.rng.random_bool(30) => {
                format!("(ptrmem_cst null : {ty})")
            }
            _ => format!("(ptrmem_cst $C{}::{})", ty.class, self.rng.choose(&declared_by_class)),
        }
    }

    pub(super) fn generate_member_pointer(&mut self, ty: MemberType, depth: usize) -> String {
        match (self.rng.random_below(8), self.choose_base_member_type(ty)) {
            (0..=3, Some(base)) if depth > 0 => {
                let member = self.generate_value(&Ty::Member(base), depth);
                if self.rng.random_bool(80) {
                    return Self::format_member_conversion(&member, base, ty);
                }
                let offset = format!("(base_offset $C{}, $C{})", ty.class, base.class);
                format!("(ptrmem_plus {member}, {} : {ty})", self.generate_opaque(&Ty::Scalar(Scalar::I64), &offset))
            }
            (2 | 6, _) if depth > 0 => {
                // Add an offset and then subtract it, so that a fold of the two steps must account for both.
                let (member, offset) =
                    (self.generate_value(&Ty::Member(ty), depth - 1), *self.rng.choose(&[0, 8, 24, 4096]));
                let (mut forward, backward) = (format!("{offset}"), format!("-{offset}"));
                if self.rng.random_bool(40) {
                    forward = self.generate_opaque(&Ty::Scalar(Scalar::I64), &format!("(const {forward} : i64)"));
                }
                format!("(ptrmem_plus (ptrmem_plus {member}, {forward} : {ty}), {backward} : {ty})")
            }
            (4 | 5, _) => self.generate_table_load(&Ty::Member(ty), |generator| generator.generate_member_constant(ty)),
            _ => self.generate_member_constant(ty),
        }
    }

    pub(super) fn emit_member_statement(&mut self) {
        let class = self.choose_visible_class().expect("the caller checked that an object is visible");
        let (kind, ty) = (self.rng.random_below(12), self.choose_member_type(class));
        if kind > 3 {
            let object = self.generate_bound_value(&Ty::Object(class), 1);
            return self.maybe_emit_loop(40, |generator| generator.emit_member_pointer_use(&object, class));
        }
        let member = self.generate_bound_value(&Ty::Member(ty), 2);
        match kind {
            0 => self.mix_member_bits(&member, ty),
            1 => {
                self.emit_cell_store(&Ty::Member(ty));
                let (object, stored) = (
                    self.generate_bound_value(&Ty::Object(class), 0),
                    self.generate_bound_value(&Ty::new_cell(&Ty::Member(ty)), 0),
                );
                let stored = self.bind_value(&format!("load {stored}"));
                self.emit_member_dereference(&object, &stored, ty);
            }
            _ => {
                let (op, other) = (*self.rng.choose(&["eq", "ne"]), self.generate_value(&Ty::Member(ty), 2));
                self.mix_into_hash(&format!("({op} {member}, {other})"), Scalar::BOOL);
                if ty.is_nullable {
                    self.compare_adjusted_null(&member, ty);
                }
            }
        }
    }

    /// Compares `member` with a null to which an offset was added, which must still be null.
    fn compare_adjusted_null(&mut self, member: &str, ty: MemberType) {
        let null = self.generate_opaque(&Ty::Member(ty), &format!("(ptrmem_cst null : {ty})"));
        let offset = self.generate_operand(Scalar::I64, 0);
        self.mix_into_hash(&format!("(eq {member}, (ptrmem_plus {null}, {offset} : {ty}))"), Scalar::BOOL);
    }

    /// Mixes the bits of `member` that do not depend on code addresses into the hash.
    fn mix_member_bits(&mut self, member: &str, ty: MemberType) {
        if ty.field.is_some() {
            return self.mix_into_hash(&format!("(bitcast {member} : i64)"), Scalar::I64);
        }
        self.emit_if(&format!("(ne {member}, null)"), |generator| {
            let slot = generator.bind_value(&format!("alloca {ty}"));
            generator.emit_line(format!("store {slot}, {member}"));
            generator.mix_into_hash(
                &format!("(add (load (offset {slot}, 8 : *i64)), (ptrmem_offset {member}))"),
                Scalar::I64,
            );
            generator
                .mix_into_hash(&format!("(eq (load (offset {slot}, 0 : *u64)), (ptrmem_word {member}))"), Scalar::BOOL);
        });
    }

    pub(super) fn emit_member_pointer_use(&mut self, object: &str, class: usize) {
        let stored = self.classes[class].next.filter(|_| self.rng.random_bool(60));
        let ty = stored.unwrap_or_else(|| self.choose_member_type(class));
        let mut member = match stored {
            Some(_) => self.bind_value(&format!("load (field {object}, $C{class}::next)")),
            None => self.generate_bound_value(&Ty::Member(ty), 2),
        };
        if stored.is_some() {
            let next = self.generate_value(&Ty::Member(ty), 1);
            self.emit_line(format!("store (field {object}, $C{class}::next), {next}"));
        }
        if self.rng.random_bool(10) {
            let (from, to) = (self.bind_value(&format!("alloca {ty}")), self.bind_value(&format!("alloca {ty}")));
            self.emit_line(format!("store {from}, {member}; mem_copy {to}, {from}, (sizeof {ty})"));
            member = self.bind_value(&format!("load {to}"));
        }
        // Relative to a base, a one-byte field could be at offset -1, and that conversion traps.
        let base = self.choose_base_member_type(MemberType { is_nullable: true, ..ty });
        let Some(base) = base.filter(|_| ty.field != Some(Scalar::U8) && self.rng.random_bool(25)) else {
            // The member pointer may alias a field that is also accessed directly.
            let accesses_directly = ty.field.is_some() && self.rng.random_bool(50);
            if accesses_directly {
                self.emit_field_access(object, class);
            }
            self.emit_member_dereference(object, &member, ty);
            if accesses_directly {
                self.emit_field_access(object, class);
            }
            return;
        };
        let member = format!("(ptrmem_plus {member}, (neg (base_offset $C{class}, $C{})) : {base})", base.class);
        let member = if self.rng.random_bool(50) { self.generate_opaque(&Ty::Member(base), &member) } else { member };
        let member = self.bind_value(&member);
        self.emit_member_dereference(&format!("(upcast {object} : *$C{})", base.class), &member, ty);
    }

    fn emit_member_dereference(&mut self, object: &str, member: &str, ty: MemberType) {
        let apply = |generator: &mut Self| {
            let address = generator.bind_value(&format!("ptrmem_ref {object}, {member}"));
            if let Some(scalar) = ty.field {
                generator.emit_access(&address, scalar);
                return generator.mix_into_hash(&format!("(load {address})"), scalar);
            }
            let result = generator.bind_throwing(&format!("call {address}({})", generator.current_hash()));
            generator.mix_into_hash(&result, Scalar::U64);
        };
        if ty.is_nullable { self.emit_if(&format!("(ne {member}, null)"), apply) } else { apply(self) }
    }
}
