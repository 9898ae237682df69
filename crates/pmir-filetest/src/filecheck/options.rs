//! Parses FileCheck's command line.

use super::is_prefix_character;
use super::pattern::check_variable_name;

/// FileCheck's arguments.
#[derive(Debug, Default)]
pub struct FileCheckOptions {
    /// The path of the file that contains the directives.
    pub check_file: String,
    /// The path of the file to check instead of standard input.
    pub input_file: Option<String>,
    pub(super) prefixes: Vec<String>,
    pub(super) has_default_prefix: bool,
    pub(super) implicit_not_patterns: Vec<String>,
    pub(super) defines: Vec<(String, String)>,
    pub(super) match_full_lines: bool,
    pub(super) strict_whitespace: bool,
    pub(super) allow_empty: bool,
    pub(super) allow_unused_prefixes: bool,
}

impl FileCheckOptions {
    /// Parses `words`, the arguments of a `FileCheck` command.
    pub fn parse(words: &[String]) -> Result<Self, String> {
        let mut options = Self::default();
        let mut files = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                files.push(word.clone());
                continue;
            }
            if let Some((name, value)) = word.strip_prefix("-D").and_then(|define| define.split_once('=')) {
                check_variable_name(name)?;
                options.defines.push((name.into(), value.into()));
                continue;
            }
            let flag = word.trim_start_matches('-');
            let (name, inline_value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let mut take_value = || {
                let value = inline_value.or_else(|| words.next().map(String::as_str));
                value.ok_or_else(|| format!("FileCheck's `{word}` needs a value"))
            };
            match (name, inline_value) {
                ("check-prefix" | "check-prefixes", _) => {
                    options.prefixes.extend(take_value()?.split(',').map(Into::into))
                }
                ("implicit-check-not", _) => options.implicit_not_patterns.push(take_value()?.into()),
                ("input-file", _) if options.input_file.is_some() => {
                    return Err("FileCheck takes one `--input-file`".into());
                }
                ("input-file", _) => options.input_file = Some(take_value()?.into()),
                ("match-full-lines", None) => options.match_full_lines = true,
                ("strict-whitespace", None) => options.strict_whitespace = true,
                ("allow-empty", None) => options.allow_empty = true,
                ("allow-unused-prefixes", None) => options.allow_unused_prefixes = true,
                _ => return Err(format!("FileCheck's `{word}` is not supported")),
            }
        }
        [options.check_file] = files.try_into().map_err(|_| "FileCheck needs one check file, usually `%s`")?;
        if options.prefixes.is_empty() {
            options.prefixes.push("CHECK".into());
            options.has_default_prefix = true;
        }
        for (index, prefix) in options.prefixes.iter().enumerate() {
            if prefix.is_empty() || !prefix.chars().all(is_prefix_character) {
                return Err(format!("the check prefix `{prefix}` must consist of letters, digits, `-` and `_`"));
            }
            if prefix == "RUN" || prefix == "COM" || options.prefixes[..index].contains(prefix) {
                return Err(format!("the check prefix `{prefix}` is already a check prefix or a comment prefix"));
            }
        }
        Ok(options)
    }

    /// Whether the leading and trailing whitespace of a pattern is significant.
    pub(super) fn is_outer_whitespace_significant(&self) -> bool {
        self.strict_whitespace && self.match_full_lines
    }
}
