//! pmir as a step in a larger build: its output must depend only on its inputs and flags.

use std::fs;
use std::process::Command;

use xtask::bench::compile::PROGRAMS;

use crate::common::{RunCommand, Scratch, Tool, binary, has_tools};

const SHAPE: &str = "class Shape { virtual dtor; virtual fn area() const -> i32 = 0 }\n";

const SQUARE: &str = "
class Square : Shape {
  side: i32
  fn area() const -> i32 { %side = load (field %this, Square::side); return (mul %side, %side) }
}
fn make_square(%side: i32) -> *Shape {
  %square = new Square()
  store (field %square, Square::side), %side
  return (upcast %square : *Shape)
}
";

const MAIN: &str = r#"
#include <cstdio>
struct Shape { virtual ~Shape(); virtual int area() const = 0; };
Shape *make_square(int);
int twice(int);
int main() {
  Shape *shape = make_square(twice(3));
  std::printf("%d\n", shape->area());
  delete shape;
}
"#;

const NINJA: &str = "
rule pmir
  command = $pmir build -c $flags -j $jobs $in -o $out
rule cxx
  command = g++ -c $in -o $out
rule link
  command = g++ $in -o $out
build shape.o: pmir shape.pmir
build square.o: pmir square.pmir
  flags = -g
build large0.o: pmir large.pmir
  flags = -O0 -g
build large2.o: pmir large.pmir
build large_a64.o: pmir large.pmir
  flags = --target aarch64-linux-gnu
build main.o: cxx main.cpp
build twice.o: cxx twice.cpp
build app: link main.o twice.o shape.o square.o
";

fn build_project(jobs: usize) -> Scratch {
    let scratch = Scratch::default();
    scratch.write("shape.pmir", format!("{SHAPE}dtor Shape {{ return }}"));
    scratch.write("square.pmir", format!("{SHAPE}{SQUARE}"));
    scratch.write("large.pmir", (PROGRAMS[2].generate)(2000).pmir);
    scratch.write("main.cpp", MAIN);
    scratch.write("twice.cpp", "int twice(int x) { return 2 * x; }");
    scratch.write("build.ninja", format!("pmir = '{}'\njobs = {jobs}\n{NINJA}", binary().0.display()));
    Tool::Ninja.create_command().current_dir(scratch.dir()).arg(format!("-j{jobs}")).assert_success();
    assert_eq!(Command::new(scratch.path("app")).assert_success(), "36\n");
    scratch
}

#[test]
fn objects_are_independent_of_directory_and_thread_count() {
    if !has_tools(&[Tool::Ninja, Tool::Gxx]) {
        return;
    }
    let projects = [build_project(1), build_project(5)];
    for object in ["shape.o", "square.o", "large0.o", "large2.o", "large_a64.o"] {
        let [first, second] = projects.each_ref().map(|project| fs::read(project.path(object)).unwrap());
        assert!(first == second, "{object} differs");
    }
}
