//! The limit on the total size of initialised data.

use pmir::{Module, Options};
use xtask::bench::scaling::SHAPES;

use crate::common::compile_text;

fn generate_shape(name: &str, size: usize) -> String {
    let shape = SHAPES.iter().find(|shape| shape.name == name).expect("the shape exists");
    (shape.generate_files)(size).concat()
}

#[test]
fn total_size_of_initialised_globals_is_limited() -> pmir::Result {
    let module = Module::parse("generated.pmir", &generate_shape("global-bytes", 400_000_000))?;
    let error = module.compile(&Options::default())?.object().expect_err("the module exceeds the limit");
    let [message] = error.messages() else { panic!("expected one message: {error}") };
    assert!(message.text.contains("with `@buffer2`, the globals") && message.location.is_some(), "{error}");
    let zero_globals =
        (0..3).map(|index| format!("global @zeros{index}: [1000000000 x u8] = zero\n")).collect::<String>();
    assert!(compile_text(&zero_globals).object()?.len() < 4096);
    Ok(())
}
