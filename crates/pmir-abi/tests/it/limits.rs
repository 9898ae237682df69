//! Limits on the total size of ABI tables, and inputs that must not exhaust the stack.

use pmir::{Module, Target};
use xtask::bench::scaling::SHAPES;

fn generate_shape(name: &str, size: usize) -> String {
    let shape = SHAPES.iter().find(|shape| shape.name == name).expect("the shape exists");
    (shape.generate_files)(size).concat()
}

fn repeat_line(count: usize, format_line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| format_line(index) + "\n").collect()
}

#[track_caller]
fn assert_single_error<T: std::fmt::Debug>(result: pmir::Result<T>, expected_text: &str) {
    let error = result.expect_err("the module exceeds a limit");
    let is_expected = |message: &pmir::Message| message.text.contains(expected_text) && message.location.is_some();
    assert!(matches!(error.messages(), [message] if is_expected(message)), "{error}");
}

fn check_text(text: &str) -> pmir::Result<pmir::Compiled> {
    Module::parse("generated.pmir", text)?.check(Target::host())
}

const CONSTRUCTION_WORDS_ERROR: &str = "more than 4194304 words of construction vtables and VTTs";

#[test]
fn table_limits_apply_to_the_sum_over_the_classes_in_use() -> pmir::Result {
    let chain = generate_shape("virtual-chain", 100);
    let leaves = repeat_line(30, |index| format!("class Leaf{index} : C100 {{}}"));
    let uses = repeat_line(30, |index| format!("fn @create{index}() -> *Leaf{index} {{ return (new Leaf{index}()) }}"));
    check_text(&format!("{chain}{leaves}"))?;
    assert_single_error(check_text(&format!("{chain}{leaves}{uses}")), CONSTRUCTION_WORDS_ERROR);
    Ok(())
}

#[test]
fn construction_vtable_count_is_limited() -> pmir::Result {
    // A chain of `depth` classes has `depth * (depth - 1) / 2` construction vtables.
    check_text(&generate_shape("overrider-chain", 512))?;
    assert_single_error(check_text(&generate_shape("overrider-chain", 513)), "more than 131072 construction vtables");
    Ok(())
}

#[test]
fn vtable_word_count_is_limited() {
    // Each of the 2,048 copies of `C0` in a `C11` has a vtable of 9,000 slots.
    let methods = repeat_line(9000, |index| format!("virtual fn method{index}()"));
    let diamonds = repeat_line(11, |level| {
        format!(
            "class L{level} : C{level} {{}}\nclass R{level} : C{level} {{}}\nclass C{} : L{level}, R{level} {{}}",
            level + 1
        )
    });
    let text = format!("class C0 {{\n{methods}}}\n{diamonds}fn @create() -> *C11 {{ return (new C11()) }}");
    assert_single_error(check_text(&text), "more than 16777216 words of vtables");
}

#[test]
fn deeply_nested_namespaces_are_mangled_without_recursion() {
    const DEPTH: usize = 30_000;
    let object = check_text(&generate_shape("namespaces", DEPTH)).unwrap().object().unwrap();
    let namespaces: String =
        (0..DEPTH).map(|level| format!("n{level}")).map(|name| format!("{}{name}", name.len())).collect();
    // `Node` is substitution 30,000, which is written as 29,999 in base 36.
    let expected_symbol = format!("\0_ZN{namespaces}4Node10visit_nodeEPSN5B_\0");
    assert!(String::from_utf8_lossy(&object).contains(&expected_symbol));
}
