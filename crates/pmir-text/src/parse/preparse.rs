//! The pre-parser, which finds the range, keyword and name of each top-level item by matching brackets.

use pmir_ir::{Names, SourceFile, Span};

use super::cursor::{Cursor, ParseResult};
use super::error::ParseError;
use super::item_recovery::{self, RecoveredItem};
use super::name::SourceName;
use crate::lexer::{ByteSet, Token, find_delimiter};

/// The keyword that introduces a top-level item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keyword {
    Class,
    Union,
    Enum,
    Fn,
    Ctor,
    Dtor,
    Global,
    Constant,
}

pub(super) const KEYWORDS: [(&str, Keyword); 8] = [
    ("fn", Keyword::Fn),
    ("class", Keyword::Class),
    ("union", Keyword::Union),
    ("enum", Keyword::Enum),
    ("ctor", Keyword::Ctor),
    ("dtor", Keyword::Dtor),
    ("global", Keyword::Global),
    ("constant", Keyword::Constant),
];

/// A top-level item whose contents have not been parsed.
pub(super) struct PreparsedItem<'s> {
    pub file: &'s SourceFile,
    /// The span of the whole item, including its attributes.
    pub span: Span,
    /// The item's keyword, or `None` if the item has a reported error and only its name is recorded.
    pub keyword: Option<Keyword>,
    pub name: SourceName<'s>,
}

/// Returns the top-level items of `file` and the errors in their headers.
pub(super) fn preparse_file<'s>(file: &'s SourceFile, names: &Names) -> (Vec<PreparsedItem<'s>>, Vec<ParseError>) {
    let mut cursor = Cursor::new(file, Span { start: file.start, end: file.start + file.text.len() as u32 });
    let mut preparsed_items = Vec::new();
    let mut is_balanced = true;
    // The start offset of the previous item, or of the last continuation line that was attached to it.
    let mut previous = None;
    loop {
        cursor.skip_separators();
        if cursor.is_at(Token::End) {
            return (preparsed_items, cursor.errors);
        }
        let (start, error_count) = (cursor.span.start, cursor.errors.len());
        let starts_item = cursor.is_at(Token::Hash) || cursor.peek_item_keyword().is_some();
        if !starts_item
            && let Some((last, scan_offset)) = preparsed_items.last_mut().zip(previous)
            && let Some(end) = item_recovery::recover_continuation_line(&mut cursor, last, scan_offset)
        {
            previous = Some(start);
            cursor.seek(end);
            continue;
        }
        let header = parse_item_header(&mut cursor, names, error_count);
        let scan_offset = cursor.previous_end.max(start) - file.start;
        let end = if is_balanced && header.is_ok() { find_item_end(&file.text, scan_offset as usize) } else { None };
        is_balanced &= end.is_some() || header.is_err();
        let end =
            file.start + end.unwrap_or_else(|| find_item_end_heuristically(&file.text, scan_offset as usize)) as u32;
        previous = header.is_ok().then_some(start);
        if let Ok(ItemHeader { start, keyword, name }) = header {
            preparsed_items.push(PreparsedItem { file, span: Span { start, end }, keyword, name });
        }
        cursor.seek(end);
    }
}

/// The part of an item up to and including its name.
struct ItemHeader<'s> {
    start: u32,
    keyword: Option<Keyword>,
    name: SourceName<'s>,
}

impl Cursor<'_> {
    /// Returns the item keyword that the current token spells, if any.
    pub fn peek_item_keyword(&self) -> Option<Keyword> {
        KEYWORDS.iter().find(|(word, _)| self.is_at_word(word)).map(|&(_, keyword)| keyword)
    }
}

/// Parses an item up to its name. `error_count` is the number of errors that precede the item.
fn parse_item_header<'s>(cursor: &mut Cursor<'s>, names: &Names, error_count: usize) -> ParseResult<ItemHeader<'s>> {
    let mut start = cursor.span.start;
    let mut is_usable = cursor.parse_attributes(names).is_ok();
    if !is_usable {
        // Recover the item's name, so that its uses cause no follow-on errors.
        cursor.seek(start);
        while !matches!(cursor.token, Token::CloseBracket | Token::Newline | Token::End) {
            cursor.bracket_depth = 0;
            cursor.consume_token();
        }
        cursor.bracket_depth = 0;
        cursor.consume_if(Token::CloseBracket);
        cursor.skip_separators();
    } else {
        // The item parser parses the attributes again and reports the same errors.
        cursor.errors.truncate(error_count);
    }
    let keyword = match cursor.peek_item_keyword() {
        Some(keyword) => keyword,
        None => {
            if is_usable {
                item_recovery::report_expected_item(cursor);
            }
            match item_recovery::recover_item_header(cursor)? {
                RecoveredItem::Name(name) => return Ok(ItemHeader { start, keyword: None, name }),
                RecoveredItem::Item(keyword) => {
                    start = cursor.span.start;
                    keyword
                }
            }
        }
    };
    cursor.consume_token();
    if keyword == Keyword::Enum && matches!(cursor.token_text(), "class" | "struct") && !cursor.is_followed_by(':') {
        cursor.report_error(cursor.diagnose_unexpected("a name").help("leave it out, as in `enum Color : u32`"));
        cursor.consume_token();
        is_usable = false;
    }
    let name = match keyword {
        Keyword::Class | Keyword::Union | Keyword::Enum => cursor.parse_path("a name")?,
        Keyword::Ctor | Keyword::Dtor => cursor.parse_path("a class's name")?,
        _ => cursor.parse_item_name("a name, such as `@main`")?,
    };
    Ok(ItemHeader { start, keyword: is_usable.then_some(keyword), name })
}

/// Returns the end offset of the item that contains `position`, or `None` if a bracket is unclosed.
fn find_item_end(text: &str, mut position: usize) -> Option<usize> {
    const DELIMITERS: ByteSet = ByteSet::new(b"{}()[];\n");
    let (mut brace_depth, mut bracket_depth) = (0u32, 0u32);
    while let Some((delimiter_offset, byte)) =
        find_delimiter(text, position, if brace_depth > 0 { &ByteSet::BRACES } else { &DELIMITERS })
    {
        position = delimiter_offset + 1;
        match byte {
            b'{' => brace_depth += 1,
            b'}' if brace_depth == 1 && bracket_depth == 0 => return Some(position),
            b'}' => brace_depth = brace_depth.saturating_sub(1),
            b'(' | b'[' => bracket_depth += 1,
            b')' | b']' => bracket_depth = bracket_depth.saturating_sub(1),
            _ if bracket_depth == 0 => return Some(delimiter_offset),
            _ => {}
        }
    }
    (brace_depth == 0 && bracket_depth == 0).then_some(text.len())
}

/// Finds the end of an item with unbalanced brackets: the first newline after `scan_offset` whose next line starts with
/// an attribute or an item keyword.
pub(super) fn find_item_end_heuristically(text: &str, scan_offset: usize) -> usize {
    let starts_item = |line: &str| {
        line.starts_with("#[")
            || KEYWORDS
                .iter()
                .any(|(word, _)| line.strip_prefix(word).is_some_and(|suffix| suffix.starts_with([' ', '\t'])))
    };
    let mut ends = text[scan_offset..].match_indices('\n').map(|(position, _)| scan_offset + position);
    ends.find(|&end| starts_item(&text[end + 1..])).unwrap_or(text.len())
}
