//! Compares `expected-error:` comments with the errors that `pmir check` reports.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pmir::{Message, Module, Target};

use crate::annotations::ExpectedError;
use crate::{Failure, Outcome, Test};

/// Matches each `expected-error:` comment with one error on its line. An unmatched comment or error is a failure.
pub fn check_errors(test: &Test, outcome: &mut Outcome) {
    let name = test.path.to_string_lossy();
    let check_module = || Module::parse(&name, &test.text).and_then(|module| module.check(Target::host()));
    let Ok(result) = catch_unwind(AssertUnwindSafe(check_module)) else {
        outcome.failures.push(Failure::new("the compiler panicked"));
        return;
    };
    let error = result.err();
    let mut unmatched: Vec<&Message> = error.iter().flat_map(|error| error.messages()).collect();
    for expected in &test.annotations.expected_errors {
        if let Some(index) = unmatched.iter().position(|message| is_match(message, expected)) {
            unmatched.remove(index);
            outcome.passed_count += 1;
        } else {
            outcome.failures.push(Failure::at_line(expected.line, format!("no error here says: {}", expected.text)));
        }
    }
    for message in unmatched {
        let notes: String = message.notes.iter().map(|note| format!("\n{note}")).collect();
        let text = format!("unexpected error: {}{notes}", message.text);
        outcome.failures.push(Failure { line: get_line_number(message), message: text });
    }
}

fn get_line_number(message: &Message) -> Option<usize> {
    message.location.as_ref().map(|location| location.line as usize)
}

fn is_match(message: &Message, expected: &ExpectedError) -> bool {
    get_line_number(message) == Some(expected.line)
        && (message.text.contains(&expected.text) || message.notes.iter().any(|note| note.contains(&expected.text)))
}
