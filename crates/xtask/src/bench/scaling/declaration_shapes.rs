//! Hierarchies with virtual bases, and other declarations that each scale one dimension.

use super::shapes::{append_main, concat_items, format_work_function};

/// Generates a program with `classes`, which creates one object of the class `most_derived`.
fn create_object(classes: String, most_derived: &str) -> String {
    let body = format!("  volatile_store @object, (new {most_derived}())\n");
    append_main(format!("{classes}global @object: *{most_derived} = null\n{}", format_work_function(0, &body)))
}

/// Generates a chain of classes over one virtual base. The class at each depth defines the method `get_method_name(depth)`.
fn generate_chain_over_virtual_base(depth: usize, get_method_name: fn(usize) -> String) -> String {
    let root = "class Root { value: i64; virtual fn get_id() -> i64 { return 0 } }\n".to_owned();
    let classes = concat_items(depth, |level| {
        let base = level.checked_sub(1).map_or("virtual Root".to_owned(), |base| format!("C{base}"));
        let method = get_method_name(level);
        format!(
            "class C{level} : {base} {{ virtual fn {method}() -> i64 }}
fn C{level}::{method}() -> i64 {{ return {level} }}\n"
        )
    });
    create_object(root + &classes, &format!("C{}", depth - 1))
}

pub(super) fn generate_new_method_chain(depth: usize) -> String {
    generate_chain_over_virtual_base(depth, |level| format!("get_id{level}"))
}

pub(super) fn generate_overrider_chain(depth: usize) -> String {
    generate_chain_over_virtual_base(depth, |_| "get_id".to_owned())
}

const FIRST_CLASS: &str = "class C0 { value: i64; virtual fn get_id() -> i64 { return 0 } }\n";

pub(super) fn generate_virtual_diamonds(count: usize) -> String {
    let diamonds = concat_items(count, |level| {
        format!(
            "class Left{level} : virtual C{level} {{}}
class Right{level} : virtual C{level} {{}}
class C{} : Left{level}, Right{level} {{}}\n",
            level + 1
        )
    });
    create_object(format!("{FIRST_CLASS}{diamonds}"), &format!("C{count}"))
}

pub(super) fn generate_virtual_inheritance_chain(depth: usize) -> String {
    let classes = concat_items(depth, |level| format!("class C{} : virtual C{level} {{ value: i64 }}\n", level + 1));
    create_object(format!("{FIRST_CLASS}{classes}"), &format!("C{depth}"))
}

pub(super) fn generate_nested_namespaces(depth: usize) -> String {
    let name = concat_items(depth, |level| format!("n{level}::")) + "Node";
    let class = format!("class {name} {{ virtual fn visit_node(*{name}) }}\n");
    create_object(format!("{class}fn {name}::visit_node(%node: *{name}) {{ return }}\n"), &name)
}

/// Generates three globals of `byte_count` bytes each that are not all zero.
pub(super) fn generate_large_globals(byte_count: usize) -> String {
    let globals = concat_items(3, |index| format!("global @buffer{index}: Buffer = {{1, zero}}\n"));
    let loads = concat_items(3, |index| format!("  volatile_load (field @buffer{index}, Buffer::tag)\n"));
    append_main(format!(
        "class Buffer {{ tag: u8; bytes: [{byte_count} x u8] }}\n{globals}{}",
        format_work_function(0, &loads)
    ))
}

/// Generates `count` overloads of one name, and `count` calls that have only a literal operand.
pub(super) fn generate_overloads(count: usize) -> String {
    let overloads = concat_items(count, |index| format!("class C{index}\nfn convert_value(*C{index}) -> i64\n"));
    let calls =
        concat_items(count, |index| format!("  %v{} = add %v{index}, (call convert_value({index}))\n", index + 1));
    append_main(format!(
        "{overloads}fn convert_value(%value: i64) -> i64 {{ return %value }}\n{}",
        format_work_function(count, &calls)
    ))
}
