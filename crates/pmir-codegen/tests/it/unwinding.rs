//! The call frame information lets the system's unwinder recover every register at every instruction.

use std::process::Command;

use pmir::{Level, Options, Target};
use pmir_test_support::{RunCommand, ScratchDir, Tool, has_tools};

use crate::common::{emit_object, run_compiler};

/// Functions that cover a thunk, each x86-64 stub, both forms of stack probe, several returns, and each kind of
/// callee-saved register.
const STEPPED_FUNCTIONS: &str = r#"
fn @get_number(i64, ...) -> i64
fn @get_real() -> f64
#[align(64)] class Aligned { values: [8 x i64] }
fn @take_aligned(Aligned)
global @indirect: *fn(i64, ...) -> i64 = @get_number

class Left { virtual fn get_left() -> i64 { return 1 } }
class Right { virtual fn compute(%n: i64) -> i64 { return 2 } }
class Derived : Left, Right { fn compute(i64) -> i64 }
#[noinline] fn Derived::compute(%n: i64) -> i64 {
  %a = call @get_number(%n)
  %b = call @get_number(%a)
  %c = call @get_number(%b)
  %d = call @get_number(%c)
  %x = call @get_real()
  %y = call @get_real()
  %z = call @get_real()
  branch (eq %n, 0), early, late
early:
  return %a
late:
  %indirect = volatile_load @indirect
  %e = call %indirect(%d)
  %real = convert (add %x, (add %y, %z)) : i64
  return (add (add (mul %a, %b), (mul %c, %d)), (add (mul %e, %n), %real))
}
#[noinline] fn @use_large_frame() { volatile_store (element (alloca [10000 x u8]), 9), 1; return }
#[noinline] fn @use_huge_frame() { volatile_store (element (alloca [40000 x u8]), 9), 1; return }
global @right: *Right = null
fn @run_all() {
  volatile_store @right, (upcast (construct Derived((alloca Derived))) : *Right)
  vcall Right::compute((volatile_load @right), 0)
  vcall Right::compute((volatile_load @right), 1)
  call @use_large_frame()
  call @use_huge_frame()
  %aligned = alloca Aligned
  zero %aligned
  call @take_aligned(%aligned)
  return
}
"#;

/// Single-steps through `run_all`. At each instruction, unwinding must recover the registers with which it was called.
const STEPPER: &str = r#"
#include <csignal>
#include <cstdio>
#include <ucontext.h>
#include <unwind.h>
struct alignas(64) Aligned { long values[8]; };
extern "C" {
long get_number(long value, ...) { return value + 1; }
double get_real() { return 1.5; }
void take_aligned(Aligned) {}
void run_all();
}
static const int dwarf_numbers[] = {3, 6, 12, 13, 14, 15};
static const int context_indices[] = {REG_RBX, REG_RBP, REG_R12, REG_R13, REG_R14, REG_R15};
static greg_t expected_registers[6], return_address, step_count, correct_count;
static _Unwind_Reason_Code check_frame(_Unwind_Context *frame, void *) {
  if ((greg_t)_Unwind_GetIP(frame) != return_address) return _URC_NO_REASON;
  bool is_correct = true;
  for (int index = 0; index < 6; ++index)
    is_correct &= (greg_t)_Unwind_GetGR(frame, dwarf_numbers[index]) == expected_registers[index];
  correct_count += is_correct;
  return _URC_END_OF_STACK;
}
static void step(int, siginfo_t *, void *context) {
  greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs, trap_flag = 0x100;
  registers[REG_EFL] |= trap_flag;
  if (registers[REG_RIP] == (greg_t)run_all) {
    return_address = *(greg_t *)registers[REG_RSP];
    for (int index = 0; index < 6; ++index) expected_registers[index] = registers[context_indices[index]];
  }
  if (registers[REG_RIP] == return_address) {
    registers[REG_EFL] &= ~trap_flag;
  } else if (return_address) {
    ++step_count;
    _Unwind_Backtrace(check_frame, nullptr);
  }
}
int main() {
  struct sigaction action = {};
  action.sa_sigaction = step;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &action, nullptr);
  asm volatile("int3" ::: "memory");
  run_all();
  std::printf("stepped=%d failures=%lld\n", step_count > 200, step_count - correct_count);
}
"#;

#[test]
fn x86_64_unwinds_from_every_instruction() {
    if Target::host() != Target::X86_64 || !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = ScratchDir::default();
    scratch.write("main.cpp", STEPPER);
    run_compiler(Tool::Gxx, &scratch, &["-c", "main.cpp"]);
    for level in [Level::O0, Level::O2] {
        scratch.write("stepped.o", emit_object(STEPPED_FUNCTIONS, &Options { level, ..Options::default() }));
        run_compiler(Tool::Gxx, &scratch, &["main.o", "stepped.o"]);
        assert_eq!(Command::new(scratch.path("a.out")).assert_success(), "stepped=1 failures=0\n", "{level:?}");
    }
}

/// AArch64 has no trap flag, so each instruction in turn is replaced by a breakpoint, which its handler removes.
const AARCH64_STEPPER: &str = r#"
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <sys/mman.h>
#include <unwind.h>
struct alignas(64) Aligned { long values[8]; };
extern "C" {
long get_number(long value, ...) { return value + 1; }
double get_real() { return 1.5; }
void take_aligned(Aligned) {}
void run_all();
void code_start(), code_end();
}
// Calls `run_all` with each callee-saved register set to its DWARF number.
extern "C" char return_address[];
static void call_with_known_registers() {
  asm volatile(".irp n, 19,20,21,22,23,24,25,26,27,28\n mov x\\n, #\\n\n .endr\n"
               ".irp n, 8,9,10,11,12,13,14,15\n mov x0, #64+\\n\n fmov d\\n, x0\n .endr\n"
               "bl run_all\n .globl return_address\n return_address:"
               ::: "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x30",
                   "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15", "memory");
}
static uint32_t *breakpoint, original_instruction;
static int step_count, correct_count;
static void write_instruction(uint32_t instruction) {
  *breakpoint = instruction;
  __builtin___clear_cache((char *)breakpoint, (char *)(breakpoint + 1));
}
static _Unwind_Reason_Code check_frame(_Unwind_Context *frame, void *) {
  if ((char *)_Unwind_GetIP(frame) != return_address) return _URC_NO_REASON;
  bool is_correct = true;
  for (unsigned number = 19; number <= 28; ++number) is_correct &= _Unwind_GetGR(frame, number) == number;
  for (unsigned number = 72; number <= 79; ++number) is_correct &= _Unwind_GetGR(frame, number) == number;
  correct_count += is_correct;
  return _URC_END_OF_STACK;
}
static void step(int) {
  ++step_count;
  _Unwind_Backtrace(check_frame, nullptr);
  write_instruction(original_instruction);
}
int main() {
  std::signal(SIGTRAP, step);
  uintptr_t page = (uintptr_t)code_start & -4096;
  mprotect((void *)page, (uintptr_t)code_end - page, PROT_READ | PROT_WRITE | PROT_EXEC);
  for (breakpoint = (uint32_t *)code_start; breakpoint < (uint32_t *)code_end; ++breakpoint) {
    original_instruction = *breakpoint;
    write_instruction(0xd4200000);
    call_with_known_registers();
    write_instruction(original_instruction);
  }
  std::printf("stepped=%d failures=%d\n", step_count > 100, step_count - correct_count);
}
"#;

#[test]
fn aarch64_unwinds_from_every_instruction() {
    if !has_tools(&[Tool::Aarch64Gxx, Tool::Qemu]) {
        return;
    }
    let (scratch, target) = (ScratchDir::default(), Target::Aarch64);
    scratch.write("main.cpp", AARCH64_STEPPER);
    // The linker keeps the order of its inputs, so these two labels enclose the code of `stepped.o`.
    scratch.write("start.s", ".globl code_start\n.balign 4\ncode_start: nop\n");
    scratch.write("end.s", ".globl code_end\n.balign 4\ncode_end: nop\n");
    run_compiler(Tool::Aarch64Gxx, &scratch, &["-c", "main.cpp", "start.s", "end.s"]);
    for level in [Level::O0, Level::O2] {
        scratch.write("stepped.o", emit_object(STEPPED_FUNCTIONS, &Options { level, target, ..Options::default() }));
        run_compiler(Tool::Aarch64Gxx, &scratch, &["main.o", "start.o", "stepped.o", "end.o"]);
        let output = Tool::Qemu
            .create_command()
            .args(["-L", &format!("/usr/{target}")])
            .arg(scratch.path("a.out"))
            .assert_success();
        assert_eq!(output, "stepped=1 failures=0\n", "{level:?}");
    }
}
