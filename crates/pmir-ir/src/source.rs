//! Source files, and the spans and locations that refer to them.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::{Name, Position};

/// A byte range in the [`SourceMap`], whose files share one offset space. The default is [`Span::NONE`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    /// The offset of the first byte.
    pub start: u32,
    /// The offset one past the last byte.
    pub end: u32,
}

impl Span {
    /// The span of an entity that has no source location.
    pub const NONE: Span = Span { start: 0, end: 0 };

    /// Returns the span from the start of `self` to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

/// One input file.
pub struct SourceFile {
    /// The file name that diagnostics display.
    pub name: String,
    /// The text, without a byte-order mark.
    pub text: String,
    /// The offset of the text's first byte.
    pub start: u32,
    line_starts: OnceLock<Vec<u32>>,
    /// The number of characters before each multiple of [`CHUNK_BYTES`]. Only a long line needs it.
    chunk_character_counts: OnceLock<Vec<u32>>,
}

const CHUNK_BYTES: usize = 256;

fn count_utf8_characters(bytes: &[u8]) -> u32 {
    let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
    bytes.iter().filter(|&&byte| !is_continuation(byte)).count() as u32
}

impl SourceFile {
    /// The number of characters between the byte offsets `start` and `end`, in constant time.
    fn count_characters(&self, start: usize, end: usize) -> u32 {
        let bytes = self.text.as_bytes();
        if end - start <= CHUNK_BYTES {
            return count_utf8_characters(&bytes[start..end]);
        }
        let chunk_counts = self.chunk_character_counts.get_or_init(|| {
            let mut counts = vec![0];
            for chunk in bytes.chunks(CHUNK_BYTES) {
                counts.push(counts[counts.len() - 1] + count_utf8_characters(chunk));
            }
            counts
        });
        let count_before = |offset: usize| {
            chunk_counts[offset / CHUNK_BYTES] + count_utf8_characters(&bytes[offset - offset % CHUNK_BYTES..offset])
        };
        count_before(end) - count_before(start)
    }
}

/// A position in a file, as diagnostics display it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The file's name.
    pub file: &'a str,
    /// The line number, counted from 1.
    pub line: u32,
    /// The column number in characters, counted from 1.
    pub column: u32,
}

/// The files of a module.
#[derive(Default)]
pub struct SourceMap {
    files: Vec<SourceFile>,
    /// The spans of [`SourceMap::add_external_span`] in ascending order, each with the position that it represents.
    external_spans: Vec<(Span, Position)>,
    external_files: FxHashMap<Name, String>,
    end: u32,
}

/// The files of one module exceed [`SourceMap::MAX_BYTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceTooLarge;

impl SourceMap {
    /// The maximum total size of the files of a module.
    pub const MAX_BYTES: usize = 1 << 31;

    /// Adds a file. A byte-order mark is removed, and line endings are normalised.
    pub fn add(&mut self, name: impl Into<String>, mut text: String) -> Result<(), SourceTooLarge> {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        // `\r\n` becomes a space and `\n`, so that byte offsets do not change.
        if text.contains('\r') {
            text = text.replace("\r\n", " \n").replace('\r', "\n");
        }
        if self.end as usize + text.len() >= Self::MAX_BYTES {
            return Err(SourceTooLarge);
        }
        let start = self.reserve(text.len() as u32).start;

        self.files.push(SourceFile {
            name: name.into(),
            text,
            start,
            line_starts: OnceLock::new(),
            chunk_character_counts: OnceLock::new(),
        });
        Ok(())
    }

    /// Allocates a span of `length` bytes that belongs to no file.
    pub fn reserve(&mut self, length: u32) -> Span {
        let start = self.end + 1;
        self.end = start + length;
        Span { start, end: self.end }
    }

    /// A span for IR that a front end generates without text. Diagnostics show it as `position` in the file `file`.
    pub fn add_external_span(&mut self, file: &str, position: Position) -> Span {
        let span = self.reserve(1);
        self.external_spans.push((span, position));
        self.external_files.entry(position.file).or_insert_with(|| file.to_owned());
        span
    }

    /// The files, in the order added.
    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    /// The file that contains `span`.
    pub fn file(&self, span: Span) -> Option<&SourceFile> {
        let file = self.files[..self.files.partition_point(|file| file.start <= span.start)].last()?;
        (span.end as usize <= file.start as usize + file.text.len()).then_some(file)
    }

    /// The text of `span`.
    pub fn text(&self, span: Span) -> Option<&str> {
        let file = self.file(span)?;
        file.text.get((span.start - file.start) as usize..(span.end - file.start) as usize)
    }

    /// Returns the location of the start of `span`: in its `.pmir` file, or in the source that a front end
    /// [generated](Self::add_external_span) it from.
    pub fn locate(&self, span: Span) -> Option<Location<'_>> {
        let Some(file) = self.file(span) else {
            let index = self.external_spans.binary_search_by_key(&span.start, |(span, _)| span.start).ok()?;
            let (_, Position { file, line, column }) = self.external_spans[index];
            return Some(Location { file: self.external_files.get(&file)?, line, column });
        };
        let starts = file.line_starts.get_or_init(|| {
            std::iter::once(0).chain(file.text.match_indices('\n').map(|(index, _)| index as u32 + 1)).collect()
        });
        let offset = span.start - file.start;
        let line = starts.partition_point(|&start| start <= offset);
        let column = file.count_characters(starts[line - 1] as usize, offset as usize) + 1;
        Some(Location { file: &file.name, line: line as u32, column })
    }
}
