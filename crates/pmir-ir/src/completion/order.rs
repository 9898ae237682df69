//! Sorts the classes topologically, so that each follows its bases and the classes of its fields.
//!
//! The traversal is an iterative depth-first search. A back edge means that a class contains itself; it is reported and
//! removed. When a class is finished, its virtual bases are computed and its size is checked against the limits.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::*;

#[derive(Clone, Copy, Default, PartialEq)]
enum VisitState {
    #[default]
    Unvisited,
    InProgress,
    Finished,
}

#[derive(Clone, Copy, Default)]
struct HierarchyMetrics {
    depth: u32,
    non_virtual_base_count: u64,
    /// The class or one of its subobjects exceeds a limit, which has been reported.
    exceeds_limit: bool,
}

/// Returns the complete classes in dependency order.
pub(super) fn sort_classes(decls: &mut Decls, errors: &mut Vec<Diagnostic>) -> Vec<ClassId> {
    let mut states = SecondaryMap::<ClassId, VisitState>::new();
    let mut metrics = SecondaryMap::<ClassId, HierarchyMetrics>::new();
    let mut virtual_base_total = 0;
    let mut order = Vec::with_capacity(decls.classes.len());
    // Each entry is a class and the index of its next dependency, counting the bases and then the fields.
    let mut stack: Vec<(ClassId, usize)> = Vec::new();
    for root in decls.classes.keys() {
        if states[root] == VisitState::Unvisited && decls[root].kind != ClassKind::Incomplete {
            states[root] = VisitState::InProgress;
            stack.push((root, 0));
        }
        while let Some((class, index)) = stack.pop() {
            let Class { bases, fields, .. } = &decls[class];
            if index == bases.len() + fields.len() {
                states[class] = VisitState::Finished;
                metrics[class] = compute_metrics(decls, class, &metrics, &mut virtual_base_total, errors);
                order.push(class);
                continue;
            }
            let field = index.checked_sub(bases.len()).map(|field_index| fields[field_index]);
            let dependency = match field {
                Some(field) => decls.element_class(decls[field].ty),
                None => Some(bases[index].class),
            };
            match dependency {
                Some(dependency) if states[dependency] == VisitState::Unvisited => {
                    states[dependency] = VisitState::InProgress;
                    stack.extend([(class, index + 1), (dependency, 0)]);
                }
                Some(dependency) if states[dependency] == VisitState::InProgress => {
                    let span = match field {
                        Some(field) => {
                            decls.fields[field].ty = Type::ERROR;
                            decls[field].span
                        }
                        None => decls.classes[class].bases.remove(index).span,
                    };
                    errors.push(create_cycle_error(decls, class, dependency, span));
                    stack.push((class, index));
                }
                _ => stack.push((class, index + 1)),
            }
        }
    }
    order
}

fn create_cycle_error(decls: &Decls, class: ClassId, dependency: ClassId, span: Span) -> Diagnostic {
    let (name, dependency_name) = (decls.class_name(class), decls.class_name(dependency));
    let error = Diagnostic::error(span, format!("class `{name}` would contain itself")).help(format!(
        "an object contains its bases and fields by value; a field of type `*{dependency_name}` would not"
    ));
    if dependency == class {
        error
    } else {
        error.label(decls[dependency].span, format!("`{dependency_name}` contains `{name}`"))
    }
}

/// Computes the metrics and the virtual bases of `class`, and checks the limits. `virtual_base_total` accumulates the
/// virtual base counts of all classes.
fn compute_metrics(
    decls: &mut Decls,
    class: ClassId,
    metrics_by_class: &SecondaryMap<ClassId, HierarchyMetrics>,
    virtual_base_total: &mut u64,
    errors: &mut Vec<Diagnostic>,
) -> HierarchyMetrics {
    let Class { bases, fields, span, .. } = &decls[class];
    let field_classes = fields.iter().filter_map(|&field| decls.element_class(decls[field].ty));
    let mut metrics = HierarchyMetrics::default();
    for dependency in bases.iter().map(|base| base.class).chain(field_classes) {
        metrics.depth = metrics.depth.max(metrics_by_class[dependency].depth + 1);
        metrics.exceeds_limit |= metrics_by_class[dependency].exceeds_limit;
    }
    let has_virtual_bases =
        bases.iter().any(|base| base.is_virtual || !decls[base.class].facts.virtual_bases.is_empty());
    if metrics.exceeds_limit || has_virtual_bases && *virtual_base_total > limits::MODULE_VIRTUAL_BASE_COUNT {
        return reject_class(decls, class);
    }

    let count_subobjects = |base: ClassId| 1 + metrics_by_class[base].non_virtual_base_count;
    metrics.non_virtual_base_count =
        bases.iter().filter(|base| !base.is_virtual).map(|base| count_subobjects(base.class)).sum();
    let mut seen = FxHashSet::default();
    let mut virtual_bases = Vec::new();
    for base in bases {
        if virtual_bases.len() > limits::BASE_SUBOBJECTS as usize {
            break;
        }
        for &inherited in &decls[base.class].facts.virtual_bases {
            if seen.insert(inherited) {
                virtual_bases.push(inherited);
            }
        }
        if base.is_virtual && seen.insert(base.class) {
            virtual_bases.push(base.class);
        }
    }
    virtual_bases.truncate(limits::BASE_SUBOBJECTS as usize + 1);
    let total = metrics.non_virtual_base_count + virtual_bases.iter().map(|&base| count_subobjects(base)).sum::<u64>();

    *virtual_base_total += virtual_bases.len() as u64;

    let violation = if metrics.depth > limits::CLASS_DEPTH {
        format!("nests bases and fields more than {} deep", limits::CLASS_DEPTH)
    } else if total > limits::BASE_SUBOBJECTS {
        format!("has more than {} base subobjects", limits::BASE_SUBOBJECTS)
    } else if has_virtual_bases && *virtual_base_total > limits::MODULE_VIRTUAL_BASE_COUNT {
        format!("raises the sum of all classes' virtual bases above {}", limits::MODULE_VIRTUAL_BASE_COUNT)
    } else {
        decls.classes[class].facts.virtual_bases = virtual_bases;
        return metrics;
    };
    errors
        .push(Diagnostic::error(*span, format!("class `{}` {violation}, which is the limit", decls.class_name(class))));
    reject_class(decls, class)
}

/// Removes the bases and the fields of class type from a `class` that exceeds a limit.
fn reject_class(decls: &mut Decls, class: ClassId) -> HierarchyMetrics {
    decls.classes[class].bases.clear();
    for field in decls[class].fields.clone() {
        if decls.element_class(decls[field].ty).is_some() {
            decls.fields[field].ty = Type::ERROR;
        }
    }
    HierarchyMetrics { exceeds_limit: true, ..HierarchyMetrics::default() }
}
