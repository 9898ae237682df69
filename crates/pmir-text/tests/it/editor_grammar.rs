//! The editor grammar stays in step with the language.

use std::fs;

use pmir_ir::Scalar;
use pmir_test_support::repository_root;

#[test]
fn the_editor_grammar_names_every_opcode_and_scalar() {
    let grammar = fs::read_to_string(repository_root().join("editors/vscode/syntaxes/pmir.tmLanguage.json")).unwrap();
    let grammar: serde_json::Value = serde_json::from_str(&grammar).unwrap();
    let patterns = grammar["patterns"].as_array().unwrap().iter().filter_map(|pattern| pattern["match"].as_str());
    let grammar_words: Vec<&str> = patterns.flat_map(|pattern| pattern.split(['|', ':', ')'])).collect();
    let mut missing = pmir_text::opcodes();
    missing.extend(Scalar::ALL.iter().map(|scalar| scalar.name()));
    missing.retain(|word| !grammar_words.contains(word));
    assert!(missing.is_empty(), "the grammar lacks {missing:?}");
}
