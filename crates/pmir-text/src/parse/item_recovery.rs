//! Error recovery for top-level text that does not start with an attribute or an item keyword.

use pmir_ir::{Diagnostic, Span};

use super::cursor::{Cursor, ErrorReported, ParseResult};
use super::hints::{self, HintContext};
use super::name::SourceName;
use super::preparse::{KEYWORDS, Keyword, PreparsedItem, find_item_end_heuristically};
use super::syntax_error::{COMMENT_HELP, ONE_LINE_HELP};
use crate::format::InstructionFormat;
use crate::lexer::Token;

/// The usable part of an invalid item. Declaring it prevents follow-on errors in its uses.
pub(super) enum RecoveredItem<'s> {
    /// Only a prefix of the item is invalid. The cursor is at this keyword.
    Item(Keyword),
    /// The name that the item appears to declare.
    Name(SourceName<'s>),
}

/// Checks whether the current line is a misplaced continuation of `previous`, whose last line starts at `line_start`.
/// If so, ensures that the two cause a single error, and returns the end offset of the continuation.
#[cold]
pub(super) fn recover_continuation_line(
    cursor: &mut Cursor,
    previous: &mut PreparsedItem,
    line_start: u32,
) -> Option<u32> {
    let file = previous.file;
    let mut previous_line = Cursor::new(file, Span { start: line_start, end: previous.span.end.max(line_start) });
    while !previous_line.is_at(Token::End) {
        previous_line.consume_token();
    }
    if previous_line.consumed_text().ends_with('}') || cursor.starts_foreign_comment() {
        return None;
    }
    let line_end = Span { start: previous_line.previous_end, end: previous_line.previous_end };
    let is_function = matches!(previous.keyword, Some(Keyword::Fn | Keyword::Ctor | Keyword::Dtor));
    let is_statement = cursor.is_at_definition()
        || (cursor.is_at(Token::Word) && cursor.is_followed_by(':'))
        || (InstructionFormat::from_opcode(cursor.token_text()).is_some()
            && hints::find_hint(HintContext::Item, cursor.token_text()).is_none());
    let error = match cursor.token {
        _ if previous_line.is_line_incomplete() => None,
        Token::OpenBrace => {
            Some(diagnose_expected_item(cursor).help("the `{` goes on the same line as the name before it"))
        }
        Token::Arrow | Token::Colon | Token::Comma | Token::Equals | Token::OpenParen => {
            Some(diagnose_expected_item(cursor).help(ONE_LINE_HELP))
        }
        _ if is_function && is_statement => Some(
            Diagnostic::error(line_end, "expected `{` after the signature")
                .label(cursor.span, "this looks like the start of a body")
                .help("a body is enclosed in `{` and `}`"),
        ),
        _ => return None,
    };
    let end = file.start + find_item_end_heuristically(&file.text, (cursor.span.start - file.start) as usize) as u32;
    match error {
        // The item parser reports the unexpected newline.
        None => previous.span.end = end,
        Some(error) if previous.keyword.take().is_some() => cursor.report_error(error),
        Some(_) => {}
    }
    Some(end)
}

fn diagnose_expected_item(cursor: &Cursor) -> Diagnostic {
    cursor.diagnose_unexpected("`fn`, `class`, `union`, `enum`, `ctor`, `dtor`, `global` or `constant`")
}

/// Reports that the current token does not start an item.
#[cold]
pub(super) fn report_expected_item(cursor: &mut Cursor) {
    let (error, word) = (diagnose_expected_item(cursor), cursor.token_text());
    cursor.report_error(match hints::find_hint(HintContext::Item, word) {
        _ if cursor.starts_foreign_comment() => error.help(COMMENT_HELP),
        Some(help) => error.help(help),
        None if cursor.is_at(Token::Symbol) && cursor.is_followed_by('=') => {
            error.help(format!("write `global {word}: TYPE = VALUE`"))
        }
        None => error.suggest(word, KEYWORDS.map(|(word, _)| word)),
    });
}

/// Searches the header of an invalid item for an item keyword, or otherwise for a name.
#[cold]
pub(super) fn recover_item_header<'s>(cursor: &mut Cursor<'s>) -> ParseResult<RecoveredItem<'s>> {
    let (start, is_comment) = (cursor.span.start, cursor.starts_foreign_comment());
    let (mut name, mut is_prefix) = (None, !is_comment);
    loop {
        match (cursor.token, cursor.peek_item_keyword()) {
            (_, Some(keyword)) if is_prefix && cursor.bracket_depth == 0 => return Ok(RecoveredItem::Item(keyword)),
            (Token::Symbol | Token::QuotedSymbol, _) => {
                name = Some(cursor.span.start);
                break;
            }
            (Token::Word | Token::Path | Token::QuotedPath, _) if cursor.span.start > start => {
                name = Some(cursor.span.start);
            }
            (Token::Word | Token::String | Token::OpenBracket | Token::CloseBracket, _) => {}
            (Token::Star | Token::Ampersand, _) => is_prefix = false,
            _ => break,
        }
        cursor.consume_token();
        if cursor.bracket_depth > 0 && cursor.starts_line() {
            break;
        }
    }
    let found = name.and_then(|name| cursor.fork_at(name).parse_item_name("a name").ok());
    cursor.seek(found.as_ref().map_or(start, |name| name.span.end));
    found.map(RecoveredItem::Name).ok_or(ErrorReported)
}
