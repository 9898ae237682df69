//! Builds, compiles, calls and drops many small modules, as a host with a JIT does. `cargo xtask bench jit` times it.
//!
//! `many_modules COUNT O0|O2` prints the resident set size in KiB after a tenth of the modules and after all of them,
//! and then the sum of their results.

use pmir::builder::ModuleBuilder;
use pmir::ir::{Signature, Type};
use pmir::{Host, Level, Module, Options, args};

/// `long mix(long n) { long sum = seed, i = 0; do sum = sum * 31 + (i & 1 ? host(i) : i); while (++i < n); return sum; }`
fn build_module(seed: i64) -> pmir::Result<Module> {
    let mut module = ModuleBuilder::new();
    let signature = Signature::new([Type::I64], Type::I64);
    let (host, mix) = (module.function("@host", signature.clone())?, module.function("@mix", signature)?);
    let mut f = module.define(mix)?;
    let (sum, index, term) = (f.variable(Type::I64, seed)?, f.variable(Type::I64, 0)?, f.variable(Type::I64, 0)?);
    let (header, odd, join, exit) = (f.block(), f.block(), f.block(), f.block());
    f.jump(header)?;

    f.switch_to(header)?;
    let i = f.get(index)?;
    f.set(term, i)?;
    let low_bit = f.and(i, 1)?;
    let is_odd = f.ne(low_bit, 0)?;
    f.branch(is_odd, odd, join)?;

    f.switch_to(odd)?;
    let host_result = f.call(host, args![i])?;
    f.set(term, host_result)?;
    f.jump(join)?;

    f.switch_to(join)?;
    let (old, addend) = (f.get(sum)?, f.get(term)?);
    let scaled = f.mul(old, 31)?;
    let (new, next) = (f.add(scaled, addend)?, f.add(i, 1)?);
    f.set(sum, new)?;
    f.set(index, next)?;
    let has_next = f.lt(next, f.param(0)?)?;
    f.branch(has_next, header, exit)?;

    f.switch_to(exit)?;
    f.ret(new)?;
    f.finish()?;
    Module::build(module)
}

extern "C" fn square(x: i64) -> i64 {
    x * x
}

#[expect(unsafe_code, reason = "generated code is entered here")]
fn compile_and_call(seed: i64, options: &Options) -> pmir::Result<i64> {
    let compiled = build_module(seed)?.compile(options)?;
    // SAFETY: both functions have the signature that the module declares, and the code outlives the call.
    unsafe {
        let jit = compiled.jit(Host::default().symbol("host", square as *const u8))?;
        Ok(jit.get::<extern "C" fn(i64) -> i64>("@mix")?(5))
    }
}

fn read_resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (count, level) = match &arguments[..] {
        [count, level] if level == "O0" => (count.parse::<i64>()?, Level::O0),
        [count, level] if level == "O2" => (count.parse()?, Level::O2),
        _ => return Err("usage: many_modules COUNT O0|O2".into()),
    };
    let options = Options { level, ..Options::default() };
    let (mut total, mut early_kib) = (0, None);
    for seed in 0..count {
        total += compile_and_call(seed, &options)?;
        if seed == count / 10 {
            early_kib = read_resident_kib();
        }
    }
    let (early_kib, late_kib) = early_kib.zip(read_resident_kib()).ok_or("cannot read /proc/self/status")?;
    println!("{early_kib} {late_kib} {total}");
    Ok(())
}
