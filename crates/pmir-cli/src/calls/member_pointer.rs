//! Generates the code that prints a member pointer as a `ptrmem_cst`.
//!
//! At run time a member pointer is only its ABI words, so the generated function compares it with a constant for each
//! candidate member, and prints the first that is equal. Offsets come from `base_offset` and `ptrmem_offset`, so the
//! same code is correct on every engine and target.
//!
//! A field or a virtual method is identified by its offset, and so has a candidate for each subobject that declares
//! it. A non-virtual method is identified by its address, and has one candidate.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use pmir_ir::typing::check_constant;
use pmir_ir::{self as ir, ClassId, Constant, FieldId, FuncId, Op, PtrMemCst, Span, Type, TypeKind};

use super::{generate_print_text, quote_string};

/// Repeated bases and fields can have exponentially many subobjects. Members of later ones print without a name.
const MAX_SUBOBJECTS: usize = 4096;

/// A method pointer's `ptr` word is a vtable offset if it is below this value, and otherwise a code address.
const MIN_CODE_ADDRESS: u64 = 1 << 20;

/// A class at a fixed offset from the member pointer's class.
struct Subobject {
    class: ClassId,
    /// The instruction that computes the offset. Its result is `%subobjectN`, where `N` is the subobject's index.
    offset_instruction: String,
}

/// A member that the pointer may point to.
struct Candidate {
    /// The boolean operand that is true if the pointer points to this member.
    condition: String,
    /// The label of the block that prints `name`, with or without the offset.
    print_label: &'static str,
    name: String,
}

/// Generates code for the values of one member pointer type.
pub struct MemberPointerPrinter<'a> {
    module: &'a ir::Module,
    ty: Type,
    class: ClassId,
    member_type: Type,
}

impl<'a> MemberPointerPrinter<'a> {
    /// Returns `None` unless `ty` is a member pointer type.
    pub fn new(module: &'a ir::Module, ty: Type) -> Option<Self> {
        let TypeKind::PtrMem(class, _, member_type) = module.decls[ty] else { return None };
        Some(Self { module, ty, class, member_type })
    }

    fn get_function_name(&self) -> String {
        format!("@{}", quote_string(&format!("--call print {}", self.module.decls.type_name(self.ty))))
    }

    /// Generates statements that print `%result`. If it equals the constant `expected`, they print that spelling.
    pub fn generate_statements(&self, expected: Option<&str>) -> String {
        let print = format!("  call {}(%result)\n", self.get_function_name());
        let Some((text, constant)) = expected.and_then(|text| Some((text, self.resolve_constant(text)?))) else {
            return print;
        };
        format!(
            "  branch (eq %result, ({constant})), expected, other\nexpected:\n{}  jump printed\nother:\n{print}  jump printed\nprinted:\n",
            generate_print_text(text)
        )
    }

    /// Generates the function that those statements call. It can name `referenced_methods` even if they are not
    /// defined.
    pub fn generate_function(&self, referenced_methods: &BTreeSet<FuncId>) -> String {
        let type_name = self.module.decls.type_name(self.ty);
        let is_method = self.module.decls.types.is_method_pointer(self.ty);
        let subobjects = self.collect_subobjects();
        let mut text = format!(
            "#[internal, noinline] fn {}(%result: {type_name}) {{
  branch (eq %result, null), print_null, start
print_null:
{}  return
start:
  %offset = ptrmem_offset %result\n",
            self.get_function_name(),
            generate_print_text("null")
        );
        for (index, subobject) in subobjects.iter().enumerate() {
            let _ = writeln!(text, "  %subobject{index} = {}", subobject.offset_instruction);
        }
        let candidates = if is_method {
            let _ = writeln!(text, "  %method = ptrmem_plus %result, (neg %offset) : {type_name}");
            self.collect_method_candidates(&subobjects, referenced_methods)
        } else {
            self.collect_field_candidates(&subobjects)
        };
        for (index, Candidate { condition, print_label, name }) in candidates.iter().enumerate() {
            let name = quote_string(name);
            let _ = writeln!(text, "  branch {condition}, {print_label}({name}), next{index}\nnext{index}:");
        }
        if is_method {
            // x86-64 sets the low bit of a vtable offset.
            let _ = writeln!(
                text,
                r#"  %word = ptrmem_word %method
  branch (lt %word, {MIN_CODE_ADDRESS}), print_slot, print_long("<unknown method>")
print_slot:
  call `--call`::printf("ptrmem_cst <vtable offset %lu>, %ld", (and %word, (not (const 1 : u64))), %offset)
  return"#
            );
        } else {
            text += "  jump print_long(\"<no member>\")\n";
        }
        text + r#"print_method(%method_name: *const char):
  branch (eq %offset, 0), print_short(%method_name), print_long(%method_name)
print_short(%short_name: *const char):
  call `--call`::printf("ptrmem_cst %s", %short_name)
  return
print_long(%long_name: *const char):
  call `--call`::printf("ptrmem_cst %s, %ld", %long_name, %offset)
  return
}
"#
    }

    /// Collects the pointer's class and then its derived classes, each with its non-virtual bases and the classes of
    /// its fields, in breadth-first order.
    fn collect_subobjects(&self) -> Vec<Subobject> {
        let decls = &self.module.decls;
        let mut subobjects = vec![Subobject { class: self.class, offset_instruction: "const 0 : i64".into() }];
        let mut derived_classes = decls.classes.keys().filter(|&class| {
            class != self.class
                && decls.find_base_path(class, self.class).is_ok_and(|path| path.virtual_base().is_none())
        });
        for index in 0.. {
            if subobjects.len() >= MAX_SUBOBJECTS {
                break;
            }
            if index == subobjects.len() {
                let Some(class) = derived_classes.next() else { break };
                let (derived, base) = (decls.class_name(class), decls.class_name(self.class));
                subobjects
                    .push(Subobject { class, offset_instruction: format!("neg (base_offset {derived}, {base})") });
            }
            let class = subobjects[index].class;
            for base in decls[class].bases.iter().filter(|base| !base.is_virtual) {
                let offset = format!("base_offset {}, {}", decls.class_name(class), decls.class_name(base.class));
                let offset_instruction = format!("add %subobject{index}, ({offset})");
                subobjects.push(Subobject { class: base.class, offset_instruction });
            }
            for &field in &decls[class].fields {
                if let Some(class) = decls.types.class(decls[field].ty) {
                    subobjects.push(Subobject { class, offset_instruction: self.generate_field_offset(index, field) });
                }
            }
        }
        subobjects
    }

    fn generate_field_offset(&self, subobject_index: usize, field: FieldId) -> String {
        format!("add %subobject{subobject_index}, (ptrmem_offset (ptrmem_cst {}))", self.module.decls.field_name(field))
    }

    fn can_point_to_field(&self, field: FieldId) -> bool {
        self.can_represent(self.module.decls[field].ty, PtrMemCst::Field(field, 0))
    }

    fn can_point_to_method(&self, method: FuncId) -> bool {
        self.can_represent(self.module.decls[method].ty, PtrMemCst::Method(method, 0))
    }

    fn can_represent(&self, member_type: Type, constant: PtrMemCst) -> bool {
        let decls = &self.module.decls;
        // The first test is only an optimisation: it avoids formatting a diagnostic for most members.
        decls.types.are_compatible(member_type, self.member_type)
            && check_constant(decls, Constant::PtrMem(constant), self.ty, Span::NONE).is_ok()
    }

    fn collect_field_candidates(&self, subobjects: &[Subobject]) -> Vec<Candidate> {
        let decls = &self.module.decls;
        let mut candidates = Vec::new();
        for (index, subobject) in subobjects.iter().enumerate() {
            for &field in decls[subobject.class].fields.iter().filter(|&&field| self.can_point_to_field(field)) {
                candidates.push(Candidate {
                    condition: format!("(eq %offset, ({}))", self.generate_field_offset(index, field)),
                    print_label: if index == 0 { "print_short" } else { "print_long" },
                    name: decls.field_name(field),
                });
            }
        }
        candidates
    }

    fn collect_method_candidates(&self, subobjects: &[Subobject], referenced: &BTreeSet<FuncId>) -> Vec<Candidate> {
        let decls = &self.module.decls;
        let compare = |method| format!("(eq %method, ({}))", self.generate_method_constant(method, 0));
        let mut conditions = Vec::new();
        for (index, subobject) in subobjects.iter().enumerate() {
            for &method in &decls[subobject.class].functions {
                if decls[method].is_virtual() && self.can_point_to_method(method) {
                    conditions.push((method, format!("(and (eq %offset, %subobject{index}), {})", compare(method))));
                }
            }
        }
        for method in decls.functions.keys() {
            // Taking the address of any other method could make the link fail.
            let has_address = self.module.body(method).is_some() || referenced.contains(&method);
            if has_address && !decls[method].is_virtual() && self.can_point_to_method(method) {
                conditions.push((method, compare(method)));
            }
        }
        let create_candidate = |(method, condition)| Candidate {
            condition,
            print_label: "print_method",
            name: self.get_method_name(method),
        };
        conditions.into_iter().map(create_candidate).collect()
    }

    /// Returns the name of `method`, with its signature if it is overloaded.
    fn get_method_name(&self, method: FuncId) -> String {
        let decls = &self.module.decls;
        let class = decls[method].class().expect("a member pointer points to a member");
        let is_overloaded =
            decls[class].functions.iter().any(|&other| other != method && decls[other].name == decls[method].name);
        if is_overloaded { decls.overload_name(method) } else { decls.function_name(method) }
    }

    fn generate_method_constant(&self, method: FuncId, offset: i64) -> String {
        format!("ptrmem_cst {}, {offset} : {}", self.get_method_name(method), self.module.decls.type_name(self.ty))
    }

    /// Converts `text` to an instruction of the pointer's type, or returns `None` if it names no member of a matching
    /// type. That is a mismatch and not an error, so that `--bless` can replace an expectation whose member was
    /// removed.
    fn resolve_constant(&self, text: &str) -> Option<String> {
        let decls = &self.module.decls;
        let type_name = decls.type_name(self.ty);
        let text = text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(text);
        let text = text.strip_prefix("ptrmem_cst ")?;
        let text = text.strip_suffix(&format!(" : {type_name}")).unwrap_or(text);
        let with_offset = text.rsplit_once(',').and_then(|(name, offset)| Some((name, offset.trim().parse().ok()?)));
        let (name, offset): (&str, Option<i64>) = match with_offset {
            Some((name, offset)) => (name.trim(), Some(offset)),
            None => (text.trim(), None),
        };
        if name == "null" {
            return Some(format!("ptrmem_cst null : {type_name}"));
        }
        if let Some(field) = decls.find_field(name).filter(|&field| self.can_point_to_field(field)) {
            let name = decls.field_name(field);
            return match offset {
                // No result has the offset -1, and the interpreter may reject such a constant.
                Some(-1) => None,
                Some(offset) => Some(format!("ptrmem_cst {name}, {offset} : {type_name}")),
                None if decls[field].class == self.class => Some(format!("ptrmem_cst {name} : {type_name}")),
                None => None,
            };
        }
        let (unqualified, _signature) = name.split_once("[fn").unwrap_or((name, ""));
        let mut overloads = decls.find_functions(unqualified);
        overloads.retain(|&method| unqualified == name || decls.overload_name(method) == name);
        overloads.retain(|&method| self.can_point_to_method(method));
        let method = overloads.into_iter().max_by_key(|&method| decls[method].ty == self.member_type)?;
        Some(self.generate_method_constant(method, offset.unwrap_or(0)))
    }
}

/// Returns the methods in the `ptrmem_cst` instructions that are reachable from `roots` through direct references to
/// functions and globals.
pub fn find_referenced_methods(module: &ir::Module, roots: impl Iterator<Item = FuncId>) -> BTreeSet<FuncId> {
    let mut methods = BTreeSet::new();
    let mut visited = HashSet::new();
    let mut worklist: Vec<Constant> = roots.map(Constant::Function).collect();
    while let Some(reference) = worklist.pop() {
        if !visited.insert(reference) {
            continue;
        }
        let body = match reference {
            Constant::Function(function) => module.body(function),
            Constant::Global(global) => module.initializer(global).map(|initializer| &initializer.body),
            Constant::PtrMem(PtrMemCst::Method(method, _)) => {
                methods.insert(method);
                None
            }
            _ => None,
        };
        let Some(body) = body else { continue };
        for (value, node) in &body.nodes {
            match node.op {
                Op::Call(callee) => worklist.push(Constant::Function(callee)),
                _ => worklist.extend(body.constant(value)),
            }
        }
    }
    methods
}
