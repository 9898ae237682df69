//! Diagnostics with source locations, and their rendering.

use std::borrow::Cow;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use crate::{SourceMap, Span};

/// An error in a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// The one-line description of the error.
    pub message: String,
    /// The primary location.
    pub span: Span,
    /// Annotations of the primary location or of related ones.
    pub labels: Vec<(Span, String)>,
    /// Suggestions for fixing the error.
    pub help: Vec<String>,
}

/// Whether rendered text contains terminal colour codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    /// Plain text.
    Never,
    /// ANSI escapes.
    Always,
}

/// The maximum length of a message, label or help text that is shown in full.
const MAX_TEXT_BYTES: usize = 4096;

/// Omits the middle of a `text` that is longer than [`MAX_TEXT_BYTES`], such as one that quotes a very long name.
fn abbreviate_text(text: String) -> String {
    const KEPT_BYTES: usize = 512;
    if text.len() <= MAX_TEXT_BYTES {
        return text;
    }
    let (head_end, tail_start) =
        (text.floor_char_boundary(KEPT_BYTES), text.ceil_char_boundary(text.len() - KEPT_BYTES));
    format!("{}[{} bytes omitted]{}", &text[..head_end], tail_start - head_end, &text[tail_start..])
}

impl Diagnostic {
    /// Creates an error with the primary location `span`.
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        // A message without a span may be another program's output, such as the linker's, which must stay complete.
        let message = if span == Span::NONE { message.into() } else { abbreviate_text(message.into()) };
        Self { message, span, labels: Vec::new(), help: Vec::new() }
    }

    /// Annotates `span` with `text`.
    pub fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        self.labels.push((span, abbreviate_text(text.into())));
        self
    }

    /// Appends a suggestion for fixing the error.
    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.help.push(abbreviate_text(text.into()));
        self
    }

    /// Adds a "did you mean" suggestion if one of `candidates` is within a small edit distance of `misspelled`.
    pub fn suggest<'a, S: Into<Cow<'a, str>>>(self, misspelled: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        // A one-letter name is within distance 1 of every other, so it gets no suggestion.
        let letter_count = misspelled.trim_start_matches(['%', '@']).chars().count();
        let max_distance = if letter_count < 2 { 0 } else { (letter_count / 3).clamp(1, 4) };
        let distance = |candidate: &str| {
            if candidate.eq_ignore_ascii_case(misspelled) { 0 } else { strsim::osa_distance(misspelled, candidate) }
        };
        let close_candidates = candidates
            .into_iter()
            .map(Into::into)
            .filter(|candidate| candidate.len().abs_diff(misspelled.len()) <= max_distance && misspelled.len() <= 256)
            .map(|candidate| (distance(&candidate), candidate))
            .filter(|(distance, candidate)| *distance <= max_distance && candidate != misspelled);
        match close_candidates.min() {
            Some((_, candidate)) => self.help(format!("did you mean `{candidate}`?")),
            None => self,
        }
    }

    /// Renders the diagnostic with excerpts of `sources`, without a trailing newline.
    pub fn render(&self, sources: &SourceMap, colour: Colour) -> String {
        let primary_label = self.labels.iter().find(|(span, _)| *span == self.span).map(|(_, text)| text.as_str());
        let secondary_labels = self.labels.iter().filter(|(span, _)| *span != self.span);
        let annotations = std::iter::once((AnnotationKind::Primary, self.span, primary_label))
            .chain(secondary_labels.map(|(span, text)| (AnnotationKind::Context, *span, Some(text.as_str()))));
        let mut files: Vec<(&crate::SourceFile, Vec<_>)> = Vec::new();
        for (kind, span, text) in annotations {
            let Some(file) = sources.file(span) else { continue };
            let annotation =
                kind.span((span.start - file.start) as usize..(span.end - file.start) as usize).label(text);
            match files.iter_mut().find(|(seen, _)| seen.start == file.start) {
                Some((_, annotations)) => annotations.push(annotation),
                None => files.push((file, vec![annotation])),
            }
        }
        let snippets = files
            .into_iter()
            .map(|(file, annotations)| Snippet::source(&file.text).path(&file.name).annotations(annotations));
        // IR from the builder has a source location, but no source text to excerpt.
        let origin = sources.file(self.span).is_none().then(|| sources.locate(self.span)).flatten();
        let origin = origin.map(|location| {
            Origin::path(location.file).line(location.line as usize).char_column(location.column as usize)
        });
        let group = annotate_snippets::Group::with_title(Level::ERROR.primary_title(&self.message))
            .elements(origin)
            .elements(snippets)
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        match colour {
            Colour::Never => Renderer::plain().render(&[group]),
            Colour::Always => Renderer::styled().render(&[group]),
        }
    }
}
