//! Decodes the escape sequences of string literals and quoted names.

use std::borrow::Cow;
use std::ops::Range;

/// Decodes `text`, the contents of a quoted token. The error is the byte range of the first invalid escape sequence.
pub(crate) fn unescape(text: &str) -> Result<Cow<'_, [u8]>, Range<usize>> {
    if !text.contains('\\') {
        return Ok(Cow::Borrowed(text.as_bytes()));
    }
    let mut bytes = Vec::with_capacity(text.len());
    let mut position = 0;
    while let Some(unescaped_length) = text[position..].find('\\') {
        bytes.extend_from_slice(&text.as_bytes()[position..position + unescaped_length]);
        position += unescaped_length;
        let escaped = text[position + 1..].chars().next().ok_or(position..position + 1)?;
        let escape_range = position..position + 1 + escaped.len_utf8();
        let (byte, length) = match escaped {
            'n' => (b'\n', 2),
            't' => (b'\t', 2),
            'r' => (b'\r', 2),
            '0' => (0, 2),
            '\\' | '"' | '`' => (escaped as u8, 2),
            'x' => {
                let digits = text.get(position + 2..position + 4).filter(|digits| !digits.starts_with('+'));
                (digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()).ok_or(escape_range)?, 4)
            }
            _ => return Err(escape_range),
        };
        bytes.push(byte);
        position += length;
    }
    bytes.extend_from_slice(&text.as_bytes()[position..]);
    Ok(Cow::Owned(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unescape_inverts_write_string_literal() {
        for pair in (0..=u16::MAX).map(u16::to_be_bytes) {
            let mut text = String::new();
            pmir_ir::write_string_literal(&mut text, &pair);
            assert_eq!(*unescape(&text[1..text.len() - 1]).unwrap(), pair);
        }
    }

    #[test]
    fn invalid_escape_returns_its_range() {
        assert_eq!(unescape(r"ab\q"), Err(2..4));
        assert_eq!(unescape(r"\x+1"), Err(0..2));
        assert_eq!(unescape(r"\é"), Err(0..3));
    }
}
