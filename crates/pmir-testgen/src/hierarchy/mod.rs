//! Random class hierarchies, emitted as both pmir and C++.
//!
//! This module models just enough of C++'s rules to generate valid programs. It knows nothing of the ABI, so it cannot
//! share a layout bug with the compiler.

mod declare;
mod divergences;
mod generate;
mod random_types;
mod subobjects;
mod text;

pub use divergences::Divergence;
pub use generate::Purpose;
pub use subobjects::{Subobject, VirtualMethod};
pub(crate) use text::dual;
pub use text::{DualText, HeaderKind, Scalar, Signature, Type};

/// Two to twelve classes in topological order: a class's bases and field types precede it.
#[derive(Debug)]
pub struct Hierarchy {
    /// The generator's seed. Every name contains it, so that many hierarchies can share a source file.
    pub seed: u64,
    /// The only enum type of the hierarchy.
    pub enumeration: Type,
    pub classes: Vec<Class>,
    /// The member function prototypes, each of which several classes may declare.
    pub prototypes: Vec<Prototype>,
}

/// A class or union.
#[derive(Debug, Default)]
pub struct Class {
    /// The qualified name of the enclosing namespace or class. It is empty for the global namespace.
    pub scope: String,
    /// The unqualified name, `K{seed}_{index}_`, from which the layout check attributes a symbol to its class.
    pub name: String,
    pub is_union: bool,
    pub is_final: bool,
    /// Whether the fields are private, which makes the class non-POD for the purpose of layout.
    pub is_non_pod: bool,
    pub attributes: LayoutAttributes,
    /// The direct bases, in declaration order.
    pub bases: Vec<Base>,
    /// The non-static data members. The field at index 3 is named `f3`.
    pub fields: Vec<Field>,
    /// The user-declared member functions.
    pub members: Vec<Member>,
}

/// The attributes that affect the layout of a class or a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LayoutAttributes {
    pub packed: bool,
    pub align: Option<usize>,
    pub no_unique_address: bool,
}

/// A direct base.
#[derive(Clone, Copy, Debug)]
pub struct Base {
    /// An index into [`Hierarchy::classes`].
    pub class: usize,
    pub is_virtual: bool,
    /// `private` or `protected`, or `None` for a public base.
    pub access: Option<&'static str>,
}

/// A data member.
#[derive(Clone, Debug)]
pub struct Field {
    pub ty: Type,
    /// The width in bits, if the field is a bit-field.
    pub width: Option<usize>,
    /// False for an unnamed bit-field.
    pub is_named: bool,
    pub attributes: LayoutAttributes,
}

/// The name and signature of a member function. Virtual functions with the same prototype override each other.
#[derive(Clone, Debug)]
pub struct Prototype {
    pub name: DualText,
    /// The signature of the first declaration. An overrider may have a covariant result type.
    pub signature: Signature,
    pub dispatch: Dispatch,
}

/// How a function is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dispatch {
    /// A static member function, called without an object.
    Static,
    /// A non-virtual method.
    Direct,
    /// A virtual method.
    Virtual,
    /// A deleted virtual method, which occupies a vtable slot but cannot be called.
    Deleted,
}

/// A function that a class declares.
#[derive(Clone, Debug)]
pub struct Member {
    pub kind: MemberKind,
    /// Whether the function is virtual, either by its keyword or because it overrides.
    pub is_virtual: bool,
    pub has_virtual_keyword: bool,
    pub is_pure: bool,
    pub is_final: bool,
    pub is_inline: bool,
}

/// The kinds of member function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberKind {
    /// A method or static function, with the index of its [`Prototype`] and its possibly covariant result type.
    Function(usize, Type),
    /// `C()`
    DefaultCtor,
    /// `C(long)`
    SeededCtor,
    /// `C(const C&)`
    CopyCtor,
    /// `~C()`
    Dtor,
}

impl Member {
    /// Returns the index into [`Hierarchy::prototypes`], or `None` for a constructor or destructor.
    pub fn prototype_index(&self) -> Option<usize> {
        if let MemberKind::Function(prototype_index, _) = self.kind { Some(prototype_index) } else { None }
    }
}

impl Class {
    pub fn qualified_name(&self) -> String {
        if self.scope.is_empty() { self.name.clone() } else { format!("{}::{}", self.scope, self.name) }
    }

    /// Returns whether the class has a user-declared member of this `kind`.
    pub fn has_member(&self, kind: &MemberKind) -> bool {
        self.members.iter().any(|member| member.kind == *kind)
    }

    /// Returns the class's own declaration of a prototype, ignoring inherited ones.
    pub fn find_method(&self, prototype_index: usize) -> Option<&Member> {
        self.members.iter().find(|member| member.prototype_index() == Some(prototype_index))
    }

    /// Returns the class indices of the direct bases and of the fields of class or class array type.
    pub fn component_classes(&self) -> impl Iterator<Item = usize> {
        let fields = self.fields.iter().filter_map(|field| field.ty.element_class());
        self.bases.iter().map(|base| base.class).chain(fields)
    }
}

impl Hierarchy {
    pub fn get_class_type(&self, class: usize) -> Type {
        Type::Class(class, self.classes[class].qualified_name())
    }

    /// Returns the signature of `member` of `class`, without `this`.
    pub fn get_signature(&self, class: usize, member: &Member) -> Signature {
        match &member.kind {
            MemberKind::Function(prototype_index, result) => {
                Signature { result: result.clone(), ..self.prototypes[*prototype_index].signature.clone() }
            }
            MemberKind::DefaultCtor | MemberKind::Dtor => Signature::new([], Type::Void),
            MemberKind::SeededCtor => Signature::new([Type::LONG], Type::Void),
            MemberKind::CopyCtor => {
                Signature::new([Type::Reference(Type::Const(self.get_class_type(class).into()).into())], Type::Void)
            }
        }
    }

    /// Returns whether `predicate` is true for `class` or for one of its direct or indirect bases.
    pub fn has_base_matching(&self, class: usize, predicate: &dyn Fn(&Class) -> bool) -> bool {
        predicate(&self.classes[class])
            || self.classes[class].bases.iter().any(|base| self.has_base_matching(base.class, predicate))
    }

    /// Returns whether `predicate` is true for `class` or for the class of any of its base or member subobjects.
    pub fn has_subobject_matching(&self, class: usize, predicate: &dyn Fn(&Class) -> bool) -> bool {
        predicate(&self.classes[class])
            || self.classes[class].component_classes().any(|part| self.has_subobject_matching(part, predicate))
    }

    /// Returns whether `class` declares or inherits a virtual function.
    pub fn is_polymorphic(&self, class: usize) -> bool {
        self.has_base_matching(class, &|class| class.members.iter().any(|member| member.is_virtual))
    }

    /// Returns whether `class` has a direct or indirect virtual base.
    pub fn has_virtual_base(&self, class: usize) -> bool {
        self.has_base_matching(class, &|class| class.bases.iter().any(|base| base.is_virtual))
    }

    /// Returns whether `class` requires a vptr.
    pub fn is_dynamic(&self, class: usize) -> bool {
        self.is_polymorphic(class) || self.has_virtual_base(class)
    }

    /// Returns whether `class` declares or inherits a virtual destructor.
    pub fn has_virtual_dtor(&self, class: usize) -> bool {
        self.has_base_matching(class, &|class| {
            class.members.iter().any(|member| member.kind == MemberKind::Dtor && member.is_virtual)
        })
    }

    /// Returns whether `class` has neither a vptr nor a field that occupies storage.
    pub fn is_empty(&self, class: usize) -> bool {
        let occupies_storage = |field: &Field| {
            let overlaps = matches!(field.ty, Type::Class(class, _) if self.is_empty(class));
            field.width != Some(0) && !(overlaps && field.attributes.no_unique_address)
        };
        !self.is_dynamic(class) && !self.has_base_matching(class, &|class| class.fields.iter().any(occupies_storage))
    }

    /// Returns whether `class` or any of its subobjects has a vptr.
    pub fn contains_vptr(&self, class: usize) -> bool {
        self.is_dynamic(class) || self.classes[class].component_classes().any(|part| self.contains_vptr(part))
    }

    /// Returns whether the constructors and the destructor of `class` are all trivial.
    pub fn is_trivial(&self, class: usize) -> bool {
        !self.contains_vptr(class)
            && !self.has_subobject_matching(class, &|class| {
                class.members.iter().any(|member| member.prototype_index().is_none())
            })
    }

    /// Returns whether `class` or a subobject has a reference field, which prevents default construction.
    pub fn contains_reference(&self, class: usize) -> bool {
        self.has_subobject_matching(class, &|class| {
            class.fields.iter().any(|field| matches!(field.ty, Type::Reference(_)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_in_topological_order_and_have_unique_final_overriders() {
        for seed in 0..50 {
            let hierarchy = Hierarchy::generate(seed, Purpose::Layout);
            for (class_index, class) in hierarchy.classes.iter().enumerate() {
                assert!(class.component_classes().all(|component| component < class_index), "seed {seed}");
                let subobjects = hierarchy.collect_subobjects(class_index);
                for VirtualMethod { subobject_index, prototype_index } in hierarchy.collect_virtual_methods(&subobjects)
                {
                    let overriders = hierarchy.find_final_overriders(&subobjects, subobject_index, prototype_index);
                    assert_eq!(overriders.len(), 1, "seed {seed}, class {class_index}");
                }
            }
        }
    }

    #[test]
    fn virtual_base_is_shared_and_non_virtual_base_is_repeated() {
        for (is_virtual, expected_count) in [(true, 1), (false, 2)] {
            let create_class = |bases: &[usize], is_virtual| Class {
                bases: bases.iter().map(|&class| Base { class, is_virtual, access: None }).collect(),
                ..Class::default()
            };
            let classes = vec![
                Class::default(),
                create_class(&[0], is_virtual),
                create_class(&[0], is_virtual),
                create_class(&[1, 2], false),
            ];
            let diamond = Hierarchy { seed: 0, enumeration: Type::Void, classes, prototypes: Vec::new() };
            assert_eq!(diamond.count_subobjects(0, 3), expected_count);
            assert_eq!(diamond.is_convertible(3, 0), is_virtual);
        }
    }
}
