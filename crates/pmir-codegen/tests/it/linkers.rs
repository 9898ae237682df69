//! COMDAT groups and relocations under each of the system's linkers.

use std::process::Command;

use pmir_test_support::{RunCommand, ScratchDir, Tool, has_tools};

use crate::common::{compile_text, run_compiler};

const LINKERS: [&[&str]; 3] = [&["-fuse-ld=bfd"], &["-fuse-ld=gold"], &["-B/usr/lib/llvm-22/bin", "-fuse-ld=lld"]];

/// Links `inputs` with each linker, and checks the program's output.
fn assert_output_with_each_linker(scratch: &ScratchDir, inputs: &[&str], expected_output: &str) {
    for linker in LINKERS {
        let arguments = [linker, &["-Wl,-z,text,--gc-sections,--fatal-warnings"], inputs].concat();
        run_compiler(Tool::Gxx, scratch, &arguments);
        assert_eq!(Command::new(scratch.path("a.out")).assert_success(), expected_output, "{arguments:?}");
    }
}

/// Defines inline functions and a vtable, but uses none of the other symbols that g++ puts in their groups.
const INLINE_CLASSES: &str = r#"
class Left { virtual fn get_left() -> i32 { return 1 } }
class Right {
  virtual fn get_right() -> i32 { return 2 }
  virtual fn get_self() -> *Right { return %this }
  virtual dtor { return }
}
class Derived : Left, Right {
  virtual fn get_right() -> i32 { return 3 }
  virtual fn get_self() -> *Derived { return %this }
  virtual dtor { return }
}
class Middle : virtual Right { virtual fn get_right() -> i32 { return 4 }; virtual dtor { return } }
class Bottom : Left, Middle { virtual fn get_right() -> i32 { return 5 }; virtual dtor { return } }
class Registry { ctor() { store @construction_count, (add (load @construction_count), 1); return } }
global @construction_count: i32 = 0
#[inline] global @registry: Registry = construct()

fn @call_directly(%derived: *Derived, %middle: *Middle) -> i32 {
  %self = call Derived::get_self(%derived)
  %sum = add (call Derived::get_right(%self)), (call Middle::get_right(%middle))
  destroy_exact %derived
  destroy_exact %middle
  return %sum
}
fn @make_bottom() -> *Right { return (upcast (new Bottom()) : *Right) }
"#;

const INLINE_CLASSES_USER: &str = r#"
#include <cstdio>
struct Left { virtual int get_left() { return 1; } };
struct Right {
  virtual int get_right() { return 2; }
  virtual Right *get_self() { return this; }
  virtual ~Right() {}
};
struct Derived : Left, Right {
  int get_right() override { return 3; }
  Derived *get_self() override { return this; }
};
void (*volatile observe)(void *) = [](void *) {};
struct Middle : virtual Right { Middle() { observe(this); } int get_right() override { return 4; } };
struct Bottom : Left, Middle { int get_right() override { return 5; } };
extern "C" {
extern int construction_count;
int call_directly(Derived *, Middle *);
Right *make_bottom();
}
struct Registry { Registry() { ++construction_count; } };
extern "C" { inline Registry registry; }
int main() {
  Right *volatile objects[] = {new Derived, new Middle, new Bottom, make_bottom()};
  for (Right *object : objects) {
    std::printf("%d ", object->get_self()->get_right());
    delete object;
  }
  std::printf("%d %d\n", call_directly(new Derived, new Middle), construction_count);
}
"#;

#[test]
fn comdat_groups_link_with_those_of_gxx_and_clang_in_either_order() {
    if !has_tools(&[Tool::Gxx, Tool::Clang, Tool::Lld]) {
        return;
    }
    let scratch = ScratchDir::default();
    scratch.write("main.cpp", INLINE_CLASSES_USER);
    scratch.write("classes.o", compile_text(INLINE_CLASSES).object().unwrap());
    // At -O2, g++'s constructors refer to construction vtables directly, and Clang drops unused thunks.
    for (compiler, level) in [(Tool::Gxx, "-O0"), (Tool::Gxx, "-O2"), (Tool::Clang, "-O2")] {
        run_compiler(compiler, &scratch, &["-c", level, "main.cpp"]);
        for inputs in [["classes.o", "main.o"], ["main.o", "classes.o"]] {
            assert_output_with_each_linker(&scratch, &inputs, "3 4 5 5 7 1\n");
        }
    }
}

#[test]
fn stack_arguments_and_exceptions_work_with_each_linker() {
    if !has_tools(&[Tool::Gxx, Tool::Lld]) {
        return;
    }
    let source = r#"
fn @printf(*const char, ...) -> i32
class Block { values: [12 x i64] }
fn @throw_last(%block: Block) { throw i64((load (element (field %block, Block::values), 11))) }
fn @main() -> i32 {
  %block = alloca Block
  zero %block
  store (element (field %block, Block::values), 11), 42
  call @throw_last(%block) unwind landing_pad
  return 1
landing_pad(%exception: exn):
  catch %exception [i64: handler] else propagate
handler:
  call @printf("%ld\n", (load (begin_catch %exception : *i64)))
  end_catch
  return 0
propagate:
  resume %exception
}"#;
    let scratch = ScratchDir::default();
    scratch.write("main.o", compile_text(source).object().unwrap());
    assert_output_with_each_linker(&scratch, &["main.o"], "42\n");
}
