//! Builds side-effect-free expressions, which derive a value of any type from a `long` or reduce a value to a `long`.

use crate::hierarchy::{DualText, Hierarchy, Scalar, Type, dual};

/// Formats a `long` constant.
pub fn format_long(value: usize) -> DualText {
    dual!("(const {value} : i64)", "{value}L")
}

/// Formats a non-commutative hash of the `long` expressions `a` and `b`.
pub fn format_hash(a: &DualText, b: &DualText) -> DualText {
    dual!("(add (mul {a}, 1099511628211), {b})", "(long)({a:#} * 1099511628211ul + {b:#})")
}

/// Returns the two members of the prelude's class `Dial` that a pointer to a member of type `member` can designate.
fn get_candidate_members(member: &Type) -> [&'static str; 2] {
    if matches!(member, Type::Function(_)) { ["Dial::plain", "Dial::turn"] } else { ["Dial::x", "Dial::y"] }
}

/// Formats a value of `ty` that depends on the `long` expression `seed`. `ty` must not be a class or an array.
pub fn format_value(ty: &Type, seed: &DualText) -> DualText {
    let is_odd = dual!("(ne (and {seed}, 1), 0)", "(({seed:#} & 1) != 0)");
    match ty {
        Type::Scalar(Scalar::BOOL) => is_odd,
        Type::Scalar(float @ Scalar { value_type, .. }) if Scalar::FLOATS.contains(float) => {
            dual!("(convert (rem {seed}, 9973) : {value_type})", "({ty:#})({seed:#} % 9973)")
        }
        Type::Scalar(Scalar { value_type, .. }) | Type::Enum(_, Scalar { value_type, .. }) => {
            dual!("(convert {seed} : {value_type})", "({ty:#}){seed:#}")
        }
        Type::Member(_, member) => {
            let [a, b] = get_candidate_members(member);
            dual!("(select {is_odd}, (ptrmem_cst {a}), (ptrmem_cst {b}))", "({is_odd:#} ? &{a} : &{b})")
        }
        _ => dual!("(bitcast {seed} : {ty})", "({ty:#}){seed:#}"),
    }
}

/// Formats a `long` that identifies `value`, which [`format_value`] produced.
pub fn format_digest(ty: &Type, value: &DualText) -> DualText {
    match ty {
        Type::Member(_, member) => {
            let [a, b] = get_candidate_members(member);
            let format_equality =
                |name| dual!("(convert (eq {value}, (ptrmem_cst {name})) : i64)", "(long)({value:#} == &{name})");
            format_hash(&format_equality(a), &format_equality(b))
        }
        Type::Pointer(_) => dual!("(bitcast {value} : i64)", "(long){value:#}"),
        _ => dual!("(convert {value} : i64)", "(long){value:#}"),
    }
}

/// Converts `object`, a pointer to the first class of `path`, through each direct base to the last class.
pub fn format_upcast(hierarchy: &Hierarchy, object: &DualText, path: &[usize]) -> DualText {
    path[1..].iter().fold(object.clone(), |object, &class| {
        let ty = hierarchy.get_class_type(class);
        dual!("(upcast {object} : *{ty})", "(({ty:#}*){object:#})")
    })
}

/// Formats a call of a function with C linkage, as an instruction.
pub fn format_call(name: &str, args: &[DualText]) -> DualText {
    let args = DualText::join_with_commas(args);
    dual!("call @{name}({args})", "{name}({args:#})")
}

/// Parenthesises a pmir instruction, so that it can be used as an operand.
pub fn format_operand(instruction: &DualText) -> DualText {
    dual!("({instruction})", "{instruction:#}")
}

/// Formats a call that prints `label` and the `long` `value`.
pub fn format_print(label: &str, value: &DualText) -> DualText {
    format_call("note", &[DualText::from_shared(format!("\"{label}\"")), value.clone()])
}

/// Formats a call that prints `label` and the heap offset of `pointer`.
pub fn format_print_address(label: &str, pointer: &DualText) -> DualText {
    format_call(
        "note_address",
        &[DualText::from_shared(format!("\"{label}\"")), dual!("(bitcast {pointer} : *void)", "{pointer:#}")],
    )
}
