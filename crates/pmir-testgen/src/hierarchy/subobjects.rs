//! The base class subobjects of a complete object, and C++'s rules for ambiguity and final overriders.

use super::{Base, Hierarchy, Member, MemberKind};

/// A complete object or one of its bases.
#[derive(Clone, Debug)]
pub struct Subobject {
    pub class: usize,
    /// An inheritance path from the complete class to this subobject. Each element is a direct base of the previous
    /// one.
    pub path: Vec<usize>,
    pub is_virtual: bool,
    /// The indices of this subobject and of its direct and indirect base subobjects.
    contained_indices: Vec<usize>,
}

/// The declaration of a virtual method in one subobject.
#[derive(Clone, Copy, Debug)]
pub struct VirtualMethod {
    pub subobject_index: usize,
    pub prototype_index: usize,
}

impl Hierarchy {
    /// Returns the subobjects of a complete `class` in postorder, so the complete object is last. The virtual bases
    /// therefore appear in their order of construction.
    pub fn collect_subobjects(&self, class: usize) -> Vec<Subobject> {
        let mut subobjects = Vec::new();
        self.visit_subobject(vec![class], false, &mut subobjects);
        subobjects
    }

    fn visit_subobject(&self, path: Vec<usize>, is_virtual: bool, subobjects: &mut Vec<Subobject>) -> usize {
        let class = path[path.len() - 1];
        if is_virtual
            && let Some(shared_index) = subobjects.iter().position(|other| other.is_virtual && other.class == class)
        {
            return shared_index;
        }
        let mut contained_indices = Vec::new();
        for base in &self.classes[class].bases {
            let index = self.visit_subobject([&path[..], &[base.class]].concat(), base.is_virtual, subobjects);
            contained_indices.extend(&subobjects[index].contained_indices);
        }
        contained_indices.push(subobjects.len());
        subobjects.push(Subobject { class, path, is_virtual, contained_indices });
        subobjects.len() - 1
    }

    /// Counts the subobjects of type `base` in a complete `class`, including the complete object.
    pub fn count_subobjects(&self, base: usize, class: usize) -> usize {
        self.collect_subobjects(class).iter().filter(|subobject| subobject.class == base).count()
    }

    /// Returns whether `base` is `class` itself, or an unambiguous base whose first inheritance path is public.
    pub fn is_convertible(&self, class: usize, base: usize) -> bool {
        let is_public =
            |subobject: &Subobject| subobject.path.windows(2).all(|step| self.get_direct_base(step).access.is_none());
        let subobjects = self.collect_subobjects(class);
        self.count_subobjects(base, class) == 1
            && subobjects.iter().any(|subobject| subobject.class == base && is_public(subobject))
    }

    /// Returns the base specifier for `step`, which is two consecutive elements of an inheritance path.
    pub fn get_direct_base(&self, step: &[usize]) -> &Base {
        self.classes[step[0]].bases.iter().find(|base| base.class == step[1]).expect("a path follows direct bases")
    }

    /// Returns the final overriders of a prototype for the subobject at `subobject_index`. A valid class has exactly
    /// one.
    pub fn find_final_overriders(
        &self,
        subobjects: &[Subobject],
        subobject_index: usize,
        prototype_index: usize,
    ) -> Vec<&Member> {
        let declares = |&index: &usize| {
            subobjects[index].contained_indices.contains(&subobject_index)
                && self.classes[subobjects[index].class].find_method(prototype_index).is_some()
        };
        let candidates: Vec<_> = (0..subobjects.len()).filter(declares).collect();
        let is_final = |&&index: &&usize| {
            !candidates.iter().any(|&other| other != index && subobjects[other].contained_indices.contains(&index))
        };
        candidates
            .iter()
            .filter(is_final)
            .filter_map(|&index| self.classes[subobjects[index].class].find_method(prototype_index))
            .collect()
    }

    /// Returns every virtual method that one of `subobjects` declares.
    pub fn collect_virtual_methods(&self, subobjects: &[Subobject]) -> Vec<VirtualMethod> {
        let mut methods = Vec::new();
        for (subobject_index, subobject) in subobjects.iter().enumerate() {
            for member in &self.classes[subobject.class].members {
                if member.is_virtual
                    && let Some(prototype_index) = member.prototype_index()
                {
                    methods.push(VirtualMethod { subobject_index, prototype_index });
                }
            }
        }
        methods
    }

    /// Returns whether the destructor or a final overrider of `class` is pure.
    pub fn is_abstract(&self, class: usize) -> bool {
        let subobjects = self.collect_subobjects(class);
        self.classes[class].members.iter().any(|member| member.kind == MemberKind::Dtor && member.is_pure)
            || self.collect_virtual_methods(&subobjects).into_iter().any(|method| {
                self.find_final_overriders(&subobjects, method.subobject_index, method.prototype_index)[0].is_pure
            })
    }

    /// Counts the class objects in one `class`, including itself, its bases, its fields and their array elements.
    pub fn count_objects(&self, class: usize) -> usize {
        let mut object_count = 0;
        for subobject in self.collect_subobjects(class) {
            object_count += 1;
            for field in &self.classes[subobject.class].fields {
                if let Some(field_class) = field.ty.element_class() {
                    object_count += field.ty.element_count() * self.count_objects(field_class);
                }
            }
        }
        object_count
    }
}
