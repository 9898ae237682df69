//! The limits on the total size of a module's vtables, construction vtables and VTTs.
//!
//! The ABI makes these tables grow with the third or fourth power of the depth of a hierarchy with virtual bases. They
//! are counted class by class, without building an entry, and the count stops at the first class that exceeds a limit.
//! A construction vtable group counts as the base's own group, so each class is measured once.

use cranelift_entity::{EntitySet, SecondaryMap};
use pmir_ir::limits::{CONSTRUCTION_VTABLE_COUNT, CONSTRUCTION_WORD_COUNT, VTABLE_WORD_COUNT};
use pmir_ir::parallel::{Workload, run_in_pool};
use pmir_ir::{ClassId, Constant, Diagnostic, FuncId, Module, Op};
use rayon::prelude::*;

use crate::Abi;

#[derive(Clone, Copy)]
enum Table {
    Vtable(ClassId),
    /// A VTT and the construction vtables that it refers to.
    Vtt(ClassId),
}

impl Abi<'_> {
    /// Checks the size of the tables that the expanded `module` refers to or exports.
    pub fn check_module_table_sizes(self, module: &Module) -> Result<(), Diagnostic> {
        run_in_pool(Workload::for_scanning(module), || self.check_table_sizes_in_pool(module))
    }

    fn check_table_sizes_in_pool(self, module: &Module) -> Result<(), Diagnostic> {
        let initializers = module.initializers.values().flatten().map(|initializer| &initializer.body);
        let bodies: Vec<_> = module.bodies.values().flatten().map(|body| &**body).chain(initializers).collect();
        let referenced_tables: Vec<Table> = (bodies.par_iter().with_min_len(module.min_task_len()))
            .flat_map_iter(|body| {
                body.nodes.values().filter_map(move |node| match node.op {
                    Op::SetVptrs => self.types.pointee_class(body[node.pointer()].ty).map(Table::Vtable),
                    Op::Const(Constant::Vtable(class, _)) => Some(Table::Vtable(class)),
                    Op::Const(Constant::Vtt(class)) => Some(Table::Vtt(class)),
                    _ => None,
                })
            })
            .collect();
        let (mut vtable_classes, mut vtt_classes) = (EntitySet::new(), EntitySet::new());
        for table in referenced_tables {
            match table {
                Table::Vtable(class) => vtable_classes.insert(class),
                Table::Vtt(class) => vtt_classes.insert(class),
            };
        }

        let mut totals = TableTotals::default();
        for &class in &self.class_order {
            let has_virtual_bases = !self[class].facts.virtual_bases.is_empty();
            // The thunks of a virtual function are found by building the vtable of its class.
            let is_virtual_definition =
                |&function: &FuncId| self[function].is_virtual() && module.body(function).is_some();
            if vtt_classes.contains(class)
                || has_virtual_bases && self.defines_key_function(module, class) == Some(true)
            {
                totals.add_vtable(self, class)?;
                totals.add_vtt(self, class)?;
            } else if vtable_classes.contains(class) || self[class].functions.iter().any(is_virtual_definition) {
                totals.add_vtable(self, class)?;
            }
        }
        Ok(())
    }

    /// Checks the size of all the tables of the complete `classes`.
    pub fn check_class_table_sizes(self, classes: &[ClassId]) -> Result<(), Diagnostic> {
        let mut totals = TableTotals::default();
        for &class in classes {
            totals.add_vtable(self, class)?;
            totals.add_vtt(self, class)?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct TableTotals {
    vtable_word_count: u64,
    construction_word_count: u64,
    construction_vtable_count: u64,
    group_word_counts: SecondaryMap<ClassId, Option<u64>>,
}

impl TableTotals {
    fn get_group_word_count(&mut self, abi: Abi, class: ClassId) -> u64 {
        *self.group_word_counts[class].get_or_insert_with(|| abi.count_vtable_words(class))
    }

    fn add_vtable(&mut self, abi: Abi, class: ClassId) -> Result<(), Diagnostic> {
        if !abi[class].facts.dynamic {
            return Ok(());
        }
        self.vtable_word_count += self.get_group_word_count(abi, class);
        if !abi.has_one_vptr(class) {
            // Such a group is built from the inheritance graph, which may be larger than the group.
            self.vtable_word_count += abi.subobjects(class).len() as u64;
        }
        check_total(abi, class, self.vtable_word_count, VTABLE_WORD_COUNT, "words of vtables")
    }

    fn add_vtt(&mut self, abi: Abi, class: ClassId) -> Result<(), Diagnostic> {
        let has_virtual_bases = |class: ClassId| !abi[class].facts.virtual_bases.is_empty();
        if !has_virtual_bases(class) {
            return Ok(());
        }
        for subobject in abi.subobjects(class).iter().filter(|subobject| has_virtual_bases(subobject.class)) {
            self.construction_word_count += abi.count_direct_vtt_entries(subobject.class);
            if subobject.class != class {
                self.construction_word_count += self.get_group_word_count(abi, subobject.class);
                self.construction_vtable_count += 1;
            }
            let word_unit = "words of construction vtables and VTTs";
            check_total(abi, class, self.construction_word_count, CONSTRUCTION_WORD_COUNT, word_unit)?;
            check_total(abi, class, self.construction_vtable_count, CONSTRUCTION_VTABLE_COUNT, "construction vtables")?;
        }
        Ok(())
    }
}

fn check_total(abi: Abi, class: ClassId, total: u64, limit: u64, unit: &str) -> Result<(), Diagnostic> {
    if total <= limit {
        return Ok(());
    }
    let message = format!("with class `{}`, the module has more than {limit} {unit}", abi.class_name(class));
    Err(Diagnostic::error(abi[class].span, message)
        .help("the limit is on the sum over all classes: split the module, or reduce the depth of the hierarchy"))
}
