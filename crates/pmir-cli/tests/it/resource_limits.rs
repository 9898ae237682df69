//! Oversized inputs are rejected with a located error, within limits on memory and CPU time.

use xtask::bench::scaling::SHAPES;

use crate::common::{RunCommand, Scratch, binary};

/// Builds `text` with limits of 2 GB of memory and 20 s of CPU time, which suffice even for a debug build. Returns the
/// exit code and standard error.
fn build_with_resource_limits(text: &str) -> (Option<i32>, String) {
    let scratch = Scratch::default();
    scratch.write("big.pmir", text);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -d 2000000; ulimit -t 20; exec "$0" build -c big.pmir"#]);
    let output = shell.arg(crate::common::binary().0).current_dir(scratch.dir()).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into())
}

#[track_caller]
fn assert_rejected(text: &str, message: &str) {
    let (status, errors) = build_with_resource_limits(text);
    assert!(errors.len() < 10_000, "{} bytes of errors", errors.len());
    assert!(status == Some(1) && errors.contains(message) && errors.contains("big.pmir:"), "{status:?}\n{errors}");
    assert_eq!(errors.matches("error: ").count(), 1, "{errors}");
}

#[test]
fn deep_nesting_is_rejected() {
    let nested =
        |open: &str, middle: &str, close: &str| [&open.repeat(200_000), middle, &close.repeat(200_000)].concat();
    let operand = nested("(neg ", "1", ")");
    for text in [
        format!("fn @f() -> i32 {{ return {operand} }}"),
        format!("global @g: i32 = {operand}"),
        format!("fn @f({})", nested("*", "i32", "")),
        format!("global @g: {}", nested("[1 x ", "i32", "]")),
        format!("class C {{ f: *{} }}", nested("fn(*", "i32", ")")),
        format!("class C\nfn @f() {{ alloca {}; return }}", nested("ptrmem<C, ", "i32", ">")),
        format!("class C {{}}\nglobal @g: C = {}", nested("{", "", "}")),
    ] {
        assert_rejected(&text, "nested more than 256 deep");
    }
}

#[test]
fn nesting_up_to_the_limit_compiles() {
    let (operand, ty) = (["(neg ".repeat(255), "1".into(), ")".repeat(255)].concat(), "*".repeat(250));
    assert_eq!(
        build_with_resource_limits(&format!("fn @f(%p: {ty}i8) -> i32 {{ return {operand} }}")),
        (Some(0), String::new())
    );
}

#[test]
fn large_overload_sets_compile() {
    let each = |line: fn(u32) -> String| (0..12_000).map(line).collect::<String>();
    let declarations = each(|n| format!("class C{n}\nfn f(*C{n}, i32)\n"));
    let calls = each(|n| format!("  %p{n} = const null : *C{n}; call f(%p{n}, 1); call f[fn(*C{n}, i32)](null, 1)\n"));
    let text = format!("{declarations}#[internal] fn @calls() {{\n{calls}  return\n}}");
    assert_eq!(build_with_resource_limits(&text), (Some(0), String::new()));
}

#[test]
fn deep_inheritance_is_rejected() {
    let chain: String = (1..=100_000).map(|n| format!("class C{n} : C{} {{}}\n", n - 1)).collect();
    assert_rejected(&format!("class C0 {{ x: i32 }}\n{chain}"), "1024");
}

#[test]
fn stacked_diamonds_are_rejected() {
    let diamond =
        |n: u32| format!("class L{n} : D{n} {{}}\nclass R{n} : D{n} {{}}\nclass D{} : L{n}, R{n} {{}}\n", n + 1);
    assert_rejected(
        &format!("class D0 {{ virtual dtor }}\n{}", (0..40).map(diamond).collect::<String>()),
        "subobjects",
    );
}

#[test]
fn array_size_overflow_is_rejected() {
    let huge = "[4294967296 x [4294967296 x i64]]";
    assert_rejected(&format!("global @g: {huge} = zero"), "large");
    assert_rejected(&format!("class C {{ a: {huge} }}"), "large");
    assert_rejected(&format!("fn @f() -> u64 {{ return (sizeof {huge}) }}"), "large");
    assert_rejected("global @g: [18446744073709551616 x i8] = zero", "out of range");
}

fn generate_shape(name: &str, size: usize) -> String {
    let shape = SHAPES.iter().find(|shape| shape.name == name).expect("the shape exists");
    (shape.generate_files)(size).concat()
}

const CONSTRUCTION_WORDS_ERROR: &str = "more than 4194304 words of construction vtables and VTTs";

#[test]
fn every_command_that_builds_tables_applies_their_limit() {
    let scratch = Scratch::default();
    scratch.write("chain.pmir", generate_shape("virtual-chain", 300));
    let commands: [&[&str]; 8] = [
        &["check"],
        &["opt", "-O2"],
        &["opt", "--passes", "prune"],
        &["layout"],
        &["build", "-c", "-O0"],
        &["run", "--engine", "jit"],
        &["run", "--engine", "interp"],
        &["run", "--engine", "linked"],
    ];
    for arguments in commands {
        let error = scratch.pmir(arguments[0]).args(&arguments[1..]).arg("chain.pmir").assert_exit_code(1);
        assert!(
            error.contains(CONSTRUCTION_WORDS_ERROR) && error.contains("--> chain.pmir:"),
            "{arguments:?}: {error}"
        );
    }
    assert!(scratch.pmir("opt").arg("chain.pmir").assert_success().contains("class C300"));
    assert!(scratch.pmir("layout").args(["chain.pmir", "C3"]).assert_success().contains("construction vtable for C2"));
}

#[test]
fn a_global_larger_than_the_available_memory_is_an_error() {
    let scratch = Scratch::default();
    scratch.write("initialised.pmir", generate_shape("global-bytes", 350_000_000));
    let main = "fn @main() -> i32 { return (volatile_load (element @zeros, 0)) }";
    scratch.write("zero.pmir", format!("global @zeros: [480000000 x i32] = zero\n{main}"));
    scratch.write("shadowed.pmir", format!("global @zeros: [200000000 x i32] = zero\n{main}"));
    // The interpreter allocates `shadowed.pmir`'s global twice: its bytes, and which of them are initialised.
    for arguments in [
        "build -j1 -c initialised.pmir",
        "run -j1 --engine jit initialised.pmir",
        "run -j1 --engine jit zero.pmir",
        "run -j1 --engine interp shadowed.pmir",
    ] {
        let mut shell = std::process::Command::new("sh");
        shell.arg("-c").arg(format!("ulimit -d 1500000 && exec \"$0\" {arguments}")).arg(binary().0);
        let error = shell.current_dir(scratch.dir()).assert_exit_code(1);
        assert!(error.contains("cannot allocate") && error.contains(".pmir:"), "{arguments}: {error}");
    }
}
