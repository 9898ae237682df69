//! Name mangling (5.1).
//!
//! [`types`] translates an entity's scope and types to a hash-consed tree, in which equal components are the same node.
//! [`tree`] then writes that tree and replaces each repeated component with a substitution (5.1.10). A type with an
//! explicit `symbol` is parsed into the same tree by [`demangle`], so that its components can be substituted too.

mod check;
mod demangle;
mod operators;
#[cfg(test)]
mod tests;
mod tree;
mod types;

use pmir_ir::*;

use self::tree::{Mangler, NodeId, mangle_source_name};
use self::types::TypeTranslator;
use crate::{Abi, Symbol, Thunk, VtableId};

/// A mangled name that is unique in the module. If `inexact_reason` is set, a C++ compiler may mangle the entity
/// differently.
struct Mangled {
    text: String,
    inexact_reason: Option<String>,
}

impl Mangled {
    fn from_literal(text: &str) -> Self {
        Self { text: text.to_owned(), inexact_reason: None }
    }

    fn from_writer(translator: &TypeTranslator, mangler: Mangler) -> Self {
        let mut inexact_reason = translator.inexact_reason.clone();
        if inexact_reason.is_none() && mangler.is_inexact {
            inexact_reason =
                Some("it needs the parts of a type's `symbol`, which uses mangling that pmir cannot read".to_owned());
        }
        Self { inexact_reason, text: mangler.out }
    }

    /// Converts this name to the `<special-name>` (5.1.4) that consists of `code` and its `<encoding>`.
    fn into_special_name(self, code: &str) -> Self {
        let encoding = self.text.strip_prefix("_Z").map_or_else(|| mangle_source_name(&self.text), str::to_owned);
        Self { text: format!("_Z{code}{encoding}"), ..self }
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_alphanumeric() || matches!(character, '_' | '$'))
}

/// Mangles `value` as a `<number>` followed by `_`.
fn mangle_number(value: i64) -> String {
    format!("{}{}_", if value < 0 { "n" } else { "" }, value.unsigned_abs())
}

/// Mangles a `<call-offset>` (5.1.4.2).
fn mangle_call_offset(non_virtual_offset: i64, virtual_offset: Option<i64>) -> String {
    match virtual_offset {
        Some(virtual_offset) => format!("v{}{}", mangle_number(non_virtual_offset), mangle_number(virtual_offset)),
        None => format!("h{}", mangle_number(non_virtual_offset)),
    }
}

/// A function or variable to be mangled.
struct Entity {
    scope: Option<NodeId>,
    constness: Constness,
    name: String,
    /// The target type of a conversion function.
    conversion_type: Option<NodeId>,
    parameters: tree::NodeIds,
    /// The result type or variable type. It is not mangled, but the name inherits those of its ABI tags that appear
    /// nowhere else in the signature.
    unmangled_type: Type,
}

impl Abi<'_> {
    /// Returns the name of `symbol` in an object file. Fails only for an externally visible symbol that cannot be
    /// mangled exactly.
    pub fn mangle_symbol(self, symbol: Symbol) -> Result<String, Diagnostic> {
        let mangled = match symbol {
            Symbol::Function(function) => self.mangle_function(function),
            Symbol::Global(global) => self.mangle_global(global),
            Symbol::Guard(global) => self.mangle_global(global).into_special_name("GV"),
            Symbol::Thunk(thunk) => self.mangle_thunk(thunk),
            Symbol::Vtable(VtableId::Complete(class)) => self.mangle_type("_ZTV", self[class].ty),
            Symbol::Vtable(VtableId::Construction { complete, base, offset }) => {
                return Ok(self.mangle_construction_vtable(complete, base, offset));
            }
            Symbol::Vtt(class) => self.mangle_type("_ZTT", self[class].ty),
            Symbol::TypeInfo(ty) => self.mangle_type("_ZTI", ty),
            Symbol::TypeName(ty) => self.mangle_type("_ZTS", ty),
            Symbol::RuntimeFunction(name) | Symbol::RuntimeData(name) => Mangled::from_literal(name),
        };
        match mangled.inexact_reason {
            Some(inexact_reason) if !self.is_internal(symbol) => {
                Err(self.diagnose_unmangleable(symbol, &inexact_reason))
            }
            _ => Ok(mangled.text),
        }
    }

    /// Returns the contents of the [`Symbol::TypeName`] of `ty`, without the terminating NUL. A leading `*` tells the
    /// runtime to compare the type by address, because it has internal linkage.
    pub fn mangle_type_name(self, ty: Type) -> Result<String, Diagnostic> {
        let symbol = self.mangle_symbol(Symbol::TypeName(ty))?;
        Ok(symbol.replacen("_ZTS", if self.is_internal_type(ty) { "*" } else { "" }, 1))
    }

    fn mangle_type(self, prefix: &str, ty: Type) -> Mangled {
        let mut translator = TypeTranslator::new(self);
        let node = translator.translate_type(ty);
        let mut mangler = Mangler::new(&translator.tree, prefix);
        mangler.write_type(node);
        Mangled::from_writer(&translator, mangler)
    }

    fn mangle_construction_vtable(self, complete: ClassId, base: ClassId, offset: u64) -> String {
        let mut translator = TypeTranslator::new(self);
        let [complete, base] = [complete, base].map(|class| translator.translate_type(self[class].ty));
        let mut mangler = Mangler::new(&translator.tree, "_ZTC");
        mangler.write_type(complete);
        mangler.out += &mangle_number(offset as i64);
        mangler.write_type(base);
        mangler.out
    }

    fn mangle_thunk(self, thunk: Thunk) -> Mangled {
        let this = mangle_call_offset(thunk.this_offset, thunk.vcall_offset_offset);
        let result = mangle_call_offset(
            thunk.result.offset,
            thunk.result.virtual_adjustment.map(|step| step.vbase_offset_offset),
        );
        let code = if thunk.result.is_identity() { format!("T{this}") } else { format!("Tc{this}{result}") };
        match (self.mangle_function(thunk.function), &self[thunk.function].name) {
            (unmangled, ItemName::Cxx(path)) if !unmangled.text.starts_with("_Z") => {
                self.mangle_function_encoding(thunk.function, path)
            }
            (mangled, _) => mangled,
        }
        .into_special_name(&code)
    }

    fn mangle_function(self, id: FuncId) -> Mangled {
        match (&self[id].name, self[id].attributes.symbol) {
            (_, Some(symbol)) | (&ItemName::Symbol(symbol), _) => Mangled::from_literal(&self[symbol]),
            (ItemName::Cxx(path), _) if path.len() == 1 && &self[path[0]] == "main" => Mangled::from_literal("main"),
            (ItemName::Cxx(path), _) => self.mangle_function_encoding(id, path),
        }
    }

    fn mangle_function_encoding(self, id: FuncId, path: &[Name]) -> Mangled {
        let (function, mut translator) = (&self[id], TypeTranslator::new(self));
        let declaration = if let FunctionKind::Variant { of, .. } = function.kind { of } else { id };
        let (signature, name) = (self.signature(declaration), &self[function.name.last()]);
        let operand_count = signature.params.len() + usize::from(function.this_class().is_some());
        let conversion_type = (name == "operator cast").then(|| translator.translate_type(signature.result));
        let name = match (function.kind, operators::mangle_operator_name(name, operand_count)) {
            (FunctionKind::Variant { variant, .. }, _) => {
                let character = if matches!(self[declaration].kind, FunctionKind::Ctor(_)) { 'C' } else { 'D' };
                format!("{character}{}", [1, 2, 0][variant as usize])
            }
            _ if conversion_type.is_some() => "cv".to_owned(),
            (_, Some(code)) => code,
            (_, None) => mangle_unqualified_name(&mut translator, name, function.class(), function.attributes.linkage),
        };
        let entity = Entity {
            scope: translator.translate_scope(&path[..path.len() - 1]),
            constness: signature.constness,
            name,
            conversion_type,
            parameters: translator.translate_parameters(signature),
            unmangled_type: signature.result,
        };
        self.mangle_entity(translator, entity)
    }

    fn mangle_global(self, id: GlobalId) -> Mangled {
        let global = &self[id];
        let path = match (&global.name, global.attributes.symbol) {
            (_, Some(symbol)) | (&ItemName::Symbol(symbol), _) => return Mangled::from_literal(&self[symbol]),
            (ItemName::Cxx(path), _) => path,
        };
        let (name, mut translator) = (&self[global.name.last()], TypeTranslator::new(self));
        let entity = Entity {
            scope: translator.translate_scope(&path[..path.len() - 1]),
            constness: Constness::Mutable,
            name: mangle_unqualified_name(&mut translator, name, global.class, global.attributes.linkage),
            conversion_type: None,
            parameters: tree::NodeIds::new(),
            unmangled_type: global.ty,
        };
        let mangled = self.mangle_entity(translator, entity);
        // An external variable in the global namespace is not mangled, unless it has ABI tags.
        if mangled.text[2..] == mangle_source_name(name) {
            Mangled { text: name.to_owned(), ..mangled }
        } else {
            mangled
        }
    }

    /// Returns the `<mangled-name>` of `entity` (5.1.2).
    fn mangle_entity(self, translator: TypeTranslator, entity: Entity) -> Mangled {
        let mut tags = Vec::new();
        if self.find_declaration_span(entity.unmangled_type).is_some() {
            let mut result_translator = TypeTranslator::new(self);
            let node = result_translator.translate_type(entity.unmangled_type);
            let existing_tags = translator
                .tree
                .collect_abi_tags(entity.parameters.iter().copied().chain(entity.scope).chain(entity.conversion_type));
            tags = result_translator.tree.collect_abi_tags([node]);
            tags.retain(|tag| !existing_tags.contains(tag));
        }
        let mut mangler = Mangler::new(&translator.tree, "_Z");
        let is_nested = entity.scope.is_some_and(|scope| !translator.tree.is_std(scope));
        if is_nested {
            mangler.out += if entity.constness == Constness::Const { "NK" } else { "N" };
        }
        if let Some(scope) = entity.scope {
            mangler.write_prefix(scope);
        }
        mangler.out += &entity.name;
        if let Some(ty) = entity.conversion_type {
            mangler.write_type(ty);
        }
        mangler.write_abi_tags(&tags);
        if is_nested {
            mangler.out.push('E');
        }
        for parameter in entity.parameters {
            mangler.write_type(parameter);
        }
        Mangled::from_writer(&translator, mangler)
    }
}

/// Mangles `name` as a `<source-name>`, with the `L` prefix that g++ and Clang give a namespace-scope entity with
/// internal linkage.
fn mangle_unqualified_name(
    translator: &mut TypeTranslator,
    name: &str,
    class: Option<ClassId>,
    linkage: Linkage,
) -> String {
    translator.check_identifier(name);
    let linkage_prefix = if class.is_none() && linkage == Linkage::Internal { "L" } else { "" };
    format!("{linkage_prefix}{}", mangle_source_name(name))
}
