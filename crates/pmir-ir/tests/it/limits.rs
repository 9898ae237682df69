//! A module at a limit is accepted, and one that exceeds it gets a single error.

use pmir::{Module, Target};
use pmir_ir::limits::CLASS_DEPTH;

use crate::common::{assert_single_error, repeat_line};

fn parse_generated_classes(first: &str, count: u32, level: impl Fn(u32, u32) -> String) -> pmir::Result<Module> {
    // The last class comes first, so that no traversal finds its bases already processed.
    let text: String = (1..=count).rev().map(|index| level(index, index - 1) + "\n").collect();
    Module::parse("generated.pmir", &(text + first))
}

fn parse_chain(count: u32) -> pmir::Result<Module> {
    parse_generated_classes("class C0 { virtual fn f() }", count, |index, base| {
        format!("class C{index} : C{base} {{ fn f() }}")
    })
}

fn parse_diamonds(count: u32, kind: &str) -> pmir::Result<Module> {
    parse_generated_classes("class C0 { n: i32 }", count, |index, base| {
        format!(
            "class L{index} : {kind} C{base} {{}}\nclass R{index} : {kind} C{base} {{}}\nclass C{index} : L{index}, R{index} {{}}"
        )
    })
}

#[test]
fn inheritance_depth_is_limited() -> pmir::Result {
    parse_chain(CLASS_DEPTH)?.check(Target::host())?;
    assert_single_error(parse_chain(CLASS_DEPTH + 1), "more than 1024 deep");
    assert_single_error(parse_chain(20_000), "`C1025` nests bases and fields");
    assert_single_error(
        parse_generated_classes("class C0 {}", 2000, |index, part| format!("class C{index} {{ m: [1 x C{part}] }}")),
        "deep",
    );
    Ok(())
}

#[test]
fn subobject_count_is_limited() -> pmir::Result {
    parse_diamonds(12, "")?.check(Target::host())?;
    parse_diamonds(40, "virtual")?.check(Target::host())?;
    assert_single_error(parse_diamonds(40, ""), "more than 16384 base subobjects");
    Ok(())
}

#[test]
fn virtual_base_sum_is_limited() {
    let bases: Vec<_> = (0..8192).map(|index| format!("virtual Base{index}")).collect();
    let text = repeat_line(8192, |index| format!("class Base{index} {{}}"))
        + &format!("class Wide : {} {{}}\n", bases.join(", "))
        + &repeat_line(2000, |index| format!("class Leaf{index} : Wide {{}}"));
    assert_single_error(
        Module::parse("generated.pmir", &text),
        "`Leaf511` raises the sum of all classes' virtual bases",
    );
}

#[test]
fn total_length_of_member_names_is_limited() {
    let fields = repeat_line(600, |index| format!("field{index}: i32"));
    let text = format!("class {} {{\n{fields}}}", "N".repeat(1 << 20));
    assert_single_error(Module::parse("generated.pmir", &text), "members exceed 512 MiB");
}
