//! The programs of the compile-time benchmarks are valid and compute the expected results.

use xtask::bench::compile::{PROGRAMS, ProgramFiles};
use xtask::bench::scaling::{COMMANDS, Input, SHAPES};

use crate::common::{RunCommand, Scratch, Tool, binary, has_tools};

#[test]
fn each_program_matches_its_llvm_reference() {
    if !has_tools(&[Tool::Clang, Tool::Llc, Tool::Gxx]) {
        return;
    }
    let scratch = Scratch::default();
    for program in PROGRAMS {
        let files = ProgramFiles::new(scratch.dir(), program, 1000).unwrap();
        for level in ["-O0", "-O2"] {
            for mut compiler in files.create_build_commands(&binary(), level) {
                compiler.assert_success();
            }
            files.check_objects().unwrap();
        }
    }
}

#[test]
fn every_command_accepts_every_input_shape() {
    let scratch = Scratch::default();
    for shape in SHAPES {
        let input = Input::new(scratch.dir(), shape, 10).unwrap();
        for (_, arguments) in COMMANDS {
            input.create_command(&binary(), arguments).assert_success();
        }
    }
}
