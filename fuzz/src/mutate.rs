//! A structure-aware mutator. It edits whole lines and tokens, so that many mutants still pass the verifier.

use std::ops::Range;

use fastrand::Rng;

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "-1", "2", "3", "7", "8", "16", "31", "32", "63", "64", "127", "255", "256", "4096", "65536", "-128",
    "2147483647", "-2147483648", "4294967296", "9223372036854775807", "-9223372036854775808", "0xffffffffffffffff",
    "0.0", "-0.0", "1e300", "inf", "nan", "nan(0x1)", "null", "true", "zero", "\"\"", "(undef : i32)", "(undef : i64)",
];

#[rustfmt::skip]
const TYPES: &[&str] = &[
    "bool", "char", "wchar", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "longlong", "char16",
    "void", "exn", "va_list", "*void", "&i32", "&&i8", "[0 x i32]", "[3 x i8]", "fn()", "*fn(i32, ...) -> f32",
];

#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "virtual ", "private ", "static ", "const ", "*", "&", "[2 x ", "#[final] ", "#[packed] ", "#[align(64)] ",
    "#[no_unique_address] ", "#[nonpod] ", "#[nontrivial] ", "#[internal] ", "#[inline] ", "#[noinline] ", "#[cold] ",
    "#[noreturn] ", "#[noexcept] ", "#[throws] ", "#[startup] ", "#[thread_local] ", "#[symbol(\"main\")] ",
];

#[rustfmt::skip]
const SUFFIXES: &[&str] = &[
    " unwind terminate", " at \"a.cc\":1:2", " = 0", " = delete", " : 3", " = zero", " = construct()", "; trap",
    "\nvirtual dtor", "\nctor()", "\n_: u8 : 0", "\nvirtual fn f()", "\ncold", "\nend_catch", "\n// NEXT FILE",
];

#[derive(Clone, Copy, PartialEq)]
enum TokenKind {
    Value,
    Symbol,
    Number,
    Type,
    Opcode,
    Member,
    Class,
    Word,
}

/// Mutates the first `size` bytes of `data`, and returns the new size. It delegates one mutation in eight to
/// libFuzzer's default mutator.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let mut text = String::from_utf8_lossy(&data[..size]).into_owned();
    if rng.usize(..8) == 0 || apply_random_mutation(&mut text, &mut rng).is_none() || text.len() > max_size {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    data[..text.len()].copy_from_slice(text.as_bytes());
    text.len()
}

fn apply_random_mutation(text: &mut String, rng: &mut Rng) -> Option<()> {
    let opcodes = pmir_text::opcodes();
    let tokens = tokenize(text, &opcodes);
    let index = rng.choice(0..tokens.len())?;
    let (range, kind) = tokens[index].clone();
    let line = find_line_range(text, range.start);
    let nearby_tokens = &tokens[index.saturating_sub(80)..tokens.len().min(index + 40)];
    let pick_token = |rng: &mut Rng, candidates: &[(Range<usize>, TokenKind)], kind: TokenKind| {
        let matching: Vec<_> = candidates.iter().filter(|(_, other)| *other == kind).collect();
        rng.choice(matching).map(|(range, _)| text[range.clone()].to_owned())
    };
    let (range, replacement) = match rng.usize(..16) {
        0 | 1 => (line, String::new()),
        2 => (line.start..line.start, text[find_line_range(text, rng.choice(nearby_tokens)?.0.start)].to_owned()),
        3 => (range.start..range.start, rng.choice(PREFIXES)?.to_string()),
        4 => (line.start..line.start, rng.choice(PREFIXES)?.to_string()),
        5 => {
            let end = line.start + text[line].split("//").next()?.trim_end().len();
            (end..end, rng.choice(SUFFIXES)?.to_string())
        }
        6 | 7 => {
            let mut operand = || {
                pick_token(rng, nearby_tokens, TokenKind::Value)
                    .filter(|_| rng.u8(..4) > 0)
                    .or(rng.choice(NUMBERS).map(|number| number.to_string()))
            };
            let operands = [operand()?, operand()?, operand()?][..rng.usize(1..=3)].join(", ");
            (line.start..line.start, format!("{} {operands}\n", rng.choice(&opcodes)?))
        }
        8 => {
            // Replacing every occurrence of a type tends to keep the module well-typed.
            let (old, new) = (pick_token(rng, &tokens, TokenKind::Type)?, rng.choice(TYPES)?);
            (0..text.len(), text.replace(&old, new))
        }
        9 => (line.start..line.start + text[line.start..].find("\n}")? + 2, String::new()),
        _ => match kind {
            TokenKind::Number => (range, rng.choice(NUMBERS)?.to_string()),
            TokenKind::Value if rng.u8(..4) == 0 => (range, rng.choice(NUMBERS)?.to_string()),
            TokenKind::Type if rng.bool() => (range, rng.choice(TYPES)?.to_string()),
            TokenKind::Type => (range, pick_token(rng, &tokens, TokenKind::Class)?),
            TokenKind::Opcode if rng.bool() => (range, rng.choice(&opcodes)?.to_string()),
            TokenKind::Value | TokenKind::Word => (range, pick_token(rng, nearby_tokens, kind)?),
            _ => (range, pick_token(rng, &tokens, kind)?),
        },
    };
    text.replace_range(range, &replacement);
    Some(())
}

/// Returns the range of the line that contains the byte `offset`, including its newline.
fn find_line_range(text: &str, offset: usize) -> Range<usize> {
    text[..offset].rfind('\n').map_or(0, |end| end + 1)
        ..text[offset..].find('\n').map_or(text.len(), |end| offset + end + 1)
}

/// Returns the identifiers and numbers of `text` that are outside comments.
fn tokenize(text: &str, opcodes: &[&str]) -> Vec<(Range<usize>, TokenKind)> {
    let is_separator = |c: char| !(c.is_ascii_alphanumeric() || "_%@.:-".contains(c));
    let words = text.lines().filter_map(|line| line.split("//").next()).flat_map(|code| code.split(is_separator));
    let classify = |word: &str| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        let word = word.trim_end_matches([':', '-']);
        let kind = match word.bytes().next()? {
            b'%' => TokenKind::Value,
            b'@' => TokenKind::Symbol,
            b'0'..=b'9' | b'-' => TokenKind::Number,
            _ if word.contains("::") => TokenKind::Member,
            b'A'..=b'Z' => TokenKind::Class,
            _ if TYPES.contains(&word) => TokenKind::Type,
            _ if opcodes.binary_search(&word).is_ok() => TokenKind::Opcode,
            _ => TokenKind::Word,
        };
        Some((start..start + word.len(), kind))
    };
    words.filter_map(classify).collect()
}
