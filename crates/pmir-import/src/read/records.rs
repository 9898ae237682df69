//! Classes and unions.

use std::collections::{BTreeMap, BTreeSet};

use pmir_abi::WORD;
use pmir_ir::{Access, Base, ClassAttributes, ClassId, ClassKind, FieldAttributes, Linkage};

use super::types::{align_attribute, fits_bit_field};
use super::{RESERVED, Reader, template_reason};
use crate::clang::{Cursor, Kind, Shape, Ty};
use crate::discover::{Entity, Need, hidden_members, is_needed};
use crate::model::{Record, RecordField};

/// The class whose members are being read.
pub(super) struct Owner<'e, 's> {
    pub entity: &'e Entity<'s>,
    pub cursor: Cursor<'s>,
    pub class: ClassId,
    pub methods: Vec<Cursor<'s>>,
    /// How C++ source names it, if it can.
    pub spelling: Option<String>,
    pub is_final: bool,
}

/// How the IR says that a class is packed, if it is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    /// On each field that is.
    Fields,
    /// On the class, as C++ does.
    Attribute,
    /// On the class, because `#pragma pack` reaches its vptr; each field then states its alignment.
    Vptr,
}

impl<'s> Reader<'_, 's> {
    pub(super) fn read_record(&mut self, entity: &Entity<'s>, cursor: Cursor<'s>) {
        let ty = entity.ty;
        let (Some(size), Some(align), Some(class)) = (ty.size(), ty.align(), self.class(ty)) else {
            if cursor.pattern().is_some() {
                self.omit(
                    cursor,
                    "it stays incomplete: the headers do not define its template, or that fails for these arguments",
                );
            }
            return;
        };
        let methods = ty.methods();
        let packing = match () {
            () if cursor.has_attribute(Kind::Packed) => Packing::Attribute,
            () if align < WORD && methods.iter().any(|method| method.is_virtual()) => Packing::Vptr,
            () => Packing::Fields,
        };
        let (Some(bases), Some(fields)) = (self.read_bases(cursor, class), self.read_fields(ty, align, packing)) else {
            return self.omit(cursor, "it stays incomplete: Clang gives no offsets for it");
        };
        let is_final = cursor.has_attribute(Kind::Final);
        let owner = Owner { entity, cursor, class, methods, spelling: self.speller.source(ty), is_final };
        let attributes = ClassAttributes {
            is_final,
            packed: packing != Packing::Fields,
            nonpod: !entity.traits.map_or_else(|| ty.is_pod(), |traits| traits.pod),
            nontrivial: entity.traits.is_some_and(|traits| !traits.passed_by_value),
            align: align_attribute(align).filter(|_| cursor.has_attribute(Kind::Aligned) || packing == Packing::Vptr),
            linkage: if self.lacks_key_function(&owner) { Linkage::Inline } else { Linkage::External },
            symbol: None,
        };
        let mut record = Record {
            kind: if cursor.kind() == Kind::Union { ClassKind::Union } else { ClassKind::Class },
            attributes,
            size,
            align,
            data_size: entity.data_size,
            // An unnamed class cannot be asked about, but it is passed only as part of another, which can.
            passing_is_known: entity.traits.is_some() || cursor.is_unnamed(),
            pod_only_for_clang: entity.traits.is_some_and(|traits| {
                traits.pod && (!traits.aggregate || fields.iter().any(|field| field.attributes.no_unique_address))
            }),
            bases,
            fields,
            functions: Vec::new(),
            statics: Vec::new(),
        };
        let mut left_out = Vec::new();
        self.read_methods(&owner, &mut record, &mut left_out);
        if entity.need >= Need::Members {
            self.read_other_members(&owner, &mut record, &mut left_out);
        }
        self.list(&owner, left_out);
        self.model.records.insert(class, record);
    }

    fn read_bases(&mut self, cursor: Cursor<'s>, class: ClassId) -> Option<Vec<(Base, u64)>> {
        let span = self.model.decls[class].span;
        let read = |base: Cursor<'s>| {
            let (is_virtual, access) = (base.is_virtual_base(), base.access());
            Some((Base { class: self.class(base.ty())?, is_virtual, access, span }, cursor.base_offset_bits(base)? / 8))
        };
        cursor.ty().bases().into_iter().map(read).collect()
    }

    fn read_fields(&mut self, class: Ty<'s>, class_align: u64, packing: Packing) -> Option<Vec<RecordField>> {
        let class_is_packed = packing == Packing::Attribute;
        let fields = class.fields();
        let offsets = fields.iter().map(|field| field.field_offset_bits()).collect::<Option<Vec<_>>>()?;
        // `#pragma pack` shows only in its effect: a field with less alignment than its type.
        let has_pragma = !class_is_packed
            && fields.iter().any(|field| field.written_align() > Some(class_align) && !field.has_attributes());
        let mut unnamed = 0;
        let mut read = |(field, offset_bits): (Cursor<'s>, u64)| {
            let (ty, bit_width) = (field.ty(), field.bit_width());
            let name = match field.name() {
                name if name.is_empty() && bit_width.is_some() => None,
                name if name.is_empty() || name.contains('(') => {
                    unnamed += 1;
                    Some(self.name(&format!("unnamed{unnamed}")))
                }
                name => Some(self.name(&name)),
            };
            // libclang measures what a reference refers to.
            let (size, natural, written) = match ty.shape() {
                Shape::Pointer(..) if ty.spelling().ends_with('&') => (WORD, WORD, WORD),
                _ => (ty.size().unwrap_or(0), ty.align()?, field.written_align()?),
            };
            let packed = field.has_attribute(Kind::Packed);
            // libclang does not evaluate the argument of `alignas`. The greatest that the offset allows gives the layout.
            let greatest = class_align.min(1 << (offset_bits / 8).trailing_zeros().min(62));
            let is_aligned = field.has_attribute(Kind::Aligned);
            let align = match () {
                () if is_aligned => literal_alignment(field).map_or(greatest, |align| align.max(written).min(greatest)),
                () if packed || class_is_packed => 1,
                () => written.min(class_align),
            };
            let is_lowered = align < natural && !class_is_packed;
            let attributes = FieldAttributes {
                packed: packed || is_lowered || (has_pragma && bit_width.is_some()),
                no_unique_address: field.has_attributes() && field.printed().contains("no_unique_address"),
                align: align_attribute(align).filter(|_| {
                    (is_aligned || align != natural || packing == Packing::Vptr)
                        && align > 1
                        && (is_aligned || bit_width.is_none())
                }),
            };
            let ty = self.convert(ty).and_then(|converted| match bit_width {
                Some(width) if !fits_bit_field(&self.model.decls[converted.ty], width) => {
                    Err("the bit-field is wider than its type".to_owned())
                }
                _ => Ok(converted.ty),
            });
            Some(RecordField { name, ty, bit_width, attributes, offset_bits, size, align })
        };
        fields.into_iter().zip(offsets).map(&mut read).collect()
    }

    /// Whether it has no key function, although its declaration in the IR might suggest one: it is a template
    /// instance, or its key function is defined inline further down.
    fn lacks_key_function(&self, owner: &Owner<'_, 's>) -> bool {
        let mut virtuals = owner.methods.iter().filter(|method| method.is_virtual());
        let key = virtuals.clone().find(|method| !method.is_pure() && !method.is_inline());
        virtuals.any(|method| method.pattern().is_some()) || key.is_some_and(|&key| self.is_inline(key))
    }

    fn read_methods(&mut self, owner: &Owner<'_, 's>, record: &mut Record, left_out: &mut LeftOut<'s>) {
        for &method in &owner.methods {
            let read = match method.kind() {
                _ if !is_needed(method, owner.entity.need) => {
                    // What C++ supplies and then deletes was never written, so nobody misses it.
                    if !(method.is_defaulted() && method.is_deleted()) {
                        left_out.push((method, unneeded_reason(method)));
                    }
                    continue;
                }
                Kind::Constructor | Kind::Destructor => self.read_structor(owner, method),
                _ => self.read_method(owner, method),
            };
            match read {
                Ok(callable) => record.functions.extend(callable),
                Err(reason) => self.omit(method, reason),
            }
        }
        self.complete_constructors(owner, record);
        self.complete_allocation(owner, record);
    }

    fn read_other_members(&mut self, owner: &Owner<'_, 's>, record: &mut Record, left_out: &mut LeftOut<'s>) {
        for member in owner.cursor.children().into_iter().chain(owner.entity.statics.iter().copied()) {
            match member.kind() {
                Kind::Variable if member.access() == Access::Private => left_out.push((member, PRIVATE)),
                Kind::Variable => match self.read_variable(member, Some(owner)) {
                    Ok(variable) => record.statics.push(variable),
                    Err(reason) => self.omit(member, reason),
                },
                Kind::Enum if self.joins_class(member) && member.access() != Access::Private => {
                    record.statics.extend(self.read_enumerators(member, Some(owner.class)));
                }
                Kind::Using if member.name() == owner.cursor.name() => left_out.push((member, INHERITED)),
                _ => left_out.extend(template_reason(member).map(|reason| (member, reason))),
            }
        }
        for member in hidden_members(owner.cursor) {
            let is_read = || owner.entity.statics.iter().any(|found| found.name() == member.name());
            let reason = match member.kind() {
                Kind::Variable if member.access() == Access::Private => Some(PRIVATE),
                Kind::Variable if !is_read() => Some("a static member of an instance that no requested header names"),
                _ => template_reason(member),
            };
            left_out.extend(reason.map(|reason| (member, reason)));
        }
    }

    /// Lists a requested class's members one by one, and another's on one line for each reason.
    fn list(&mut self, owner: &Owner<'_, 's>, left_out: LeftOut<'s>) {
        if owner.entity.need == Need::Requested {
            return left_out.into_iter().for_each(|(member, reason)| self.omit(member, reason));
        }
        let class = self.speller.text(owner.entity.ty);
        if owner.entity.need < Need::Members {
            if !left_out.is_empty() {
                let reason = "only its layout is needed; a typedef imports all of it";
                self.omit_named(format!("the other members of {class}"), reason);
            }
            return;
        }
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        left_out.into_iter().for_each(|(member, reason)| _ = groups.entry(reason).or_default().insert(member.name()));
        for (reason, names) in groups {
            self.omit_named(format!("{class}::{{{}}}", Vec::from_iter(names).join(", ")), reason);
        }
    }
}

/// The argument of a field's one `alignas` or `aligned`, if that is a number.
fn literal_alignment(field: Cursor) -> Option<u64> {
    let printed = field.printed().replace("alignas(", "aligned(");
    let [_, argument] = printed.split("aligned(").collect::<Vec<_>>()[..] else { return None };
    argument.split(')').next()?.parse().ok()
}

/// Members that an import never has, each with the reason.
type LeftOut<'s> = Vec<(Cursor<'s>, &'static str)>;

const PRIVATE: &str = "private";
pub(super) const INHERITED: &str = "inherited constructors exist only where C++ code uses them";

/// Whether it may say `using Base::Base`. In a template, libclang does not tell that from another `using`.
pub(super) fn may_inherit_constructors(class: Cursor) -> bool {
    class.children().iter().any(|member| member.kind() == Kind::Using && member.name() == class.name())
        || hidden_members(class).iter().any(|member| member.kind() == Kind::Using)
}

fn unneeded_reason(method: Cursor) -> &'static str {
    match method.access() {
        _ if method.is_deleted() => "deleted",
        Access::Private => PRIVATE,
        _ => RESERVED,
    }
}
