//! `cargo xtask stress folds`: compares folded and unfolded chains of member-pointer conversions.

use pmir_test_support::{Pmir, Result, ToolchainTarget};
use pmir_testgen::engines::{Comparison, Engine};
use pmir_testgen::folds::check_folds;

/// The arguments of `cargo xtask stress folds`.
#[derive(clap::Args)]
pub struct Args {
    /// Check only every Nth chain
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    one_in: u32,
}

/// Checks the chains on both targets.
pub fn run_command(args: &Args) -> Result {
    let pmir = &Pmir::locate()?;
    for target in [ToolchainTarget::X86_64, ToolchainTarget::Aarch64] {
        let engines = &[Engine::Unoptimised, Engine::ClosedWorld];
        let chain_count = check_folds(Comparison { pmir, target, engines }, args.one_in as usize)?;
        println!("{}: {chain_count} chains agree, folded and unfolded", target.triple());
    }
    Ok(())
}
