//! A class's `operator new` and `operator delete`, which the IR finds by itself and so must not miss.

use pmir_ir::{FunctionKind, ItemName, Signature, Type};

use super::Reader;
use super::records::Owner;
use crate::UNAVAILABLE_SYMBOL;
use crate::clang::{Cursor, Kind};
use crate::discover::{hidden_members, is_allocation_function, is_needed};
use crate::model::{Callable, Record};

impl<'s> Reader<'_, 's> {
    /// Declares those that a using-declaration brings in, and stands in for an `operator new` that was left out.
    pub(super) fn complete_allocation(&mut self, owner: &Owner<'_, 's>, record: &mut Record) {
        let members: Vec<_> = owner.cursor.children().into_iter().chain(hidden_members(owner.cursor)).collect();
        let usings =
            members.iter().filter(|member| member.kind() == Kind::Using && is_allocation_function(&member.name()));
        for used in usings.flat_map(|using| using.used_declarations()).filter(|used| used.kind() == Kind::Method) {
            if let Ok(Some(mut callable)) = self.read_method(owner, used) {
                callable.function.name = self.member_name(owner, &used.name());
                // The base has had it emitted.
                record.functions.push(Callable { entries: Vec::new(), ..callable });
            }
        }
        let templates = members.iter().filter(|member| member.kind() == Kind::FunctionTemplate);
        let usable = owner.methods.iter().filter(|&&method| is_needed(method, owner.entity.need));
        for name in templates.chain(usable).map(|member| member.name()).filter(|name| is_new(name)) {
            let name = self.member_name(owner, &name);
            if record.functions.iter().all(|known| known.function.name != name) {
                let signature = Signature::new([Type::U64], Type::VOID_PTR);
                let mut function = self.function(name, FunctionKind::Static(owner.class), signature);
                function.attributes.symbol = Some(self.name(UNAVAILABLE_SYMBOL));
                record.functions.push(Callable { function, is_empty: false, entries: Vec::new() });
            }
        }
    }

    fn member_name(&mut self, owner: &Owner<'_, 's>, name: &str) -> ItemName {
        let mut path = self.model.decls[owner.class].path.clone();
        path.push(self.name(name));
        ItemName::Cxx(path)
    }
}

fn is_new(name: &str) -> bool {
    name.trim_end_matches("[]") == "operator new"
}

/// Whether `method` is an `operator new` whose `noexcept` has a condition. That decides whether `new` tests for null,
/// and libclang does not evaluate it.
pub(super) fn may_give_null(method: Cursor) -> bool {
    is_new(&method.name()) && method.printed().replace("noexcept(false)", "").contains("noexcept(")
}
