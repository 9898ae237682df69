//! Named access to the operands of a node.
//!
//! A role has the same operand index in every operation, so an accessor costs as much as indexing. The opcode table is
//! checked against those indices at compile time, and a debug build checks that the node's operation has the role.

use crate::{Node, Op, Value};

macro_rules! operand_roles {
    ($($(#[$doc:meta])* $role:ident = $index:literal $(=> $accessor:ident)?,)*) => {
        /// What an operand means to its operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum OperandRole {
            $($(#[$doc])* $role,)*
        }

        impl OperandRole {
            /// The index of the operand in [`Node::args`]; for a list, that of its first element.
            #[inline]
            pub const fn index(self) -> usize {
                match self { $(Self::$role => $index,)* }
            }
        }

        impl Node {
            $(operand_roles!(@accessor [$(#[$doc])*] $role $($accessor)?);)*
        }
    };
    (@accessor [$(#[$doc:meta])*] $role:ident $accessor:ident) => {
        $(#[$doc])*
        #[inline]
        #[track_caller]
        pub fn $accessor(&self) -> Value {
            self.operand_with_role(OperandRole::$role)
        }
    };
    (@accessor [$(#[$doc:meta])*] $role:ident) => {};
}

operand_roles! {
    /// The only operand of a unary operation or a conversion.
    Operand = 0 => operand,
    /// The left operand of a binary operation or a comparison.
    Lhs = 0 => lhs,
    /// The right operand of a binary operation or a comparison.
    Rhs = 1 => rhs,
    /// The condition of a `select` or a `branch`.
    Condition = 0 => condition,
    /// The result of a `select` whose condition is true.
    IfTrue = 1 => if_true,
    /// The result of a `select` whose condition is false.
    IfFalse = 2 => if_false,
    /// The pointer that is accessed, offset or cast; for a copy, the destination.
    Pointer = 0 => pointer,
    /// The value that a store or an atomic update writes, or the byte that `mem_set` repeats.
    StoredValue = 1 => stored_value,
    /// The pointer that a copy reads through.
    SourcePointer = 1 => source_pointer,
    /// The number of bytes that are copied or set.
    Length = 2 => length,
    /// The element index of `index` or `element`.
    Index = 1 => index,
    /// The byte offset that `offset` or `ptrmem_plus` adds.
    Offset = 1 => offset,
    /// The value that `atomic_cas` compares memory with.
    Expected = 1 => expected,
    /// The value that `atomic_cas` writes if the comparison succeeds.
    Replacement = 2 => replacement,
    /// The member pointer that is adjusted or taken apart.
    MemberPointer = 0 => member_pointer,
    /// The member pointer that `ptrmem_ref` applies to its object.
    Member = 1 => member,
    /// The function pointer or bound method of an indirect call.
    Callee = 0 => callee,
    /// The number of elements that `new_array` allocates.
    ElementCount = 0 => element_count,
    /// The value that a `switch` compares with its cases.
    Selector = 0 => selector,
    /// The exception in flight.
    Exception = 0 => exception,
    /// Optional: see [`Node::vtt`].
    Vtt = 1,
    /// Optional: see [`Node::return_value`].
    ReturnValue = 0,
    /// A list: see [`Node::arguments`].
    Arguments = 0,
    /// A list that follows one other operand: see [`Node::arguments`].
    TrailingArguments = 1,
    /// A list: see [`Node::cases`].
    Cases = 1,
}

impl OperandRole {
    /// Whether each of `roles` is at its own index.
    pub(super) const fn are_in_order(roles: &[Self]) -> bool {
        let mut index = 0;
        while index < roles.len() {
            if roles[index].index() != index {
                return false;
            }
            index += 1;
        }
        true
    }
}

impl Op {
    /// Whether one of its operands has `role`. The operand of a `bitcast` may be a pointer.
    fn has_role(self, role: OperandRole) -> bool {
        self.operand_roles().contains(&role) || (self == Op::Bitcast && role == OperandRole::Pointer)
    }
}

impl Node {
    #[inline]
    #[track_caller]
    fn index_of_role(&self, role: OperandRole) -> usize {
        debug_assert!(self.op.has_role(role), "`{}` has no operand with the role {role:?}", self.op.mnemonic());
        role.index()
    }

    /// The operand that has `role`.
    #[inline]
    #[track_caller]
    pub fn operand_with_role(&self, role: OperandRole) -> Value {
        self.args[self.index_of_role(role)]
    }

    /// Replaces the operand that has `role`.
    #[inline]
    #[track_caller]
    pub fn set_operand(&mut self, role: OperandRole, value: Value) {
        let index = self.index_of_role(role);
        self.args[index] = value;
    }

    /// The VTT that `set_vptrs` reads, if it initialises a base subobject.
    #[inline]
    #[track_caller]
    pub fn vtt(&self) -> Option<Value> {
        self.args.get(self.index_of_role(OperandRole::Vtt)).copied()
    }

    /// The value that `return` returns, if there is one.
    #[inline]
    #[track_caller]
    pub fn return_value(&self) -> Option<Value> {
        self.args.get(self.index_of_role(OperandRole::ReturnValue)).copied()
    }

    /// The arguments of a call or a construction. Those of a call start with `this`, if the callee has one that is not
    /// bound, and end with the return slot, if it returns a class.
    #[inline]
    #[track_caller]
    pub fn arguments(&self) -> &[Value] {
        let is_trailing = self.op.operand_roles().len() > 1;
        let role = if is_trailing { OperandRole::TrailingArguments } else { OperandRole::Arguments };
        &self.args[self.index_of_role(role)..]
    }

    /// The `this` argument of a direct or virtual call of a method.
    #[inline]
    #[track_caller]
    pub fn receiver(&self) -> Value {
        self.args[self.index_of_role(OperandRole::Arguments)]
    }

    /// The case constants of a `switch`, or the handler types of a `catch`: one for each edge but the default.
    #[inline]
    #[track_caller]
    pub fn cases(&self) -> &[Value] {
        &self.args[self.index_of_role(OperandRole::Cases)..]
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    fn create_node(op: Op, operand_count: usize) -> (Node, Vec<Value>) {
        let mut body = Body::new(&vec![Type::VOID_PTR; operand_count], Span::NONE);
        let operands = body.params().to_vec();
        let value = body.add_node(op, Type::VOID, &operands, SourceInfo::NONE);
        (body[value].clone(), operands)
    }

    #[test]
    fn accessors_follow_the_order_of_the_text_form() {
        let (copy, operands) = create_node(Op::MemCopy, 3);
        assert_eq!([copy.pointer(), copy.source_pointer(), copy.length()], operands[..]);
        let (call, operands) = create_node(Op::CallIndirect, 3);
        assert_eq!((call.callee(), call.arguments()), (operands[0], &operands[1..]));
        assert_eq!(create_node(Op::SetVptrs, 1).0.vtt(), None);
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic(expected = "`load` has no operand with the role StoredValue")]
    fn an_accessor_rejects_an_operation_without_its_role() {
        create_node(Op::Load, 2).0.stored_value();
    }
}
