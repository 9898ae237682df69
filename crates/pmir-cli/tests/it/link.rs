//! Links pmir code with C++ code. Each case in `tests/link/` has a pmir part, a C++ part and an expected output. With
//! `ALL_CPP` defined, the C++ file is the whole program, which validates the expected output against g++.

use std::fs;

use pmir_test_support::{Compiler, ToolchainTarget};
use pmir_testgen::{BatchOptions, cross_link, layout};

use crate::common::{RunCommand, Scratch, Tool, binary, has_tools, repository_root};

const TOOLS: &[Tool] = &[Tool::Gxx, Tool::Clang, Tool::Aarch64Gxx, Tool::Qemu];
const LEVELS: [&str; 2] = ["-O0", "-O2"];

struct Case {
    scratch: Scratch,
    expected: String,
}

impl Case {
    /// Copies the case to `half.pmir` and `half.cpp`, and checks its output against g++.
    fn load(name: &str) -> Self {
        let read = |extension| {
            fs::read_to_string(repository_root().join(format!("crates/pmir-cli/tests/link/{name}.{extension}")))
                .unwrap()
        };
        let case = Self { scratch: Scratch::default(), expected: read("out") };
        case.scratch.write("half.pmir", read("pmir"));
        case.scratch.write("half.cpp", read("cpp"));
        case.compile_cxx(Compiler::Gxx, ToolchainTarget::X86_64, &["-DALL_CPP", "half.cpp"]);
        case.assert_output(ToolchainTarget::X86_64, "all in C++");
        case
    }

    fn compile_cxx(&self, compiler: Compiler, target: ToolchainTarget, args: &[&str]) {
        compiler.create_command(target).current_dir(self.scratch.dir()).arg("-w").args(args).assert_success();
    }

    fn build_pmir(&self, target: ToolchainTarget, args: &[&str]) {
        self.scratch
            .pmir("build")
            .args(["half.pmir", "--verify-each", "--target", target.triple()])
            .args(args)
            .assert_success();
    }

    fn assert_output(&self, target: ToolchainTarget, configuration: &str) {
        let output = target
            .create_run_command(&self.scratch.path("a.out"))
            .env("LD_LIBRARY_PATH", self.scratch.dir())
            .assert_success();
        assert_eq!(output, self.expected, "{configuration}, for {target:?}");
    }

    /// Checks the pmir part as an object at each level with each compiler's C++ part, and as a shared library, on each
    /// target.
    fn check_linked(self) -> Self {
        for target in ToolchainTarget::ALL {
            for level in LEVELS {
                self.build_pmir(target, &[level, "-c", "-o", &format!("half{level}.o")]);
            }
            for compiler in Compiler::ALL {
                // Only optimised code relies on how narrow arguments are extended.
                self.compile_cxx(compiler, target, &["-O1", "-c", "half.cpp", "-o", "cpp.o"]);
                for level in LEVELS {
                    self.compile_cxx(Compiler::Gxx, target, &[&format!("half{level}.o"), "cpp.o"]);
                    self.assert_output(target, &format!("pmir {level} with {}", compiler.name()));
                }
            }
            self.build_pmir(target, &["--shared", "-o", "libhalf.so"]);
            self.compile_cxx(Compiler::Gxx, target, &["cpp.o", "-L.", "-lhalf"]);
            self.assert_output(target, "pmir as a shared library");
        }
        self
    }

    /// Checks the pmir part in the JIT. The C++ part is then a shared library, so it must not refer to a symbol that
    /// pmir defines.
    fn check_jit(self) {
        self.compile_cxx(Compiler::Gxx, ToolchainTarget::X86_64, &["-shared", "-fPIC", "half.cpp", "-o", "libcpp.so"]);
        for level in LEVELS {
            let output = self.scratch.pmir("run").args(["half.pmir", level, "-L", ".", "-l", "cpp"]).assert_success();
            assert_eq!(output, self.expected, "the JIT at {level}");
        }
    }
}

#[test]
fn exceptions_propagate_in_both_directions() {
    if has_tools(TOOLS) {
        Case::load("exceptions").check_linked().check_jit();
    }
}

#[test]
fn variadic_and_narrow_arguments_are_passed_in_both_directions() {
    if has_tools(TOOLS) {
        Case::load("variadic").check_linked().check_jit();
    }
}

#[test]
fn threads_share_atomics_and_guards_but_not_thread_locals() {
    if has_tools(TOOLS) {
        Case::load("threads").check_linked().check_jit();
    }
}

#[test]
fn optimiser_allows_for_external_subclasses_and_callers() {
    if has_tools(TOOLS) {
        Case::load("unseen").check_linked().check_jit();
    }
}

#[test]
fn inline_definitions_merge() {
    if has_tools(TOOLS) {
        Case::load("inline").check_linked();
    }
}

#[test]
fn globals_are_constructed_in_order() {
    if has_tools(TOOLS) {
        Case::load("globals").check_linked();
    }
}

#[test]
fn memory_is_freed_across_languages() {
    if has_tools(TOOLS) {
        Case::load("allocation").check_linked();
    }
}

fn create_batch_options(scratch: &Scratch) -> BatchOptions {
    BatchOptions { seed: 0, targets: ToolchainTarget::ALL.into(), directory: scratch.dir().into() }
}

#[test]
fn random_hierarchies_are_laid_out_as_in_cpp() {
    let scratch = Scratch::default();
    if has_tools(TOOLS) {
        layout::check_hierarchies(&binary(), 200, &create_batch_options(&scratch))
            .unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn random_programs_link_with_any_language_partition() {
    let scratch = Scratch::default();
    if has_tools(TOOLS) {
        cross_link::check_programs(&binary(), 20, &create_batch_options(&scratch))
            .unwrap_or_else(|error| panic!("{error}"));
    }
}
