//! Each benchmark kernel prints the same output as its C++ reference program.

use std::process::Command;

use pmir_test_support::{RunCommand, Tool, has_tools};
use rayon::prelude::*;
use xtask::bench::kernels::{get_source_path, read_rows};

use crate::common::pmir;

#[test]
fn each_kernel_matches_its_cxx_reference() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let (rows, scratch) = (read_rows().unwrap(), tempfile::tempdir().unwrap());
    let kernels: Vec<_> = rows.chunk_by(|a, b| a.kernel == b.kernel).collect();
    kernels.par_iter().for_each(|rows| {
        let (kernel, reference) = (&rows[0].kernel, scratch.path().join(&rows[0].kernel));
        Tool::Gxx
            .create_command()
            .args(["-ffp-contract=off", "-o"])
            .arg(&reference)
            .arg(get_source_path(kernel, "cpp"))
            .run_checked()
            .unwrap();
        for row in *rows {
            // The first argument is the iteration count, and the others select the row's mode.
            let arguments: Vec<_> = ["2"].into_iter().chain(row.arguments.split(' ').skip(1)).collect();
            let actual = pmir("run")
                .arg("--verify-each")
                .arg(get_source_path(kernel, "pmir"))
                .arg("--")
                .args(&arguments)
                .read_stdout();
            assert_eq!(
                actual.unwrap(),
                Command::new(&reference).args(&arguments).read_stdout().unwrap(),
                "{kernel} {arguments:?}"
            );
        }
    });
}
