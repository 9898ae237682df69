//! Generates a hierarchy by rejection sampling: it adds one random class at a time, and discards a class that is
//! ill-formed C++, too large, or unsuitable for the hierarchy's [`Purpose`].

use pmir_test_support::Rng;

use super::{Base, Class, Dispatch, DualText, Hierarchy, Member, MemberKind, Prototype, Scalar, Signature, Type, dual};

const MAX_CLASS_COUNT: usize = 12;
const MAX_OBJECT_COUNT: usize = 32;

/// Each overloadable operator, with its parameter count as a method.
#[rustfmt::skip]
const OPERATORS: &[(&str, usize)] = &[
    ("+", 0), ("-", 0), ("*", 0), ("&", 0), ("~", 0), ("!", 0), ("++", 0), ("--", 0), ("->", 0), ("+", 1), ("-", 1),
    ("*", 1), ("/", 1), ("%", 1), ("&", 1), ("|", 1), ("^", 1), ("+=", 1), ("-=", 1), ("*=", 1), ("/=", 1), ("%=", 1),
    ("&=", 1), ("|=", 1), ("^=", 1), ("<<", 1), (">>", 1), ("<<=", 1), (">>=", 1), ("==", 1), ("!=", 1), ("<", 1),
    (">", 1), ("<=", 1), (">=", 1), ("&&", 1), ("||", 1), (",", 1), ("->*", 1), ("[]", 1), ("()", 0), ("()", 2),
];

/// The check that uses a hierarchy, which determines the classes that it may contain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Only data and symbols are compared, so every valid class is allowed.
    Layout,
    /// The code is executed, so every function must be callable, and g++ and Clang must agree on every layout.
    Program,
}

/// The probability of each feature, in percent. Each hierarchy draws its own, so that it tests a few features densely.
pub(super) struct FeatureRates {
    virtual_bases: usize,
    non_public_bases: usize,
    empty: usize,
    polymorphic: usize,
    fieldless: usize,
    covariant: usize,
    special_members: usize,
    pub floats: usize,
    pub bit_fields: usize,
    pub class_fields: usize,
    pub overlapping: usize,
    pub packed: usize,
    pub aligned: usize,
}

pub(super) struct Generator {
    pub rng: Rng,
    pub purpose: Purpose,
    pub rates: FeatureRates,
    pub hierarchy: Hierarchy,
    /// Types that were already generated. Reusing them produces substitutions in mangled names.
    pub used_types: Vec<Type>,
}

impl Hierarchy {
    /// Generates the hierarchy for `seed`.
    pub fn generate(seed: u64, purpose: Purpose) -> Self {
        let mut rng = Rng::new(seed);
        let rates = FeatureRates {
            virtual_bases: *rng.choose(&[0, 25, 50, 80]),
            non_public_bases: *rng.choose(&[0, 0, 25]),
            empty: *rng.choose(&[0, 10, 20, 50]),
            polymorphic: *rng.choose(&[0, 30, 60, 90]),
            fieldless: *rng.choose(&[10, 40, 70]),
            covariant: *rng.choose(&[0, 15, 60]),
            special_members: *rng.choose(if purpose == Purpose::Layout { &[5, 20, 40] } else { &[15, 50, 80] }),
            floats: *rng.choose(&[10, 15, 40, 95]),
            bit_fields: *rng.choose(&[0, 0, 15, 60]),
            class_fields: *rng.choose(&[15, 30, 80]),
            overlapping: *rng.choose(&[0, 0, 60]),
            packed: *rng.choose(&[0, 0, 0, 15]),
            aligned: *rng.choose(&[0, 0, 10]),
        };
        let enumeration =
            Type::Enum(format!("{}::E{seed}", rng.choose(&["a", "a::b"])), *rng.choose(&Scalar::INTEGERS));
        let class_count = rng.random_range(2..MAX_CLASS_COUNT + 1);
        let hierarchy = Hierarchy { seed, enumeration, classes: Vec::new(), prototypes: Vec::new() };
        let mut generator = Generator { rng, purpose, rates, hierarchy, used_types: Vec::new() };
        while generator.hierarchy.classes.len() < class_count {
            let prototype_count = generator.hierarchy.prototypes.len();
            let used_type_count = generator.used_types.len();
            if !generator.add_class() {
                generator.hierarchy.classes.pop();
                generator.hierarchy.prototypes.truncate(prototype_count);
                generator.used_types.truncate(used_type_count);
            }
        }
        generator.hierarchy
    }
}

impl Generator {
    /// Returns the index of the incomplete class, which is the one being generated.
    pub fn current_class_index(&self) -> usize {
        self.hierarchy.classes.len() - 1
    }

    fn current_class_mut(&mut self) -> &mut Class {
        self.hierarchy.classes.last_mut().expect("a class is being generated")
    }

    /// Appends a class, and returns whether it is acceptable. The caller removes it if not.
    fn add_class(&mut self) -> bool {
        let class_index = self.hierarchy.classes.len();
        let scope = match self.rng.random_below(10) {
            0 if class_index > 0 => self.rng.choose(&self.hierarchy.classes).qualified_name(),
            _ => self.rng.choose(&["", "", "", "a", "a", "a::b", "b::a", "std", "std::a"]).to_string(),
        };
        let is_union = self.rng.random_bool(6);
        let is_empty = !is_union && self.rng.random_bool(self.rates.empty);
        let is_polymorphic = !is_union && !is_empty && self.rng.random_bool(self.rates.polymorphic);
        let (name, attributes) = (format!("K{}_{class_index}_", self.hierarchy.seed), self.choose_attributes());
        let is_final = self.rng.random_bool(5);
        self.hierarchy.classes.push(Class { scope, name, is_union, is_final, attributes, ..Class::default() });

        if !is_union {
            self.add_bases(is_empty);
        }
        let is_fieldless = is_empty || self.hierarchy.is_dynamic(class_index) || is_polymorphic;
        if !is_fieldless || !is_empty && !self.rng.random_bool(self.rates.fieldless) {
            for _ in 0..*self.rng.choose(&[1, 1, 2, 2, 3, 4, 6]) {
                let field = self.generate_field();
                self.current_class_mut().fields.push(field);
            }
            self.current_class_mut().is_non_pod =
                self.current_class_mut().fields.iter().any(|field| field.is_named) && self.rng.random_bool(8);
        }
        if self.hierarchy.count_objects(class_index) > MAX_OBJECT_COUNT || !self.add_overriders() {
            return false;
        }

        if is_polymorphic {
            for _ in 0..self.rng.random_range(1..4) {
                let dispatch = if self.rng.random_bool(4) { Dispatch::Deleted } else { Dispatch::Virtual };
                self.add_function(dispatch);
            }
        }
        if self.rng.random_bool(40) {
            let dispatch = if self.rng.random_bool(25) { Dispatch::Static } else { Dispatch::Direct };
            self.add_function(dispatch);
        }
        self.add_special_members(is_polymorphic);
        let mut members = std::mem::take(&mut self.current_class_mut().members);
        self.rng.shuffle(&mut members);
        self.current_class_mut().members = members;
        self.purpose == Purpose::Layout || self.is_runnable()
    }

    fn is_runnable(&self) -> bool {
        let (hierarchy, class_index) = (&self.hierarchy, self.current_class_index());
        // C++ cannot convert to a direct base that is also an indirect base.
        hierarchy.classes[class_index].bases.iter().all(|base| hierarchy.count_subobjects(base.class, class_index) == 1)
            && hierarchy.find_divergences(class_index).is_empty()
    }

    fn add_bases(&mut self, only_empty: bool) {
        let class_index = self.current_class_index();
        for _ in 0..*self.rng.choose(&[0, 1, 1, 2, 2, 3, 3, 4]) {
            // Sometimes take the greater of two indices, which makes hierarchies deeper.
            let class = self.choose_class().max(if self.rng.random_bool(40) { self.choose_class() } else { 0 });
            let Class { is_union, is_final, .. } = self.hierarchy.classes[class];
            let is_duplicate = self.current_class_mut().bases.iter().any(|base| base.class == class);
            if class == class_index
                || is_union
                || is_final
                || is_duplicate
                || only_empty && !self.hierarchy.is_empty(class)
            {
                continue;
            }
            let is_virtual = !only_empty && self.rng.random_bool(self.rates.virtual_bases);
            let access =
                self.rng.random_bool(self.rates.non_public_bases).then(|| *self.rng.choose(&["private", "protected"]));
            self.current_class_mut().bases.push(Base { class, is_virtual, access });
        }
    }

    /// Overrides each inherited method that lacks a unique final overrider, and a random subset of the others. Returns
    /// false if a required overrider cannot be declared.
    fn add_overriders(&mut self) -> bool {
        let subobjects = self.hierarchy.collect_subobjects(self.current_class_index());
        let inherited = self.hierarchy.collect_virtual_methods(&subobjects);
        for prototype_index in 0..self.hierarchy.prototypes.len() {
            let declarers = inherited
                .iter()
                .filter(|method| method.prototype_index == prototype_index)
                .map(|method| method.subobject_index);
            let overriders: Vec<_> = declarers
                .map(|subobject_index| {
                    self.hierarchy.find_final_overriders(&subobjects, subobject_index, prototype_index)
                })
                .collect();
            let is_required = overriders.iter().any(|candidates| candidates.len() > 1);
            let percent = if overriders.iter().any(|candidates| candidates[0].is_pure) { 80 } else { 30 };
            if is_required || !overriders.is_empty() && self.rng.random_bool(percent) {
                let is_declared = self.declare_function(prototype_index).is_some();
                if is_required && !is_declared {
                    return false;
                }
            }
        }
        true
    }

    /// Declares a prototype in the incomplete class. Returns `None` if it is a duplicate or would be an invalid
    /// overrider.
    fn declare_function(&mut self, prototype_index: usize) -> Option<()> {
        let (hierarchy, class_index) = (&self.hierarchy, self.current_class_index());
        let Prototype { signature, dispatch, name } = &hierarchy.prototypes[prototype_index];
        let is_virtual = matches!(dispatch, Dispatch::Virtual | Dispatch::Deleted);
        let declared = hierarchy
            .collect_subobjects(class_index)
            .into_iter()
            .filter_map(|subobject| hierarchy.classes[subobject.class].find_method(prototype_index));
        let overridden: Vec<_> = declared.filter(|_| is_virtual).collect();
        if hierarchy.classes[class_index].find_method(prototype_index).is_some()
            || overridden.iter().any(|member| member.is_final)
        {
            return None;
        }
        let mut result = signature.result.clone();
        // A thunk cannot adjust the result of a variadic function, and a conversion function's result is part of its
        // name.
        let may_be_covariant = !signature.is_variadic && name.pmir != "`operator cast`" && !overridden.is_empty();
        if may_be_covariant && matches!(&result, Type::Pointer(pointee) if matches!(**pointee, Type::Class(..))) {
            let derives = |class, member: &Member| {
                let base = hierarchy.get_signature(class_index, member).result.pointee_class();
                base.is_some_and(|base| hierarchy.is_convertible(class, base))
            };
            let candidates: Vec<_> =
                (0..=class_index).filter(|&class| overridden.iter().all(|member| derives(class, member))).collect();
            let class = if self.rng.random_bool(50) {
                *candidates.last()?
            } else {
                *candidates.get(self.rng.random_below(candidates.len().max(1)))?
            };
            result = hierarchy.get_class_type(class).into_pointer();
        }
        let is_pure =
            *dispatch == Dispatch::Virtual && self.rng.random_bool(if overridden.is_empty() { 12 } else { 3 });
        let member = Member {
            kind: MemberKind::Function(prototype_index, result),
            is_virtual,
            has_virtual_keyword: is_virtual && (overridden.is_empty() || self.rng.random_bool(50)),
            is_pure,
            is_final: is_virtual && !is_pure && self.rng.random_bool(4),
            is_inline: !is_pure && *dispatch != Dispatch::Deleted && self.rng.random_bool(15),
        };
        self.current_class_mut().members.push(member);
        Some(())
    }

    /// Declares a function with a new prototype, or with one that another class already declares.
    fn add_function(&mut self, dispatch: Dispatch) {
        let prototype_count = self.hierarchy.prototypes.len();
        let existing_index = self.rng.random_below(prototype_count * 4 + 1);
        if self.hierarchy.prototypes.get(existing_index).is_some_and(|existing| existing.dispatch == dispatch) {
            self.declare_function(existing_index);
            return;
        }
        let prototype = self.generate_prototype(dispatch);
        let conflicts = |other: &Prototype| {
            let (a, b) = (&prototype.signature, &other.signature);
            prototype.name == other.name
                && a.params == b.params
                && a.is_variadic == b.is_variadic
                && a.is_const == b.is_const
        };
        if !self.hierarchy.prototypes.iter().any(conflicts) {
            self.hierarchy.prototypes.push(prototype);
            self.declare_function(prototype_count);
        }
    }

    fn generate_prototype(&mut self, dispatch: Dispatch) -> Prototype {
        let is_method = dispatch != Dispatch::Static;
        let result = if is_method && self.rng.random_bool(self.rates.covariant) {
            let class = if self.rng.random_bool(60) { self.current_class_index() } else { self.choose_class() };
            self.hierarchy.get_class_type(class).into_pointer()
        } else if self.rng.random_bool(30) {
            Type::Void
        } else {
            self.generate_passed_type()
        };
        let is_layout = self.purpose == Purpose::Layout;
        let mut param_count =
            *self.rng.choose(if is_layout { &[0, 0, 0, 1, 1, 2, 5] } else { &[0, 0, 1, 1, 2, 4, 11] });
        let mut is_variadic = self.rng.random_bool(7);
        let name = match self.rng.random_below(10) {
            _ if !is_layout => DualText::from_shared(format!("m{}", self.hierarchy.prototypes.len())),
            _ if !is_method => DualText::from_shared("s"),
            0 | 1 => {
                let operator;
                ((operator, param_count), is_variadic) = (*self.rng.choose(OPERATORS), false);
                dual!("`operator{operator}`", "operator{operator}")
            }
            2 if result != Type::Void => {
                (param_count, is_variadic) = (0, false);
                dual!("`operator cast`", "operator {result:#}")
            }
            _ => DualText::from_shared(self.rng.choose(&["get", "set", "a", "b", "m_1"])),
        };
        let mut params: Vec<_> = (0..param_count).map(|_| self.generate_passed_type()).collect();
        if !is_layout {
            // The evaluation order of arguments is unspecified, so at most one may have observable constructors.
            let mut nontrivial_count = 0;
            for ty in std::mem::take(&mut params) {
                let is_nontrivial = ty.element_class().is_some_and(|class| !self.hierarchy.is_trivial(class));
                nontrivial_count += usize::from(is_nontrivial);
                if !is_nontrivial || nontrivial_count == 1 {
                    params.push(ty);
                }
            }
            if is_variadic {
                params.push(Type::LONG);
            }
        }
        Prototype {
            name,
            signature: Signature { params, is_variadic, is_const: is_method && self.rng.random_bool(30), result },
            dispatch,
        }
    }

    fn add_special_members(&mut self, is_polymorphic: bool) {
        let class_index = self.current_class_index();
        let mut kinds = Vec::new();
        if self.rng.random_bool(self.rates.special_members) {
            kinds.push(MemberKind::DefaultCtor);
            if self.rng.random_bool(45) {
                kinds.push(MemberKind::SeededCtor);
            }
            if self.rng.random_bool(20) {
                kinds.push(MemberKind::CopyCtor);
            }
        }
        let has_virtual_keyword = is_polymorphic && self.rng.random_bool(30);
        if has_virtual_keyword || self.rng.random_bool(self.rates.special_members * 2 / 3) {
            kinds.push(MemberKind::Dtor);
        }
        for kind in kinds {
            let is_dtor = kind == MemberKind::Dtor;
            let has_virtual_keyword = has_virtual_keyword && is_dtor;
            let is_virtual = has_virtual_keyword || is_dtor && self.hierarchy.has_virtual_dtor(class_index);
            let (is_pure, is_inline) = (has_virtual_keyword && self.rng.random_bool(8), self.rng.random_bool(15));
            self.current_class_mut().members.push(Member {
                kind,
                is_virtual,
                has_virtual_keyword,
                is_pure,
                is_final: false,
                is_inline,
            });
        }
    }
}
