//! The test oracle for the layout check.
//!
//! Where g++ and Clang agree on a symbol, pmir must match both. Where they differ, the difference must be of a known
//! kind, and pmir must match the compiler that `docs/abi.md` specifies for that kind:
//!
//! - A [`Variation`] is a compatible difference. It is recognised word by word in the symbols' data.
//! - A [`Divergence`] is an incompatible layout. It is predicted from the class's declaration, and pmir must then match
//!   one compiler in all of the class's symbols.

use std::collections::BTreeSet;

use pmir_test_support::Compiler::{self, Clang, Gxx};

use super::symbols::{ClassSymbols, Definition};
use crate::batches::Report;
use crate::hierarchy::Divergence;

/// One value from each of the three compilers.
#[derive(Clone, Copy)]
pub struct PerCompiler<T> {
    pub gxx: T,
    pub clang: T,
    pub pmir: T,
}

impl<T> PerCompiler<T> {
    pub fn to_array(&self) -> [&T; 3] {
        [&self.gxx, &self.clang, &self.pmir]
    }

    fn map<'a, U>(&'a self, convert: impl Fn(&'a T) -> U) -> PerCompiler<U> {
        PerCompiler { gxx: convert(&self.gxx), clang: convert(&self.clang), pmir: convert(&self.pmir) }
    }
}

/// An ABI-compatible difference in the tables or symbols of a class that g++ and Clang lay out identically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Variation {
    /// With a key function, Clang emits the tables as strong symbols, and g++ as weak ones.
    StrongTables,
    /// g++ emits 0 for the destructor in an abstract class's vtable and in construction vtables.
    NullDestructor,
    /// Clang puts the base object destructor in the vtable slot of a complete object destructor that is equivalent.
    BaseDestructorInSlot,
    /// Clang keeps the vcall offsets in a virtual base's construction vtable.
    ConstructionVcallOffsets,
    /// One compiler emits 0 in a vtable slot that no call can reach, because its primary base is at another offset.
    UnreachableSlot,
    /// The compilers use different but equivalent `this` adjustments in a covariant thunk.
    CovariantThunkName,
    /// Clang sets the RTTI flag for a repeated base that occurs only once, inside a shared virtual base.
    RepeatFlag,
    /// In the RTTI of a pointer to a `const` method, Clang keeps the `const` in the pointee.
    ConstMethodPointee,
    /// Only g++ defines an abstract class's complete object constructor, and covariant thunks that no vtable uses.
    ExtraEntryPoints,
    /// Only one compiler emits a weak symbol. Every object file that uses it must define it anyway.
    UnneededWeakSymbol,
}

impl Variation {
    /// Returns the compiler that pmir must match, or `None` if it may match either.
    fn get_reference_compiler(self) -> Option<Compiler> {
        match self {
            Self::UnreachableSlot | Self::UnneededWeakSymbol => None,
            Self::NullDestructor => Some(Clang),
            Self::StrongTables
            | Self::BaseDestructorInSlot
            | Self::ConstructionVcallOffsets
            | Self::CovariantThunkName
            | Self::RepeatFlag
            | Self::ConstMethodPointee
            | Self::ExtraEntryPoints => Some(Gxx),
        }
    }
}

impl Divergence {
    /// Returns the compiler that pmir must match.
    fn get_reference_compiler(self) -> Compiler {
        match self {
            Self::EmptyAfterBitField
            | Self::OverlapWithVirtualBase
            | Self::PackedOverlap
            | Self::BitFieldAfterOverlap
            | Self::AlignedEmptyField
            | Self::AlignedEmptyBase => Clang,
            Self::OverlapIsPod
            | Self::EmptyBetweenBitFields
            | Self::AlignedNearlyEmpty
            | Self::AlignedBitField
            | Self::PackedNonPod
            | Self::ThunkAfterDeleted
            | Self::VariadicOverload => Gxx,
        }
    }
}

/// The divergences of a class and of every class that its symbols depend on.
#[derive(Clone, Default)]
pub struct DivergenceState {
    /// The divergences that the declarations may cause.
    pub possible: BTreeSet<Divergence>,
    /// Whether g++ and Clang have actually produced incompatible symbols for one of the classes.
    pub is_observed: bool,
}

/// The result of comparing one symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Correct,
    Incorrect,
    /// g++ and Clang differ, and no [`Variation`] explains the difference.
    CompilersDiverge,
}

/// Checks pmir's symbols for the class that `label` describes, adds the result to `report`, and updates `state`.
pub fn check_class(label: &str, symbols: &PerCompiler<ClassSymbols>, state: &mut DivergenceState, report: &mut Report) {
    let names: BTreeSet<_> = symbols.to_array().into_iter().flat_map(|symbols| symbols.keys()).collect();
    let mut comparisons = Vec::new();
    for name in names {
        if !is_unused_thunk_of_pure_method(name, symbols) {
            comparisons.push(SymbolComparison { name, definitions: symbols.map(|symbols| symbols.get(name)) });
        }
    }
    let mut variations = BTreeSet::new();
    let (mut first_incorrect, mut first_divergent) = (None, None);
    for comparison in &comparisons {
        if comparison.definitions.pmir.is_some() {
            report.add_count(format!("compared: {}", comparison.get_category()), 1);
        }
        match comparison.compute_verdict(&mut variations) {
            Verdict::Correct => {}
            Verdict::Incorrect => first_incorrect = first_incorrect.or(Some(comparison)),
            Verdict::CompilersDiverge => first_divergent = first_divergent.or(Some(comparison)),
        }
    }

    if let Some(comparison) = first_divergent {
        if state.possible.is_empty() {
            report.failures.push(comparison.format_failure(label, "g++ and Clang differ for an unknown reason"));
            return;
        }
    } else if let Some(comparison) = first_incorrect {
        // Two layout bugs can cancel out, and g++'s null destructors can mask the thunks that Clang omits.
        let may_be_masked = state.is_observed
            || state.possible.contains(&Divergence::ThunkAfterDeleted)
                && comparisons.iter().all(|comparison| comparison.matches_compiler(Gxx));
        if !may_be_masked {
            report.failures.push(comparison.format_failure(label, "pmir differs"));
            return;
        }
    } else {
        for variation in variations {
            report.add_count(format!("classes where g++ and Clang differ: {variation:?}"), 1);
        }
        return;
    }
    state.is_observed = true;
    check_divergent_class(label, &comparisons, &state.possible, report);
}

/// Checks that pmir matches the reference compiler of at least one of `divergences` in every symbol.
fn check_divergent_class(
    label: &str,
    comparisons: &[SymbolComparison],
    divergences: &BTreeSet<Divergence>,
    report: &mut Report,
) {
    let cause = match divergences.first() {
        Some(divergence) if divergences.len() == 1 => format!("{divergence:?}"),
        _ => "one of several divergences".into(),
    };
    report.add_count(format!("classes where g++ and Clang differ: {cause}"), 1);
    let references: BTreeSet<_> = divergences.iter().map(|divergence| divergence.get_reference_compiler()).collect();
    let mut mismatches = Vec::new();
    for &compiler in &references {
        let Some(mismatch) = comparisons.iter().find(|comparison| !comparison.matches_compiler(compiler)) else {
            return;
        };
        mismatches.push(mismatch);
    }
    if let [mismatch] = mismatches[..] {
        let problem = format!("pmir does not match {references:?}, the reference for {divergences:?}");
        report.failures.push(mismatch.format_failure(label, &problem));
    } else {
        report.add_count("classes without a verdict: each compiler is wrong in one divergence", 1);
    }
}

/// Returns whether `name` is a covariant thunk that only g++ defines, for a pure method that no vtable refers to.
fn is_unused_thunk_of_pure_method(name: &str, symbols: &PerCompiler<ClassSymbols>) -> bool {
    let vtable_words = || symbols.gxx.iter().filter(|(name, _)| name.starts_with("_ZTV")).flat_map(|(_, words)| words);
    name.starts_with("_ZTc")
        && !symbols.clang.contains_key(name)
        && vtable_words().any(|word| word == "__cxa_pure_virtual")
        && get_thunk_target(name).is_some_and(|target| !vtable_words().any(|word| word.ends_with(target)))
}

/// A symbol name, and each compiler's definition of it.
struct SymbolComparison<'a> {
    name: &'a str,
    definitions: PerCompiler<Option<&'a Definition>>,
}

impl SymbolComparison<'_> {
    fn has_prefix(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }

    fn get_category(&self) -> &'static str {
        match self.name.get(..4).unwrap_or_default() {
            "_ZTV" => "vtables",
            "_ZTC" => "construction vtables",
            "_ZTT" => "VTTs",
            "_ZTI" | "_ZTS" => "RTTI objects and names",
            "_ZTh" | "_ZTv" | "_ZTc" => "thunk symbols",
            _ if self.has_prefix(&["_Z"]) => "function symbols",
            _ => "sizes, alignments, bit-fields and pointers to members",
        }
    }

    fn format_failure(&self, label: &str, problem: &str) -> String {
        let PerCompiler { gxx, clang, pmir } = self.definitions.map(|definition| match definition {
            Some(definition) => self.format_definition(definition),
            None => "not defined".into(),
        });
        format!("{label}: {problem}: {}\n  g++:   {gxx}\n  clang: {clang}\n  pmir:  {pmir}", self.name)
    }

    /// Formats `definition`, abbreviating to `=` each long word on which all three compilers agree.
    fn format_definition(&self, definition: &Definition) -> String {
        let mut words = Vec::new();
        // The definitions are aligned at their ends, because Clang's extra words come first.
        for (index_from_end, word) in definition.iter().rev().enumerate() {
            let other_words =
                self.definitions.map(|other| other.and_then(|other| other.iter().nth_back(index_from_end)));
            let is_shared = other_words.to_array().iter().all(|other| **other == Some(word));
            words.push(if word.len() > 8 && is_shared { "=" } else { word });
        }
        words.reverse();
        words.join(" ")
    }

    /// Returns whether the symbol is a weak function, which an object file defines only if its own code uses it.
    fn is_inline_function(&self) -> bool {
        self.definitions.to_array().into_iter().flatten().all(|definition| **definition == ["weak"])
    }

    /// Returns whether the symbol is a covariant thunk or a complete object constructor.
    fn may_be_extra_entry_point(&self) -> bool {
        self.has_prefix(&["_ZTc"]) || self.name.contains("_C1E")
    }

    /// Compares the three definitions, and adds the variations that occur to `variations`.
    fn compute_verdict(&self, variations: &mut BTreeSet<Variation>) -> Verdict {
        if self.is_inline_function() {
            return Verdict::Correct;
        }
        let PerCompiler { gxx, clang, pmir } = self.definitions;
        let is_correct = match (gxx, clang) {
            (Some(gxx), Some(clang)) => return self.compare_words(gxx, clang, variations),
            // Only vague linkage allows pmir to define a symbol that neither compiler does.
            (None, None) => pmir.is_none_or(is_weak),
            (Some(definition), None) | (None, Some(definition)) if is_weak(definition) => {
                variations.insert(Variation::UnneededWeakSymbol);
                pmir.is_none() || self.matches_compiler(if gxx.is_some() { Gxx } else { Clang })
            }
            (Some(_), None) if self.may_be_extra_entry_point() => {
                variations.insert(Variation::ExtraEntryPoints);
                pmir == gxx
            }
            (None, Some(_)) if self.has_prefix(&["_ZTc"]) => {
                variations.insert(Variation::CovariantThunkName);
                true
            }
            _ => return Verdict::CompilersDiverge,
        };
        if is_correct { Verdict::Correct } else { Verdict::Incorrect }
    }

    fn compare_words(&self, gxx: &Definition, clang: &Definition, variations: &mut BTreeSet<Variation>) -> Verdict {
        let mut clang = clang.clone();
        if self.has_prefix(&["_ZTC"]) && clang.len() > gxx.len() {
            variations.insert(Variation::ConstructionVcallOffsets);
            clang.drain(1..1 + clang.len() - gxx.len());
        }
        if gxx.len() != clang.len() {
            return Verdict::CompilersDiverge;
        }
        let mut is_correct = self.definitions.pmir.is_some_and(|pmir| pmir.len() == gxx.len());
        for (index, (gxx_word, clang_word)) in gxx.iter().zip(&clang).enumerate() {
            let mut reference = Some(Gxx);
            if gxx_word != clang_word {
                let Some(variation) = self.classify_difference(index, gxx_word, clang_word) else {
                    return Verdict::CompilersDiverge;
                };
                variations.insert(variation);
                reference = variation.get_reference_compiler();
            }
            let actual = self.definitions.pmir.and_then(|pmir| pmir.get(index));
            is_correct &= actual.is_some_and(|actual| match reference {
                Some(Gxx) => actual == gxx_word,
                Some(Clang) => actual == clang_word || is_same_destructor(actual, clang_word),
                None => actual == gxx_word || actual == clang_word,
            });
        }
        if is_correct { Verdict::Correct } else { Verdict::Incorrect }
    }

    /// Returns the variation that explains why the words `gxx` and `clang` at `index` differ, if there is one.
    fn classify_difference(&self, index: usize, gxx: &str, clang: &str) -> Option<Variation> {
        // In a `__vmi_class_type_info`, the flags follow the binding, the vptr and the name.
        const RTTI_FLAGS_INDEX: usize = 3;
        let is_vtable = self.has_prefix(&["_ZTV", "_ZTC"]);
        let has_same_symbol = gxx.split('+').next() == clang.split('+').next();
        Some(match (gxx, clang) {
            ("weak", "global") if self.has_prefix(&["_ZTV", "_ZTT", "_ZTI", "_ZTS"]) => Variation::StrongTables,
            ("0", _) if is_vtable && ["D0Ev", "D1Ev", "D2Ev"].iter().any(|suffix| clang.ends_with(suffix)) => {
                Variation::NullDestructor
            }
            ("0", function) | (function, "0") if is_vtable && function.starts_with('_') => Variation::UnreachableSlot,
            _ if is_vtable && is_same_destructor(gxx, clang) => Variation::BaseDestructorInSlot,
            _ if gxx.starts_with("_ZTc")
                && clang.starts_with("_ZTc")
                && get_thunk_target(gxx) == get_thunk_target(clang) =>
            {
                Variation::CovariantThunkName
            }
            _ if gxx.starts_with("_ZTC") && has_same_symbol => Variation::ConstructionVcallOffsets,
            _ if gxx.starts_with("_ZTIF") && clang.starts_with("_ZTIKF") => Variation::ConstMethodPointee,
            _ if self.has_prefix(&["_ZTI"])
                && index == RTTI_FLAGS_INDEX
                && gxx.parse::<i64>().ok()? | 1 == clang.parse().ok()? =>
            {
                Variation::RepeatFlag
            }
            _ => return None,
        })
    }

    /// Returns whether pmir's definition equals that of `compiler`, except in variations where pmir need not match it.
    fn matches_compiler(&self, compiler: Compiler) -> bool {
        // Clang's extra vcall offsets shift every word of construction vtables, and every address in a VTT.
        if self.is_inline_function() || compiler == Clang && self.has_prefix(&["_ZTC", "_ZTT"]) {
            return true;
        }
        let PerCompiler { gxx, clang, pmir } = self.definitions;
        let (expected, other_compiler) = if compiler == Gxx { (gxx, clang) } else { (clang, gxx) };
        match (expected, pmir) {
            (Some(expected), Some(actual)) => {
                let is_word_accepted = |index: usize| {
                    let (expected, actual) = (&expected[index], &actual[index]);
                    let variation = match compiler {
                        Gxx => self.classify_difference(index, expected, actual),
                        Clang => self.classify_difference(index, actual, expected),
                    };
                    expected == actual
                        || variation.is_some_and(|variation| variation.get_reference_compiler() != Some(compiler))
                };
                expected.len() == actual.len() && (0..expected.len()).all(is_word_accepted)
            }
            (None, Some(actual)) => is_weak(actual) || self.may_be_extra_entry_point(),
            (Some(expected), None) => is_weak(expected) && other_compiler.is_none(),
            (None, None) => true,
        }
    }
}

fn is_weak(definition: &Definition) -> bool {
    definition[0] == "weak"
}

/// Returns whether `complete` and `base` are the complete object and base object destructors of one class.
fn is_same_destructor(complete: &str, base: &str) -> bool {
    complete.strip_suffix("D1Ev").is_some_and(|class| base.strip_suffix("D2Ev") == Some(class))
}

/// Returns the part of the mangled name `thunk` that names the method that it calls.
fn get_thunk_target(thunk: &str) -> Option<&str> {
    thunk.split_once("_N").map(|(_, method)| method)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a class whose only symbol is a vtable with one word, and returns the failures.
    fn check_vtable(gxx: &str, clang: &str, pmir: &str, divergences: &[Divergence]) -> String {
        let symbols = PerCompiler { gxx, clang, pmir }
            .map(|word| ClassSymbols::from([("_ZTV1A".to_owned(), vec!["weak".into(), word.to_string()])]));
        let mut state = DivergenceState { possible: divergences.iter().copied().collect(), is_observed: false };
        let mut report = Report::default();
        check_class("A", &symbols, &mut state, &mut report);
        report.failures.concat()
    }

    #[test]
    fn pmir_must_match_compilers_that_agree() {
        assert_eq!(check_vtable("8", "8", "8", &[]), "");
        assert!(check_vtable("8", "8", "16", &[]).contains("pmir differs"));
        assert!(check_vtable("8", "8", "16", &[Divergence::PackedOverlap]).contains("pmir differs"));
    }

    #[test]
    fn unexplained_difference_between_the_compilers_fails() {
        assert!(check_vtable("8", "16", "8", &[]).contains("unknown reason"));
    }

    #[test]
    fn variation_selects_its_reference_compiler() {
        assert_eq!(check_vtable("0", "_ZN1AD0Ev", "_ZN1AD0Ev", &[]), "");
        assert!(check_vtable("0", "_ZN1AD0Ev", "0", &[]).contains("pmir differs"));
    }

    #[test]
    fn divergence_selects_its_reference_compiler() {
        assert_eq!(check_vtable("8", "16", "16", &[Divergence::PackedOverlap]), "");
        assert!(check_vtable("8", "16", "8", &[Divergence::PackedOverlap]).contains("does not match {Clang}"));
    }
}
