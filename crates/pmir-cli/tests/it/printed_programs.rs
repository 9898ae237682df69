//! A printed module runs like its source, at every stage of the pipeline.

use std::fs;

use pmir::{Level, Module, Options};
use pmir_opt::Pipeline;
use rayon::prelude::*;

use crate::common::{RunCommand, Scratch, find_files, repository_root};

fn run_pipeline(text: &str, pipeline: &Pipeline) -> pmir::Result<Module> {
    Ok(Module::parse("input", text)?.run_passes(pipeline, &Options::default(), &mut ())?.0)
}

#[test]
fn printed_stages_have_the_same_behaviour() {
    let programs = find_files(&repository_root().join("ir-tests/programs"), "out");
    programs.par_iter().filter(|out| out.with_extension("pmir").exists()).for_each(|out| {
        let (source, scratch) = (fs::read_to_string(out.with_extension("pmir")).unwrap(), Scratch::default());
        let target_specific = out.with_extension(format!("{}.out", std::env::consts::ARCH));
        let expected = fs::read_to_string(if target_specific.exists() { &target_specific } else { out }).unwrap();
        let passes =
            [Pipeline::expand_only(), Pipeline::for_level(Level::O2)].map(|pipeline| run_pipeline(&source, &pipeline));
        for module in [Module::parse("input", &source)].into_iter().chain(passes) {
            scratch.write("printed.pmir", module.unwrap().to_string());
            assert_eq!(
                scratch.pmir("run").args(["-O0", "printed.pmir"]).assert_success(),
                expected,
                "{}",
                out.display()
            );
        }
    });
}
