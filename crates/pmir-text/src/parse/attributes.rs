//! Parses attribute lists (`#[…]`) and checks which attributes each kind of item accepts.

use pmir_ir::*;

use super::cursor::{Cursor, ParseResult};
use crate::lexer::Token;

const CLASS: &[&str] = &["final", "align", "packed", "nonpod", "nontrivial", "symbol", "internal", "inline"];
const ENUM: &[&str] = &["symbol"];
const FIELD: &[&str] = &["align", "packed", "no_unique_address"];
const GLOBAL: &[&str] = &["align", "symbol", "internal", "inline", "thread_local"];
const FUNCTION: &[&str] = &["symbol", "internal", "inline", "noinline", "cold", "noreturn", "noexcept"];
const FREE_FUNCTION: &[&str] = &["startup"];
const METHOD: &[&str] = &["final"];
const DTOR: &[&str] = &["final", "throws"];
const ALL: [&[&str]; 8] = [CLASS, ENUM, FIELD, GLOBAL, FUNCTION, FREE_FUNCTION, METHOD, DTOR];

/// The keys of `symbol(…)`, indexed by [`Variant`].
pub(crate) const VARIANT_KEYS: [&str; 3] = ["complete", "base", "deleting"];

/// The attributes that precede an item or member. They are validated once the kind of the declaration is known.
#[derive(Default)]
pub(super) struct Attributes<'s> {
    specified: Vec<(&'s str, Span)>,
    align: Option<u32>,
    symbol: Option<Name>,
    variant_symbols: [Option<Name>; 3],
}

impl<'s> Cursor<'s> {
    /// Parses zero or more `#[…]` lists and the newlines after each.
    pub fn parse_attributes(&mut self, names: &Names) -> ParseResult<Attributes<'s>> {
        let mut attributes = Attributes::default();
        while self.consume_if(Token::Hash) {
            self.expect_token(Token::OpenBracket, "`[`")?;
            self.parse_list(Token::CloseBracket, |cursor| cursor.parse_attribute(&mut attributes, names))?;
            while self.consume_if(Token::Newline) {}
        }
        Ok(attributes)
    }

    fn parse_attribute(&mut self, attributes: &mut Attributes<'s>, names: &Names) -> ParseResult<()> {
        let name = self.token_text();
        let span = self.expect_token(Token::Word, "an attribute")?;
        match name {
            "align" => {
                self.expect_token(Token::OpenParen, "`(` and an alignment")?;
                attributes.align = Some(self.parse_integer_literal("an alignment")?);
                self.expect_token(Token::CloseParen, "`)`")?;
            }
            "symbol" => {
                self.expect_token(Token::OpenParen, "`(` and a symbol")?;
                self.parse_symbol_arguments(attributes, names)?;
            }
            _ if !ALL.iter().any(|set| set.contains(&name)) => {
                let error = Diagnostic::error(span, format!("there is no attribute `{name}`"));
                return self.fail_with(error.suggest(name, ALL.concat()));
            }
            _ => {}
        }
        match attributes.find_span(name) {
            Some(first) => self
                .report_error(Diagnostic::error(span, format!("`{name}` is given twice")).label(first, "first here")),
            None => attributes.specified.push((name, span)),
        }
        Ok(())
    }

    fn parse_symbol_arguments(&mut self, attributes: &mut Attributes<'s>, names: &Names) -> ParseResult<()> {
        if !self.is_at(Token::Word) {
            attributes.symbol = Some(names.intern(&self.parse_quoted_name("a symbol in quotes")?));
            return self.expect_token(Token::CloseParen, "`)`").map(drop);
        }
        self.parse_list(Token::CloseParen, |cursor| {
            let Some(index) = VARIANT_KEYS.iter().position(|key| cursor.is_at_word(key)) else {
                let error = cursor.diagnose_unexpected("a symbol in quotes, `complete`, `base` or `deleting`");
                return cursor.fail_with(error.suggest(cursor.token_text(), VARIANT_KEYS));
            };
            let key = cursor.consume_token();
            cursor.expect_token(Token::Equals, "`=`")?;
            let symbol = names.intern(&cursor.parse_quoted_name("a symbol in quotes")?);
            match attributes.variant_symbols[index].replace(symbol) {
                Some(_) => {
                    cursor.fail_with(Diagnostic::error(key, format!("`{}` is given twice", VARIANT_KEYS[index])))
                }
                None => Ok(()),
            }
        })
    }
}

impl Attributes<'_> {
    pub fn find_span(&self, name: &str) -> Option<Span> {
        self.specified.iter().find(|(specified, _)| *specified == name).map(|&(_, span)| span)
    }

    fn contains(&self, name: &str) -> bool {
        self.find_span(name).is_some()
    }

    fn check_allowed(&self, allowed: &[&[&str]], description: &str, cursor: &mut Cursor) {
        for &(name, span) in self.specified.iter().filter(|(name, _)| !allowed.iter().any(|set| set.contains(name))) {
            let error = Diagnostic::error(span, format!("`{name}` is not an attribute of {description}"));
            cursor.report_error(error.help(format!("{description} may have: {}", allowed.concat().join(", "))));
        }
    }

    fn check_mutually_exclusive(&self, one: &str, other: &str, cursor: &mut Cursor) {
        if let (Some(first), Some(second)) = (self.find_span(one), self.find_span(other)) {
            let error = Diagnostic::error(first.max(second), format!("`{one}` and `{other}` exclude each other"));
            cursor.report_error(error.help("keep one of them"));
        }
    }

    /// Returns the specified linkage. `internal` takes precedence over `inline`, as in C++'s `static inline`.
    fn linkage(&self) -> Linkage {
        match (self.contains("internal"), self.contains("inline")) {
            (true, _) => Linkage::Internal,
            (false, true) => Linkage::Inline,
            (false, false) => Linkage::External,
        }
    }

    fn get_single_symbol(&self, cursor: &mut Cursor) -> Option<Name> {
        if self.symbol.is_none()
            && let Some(span) = self.find_span("symbol")
        {
            let error = Diagnostic::error(span, "only a constructor or destructor has several symbols");
            cursor.report_error(error.help("write `symbol(\"…\")`"));
        }
        self.symbol
    }

    pub fn to_class_attributes(&self, cursor: &mut Cursor) -> ClassAttributes {
        self.check_allowed(&[CLASS], "a class", cursor);
        ClassAttributes {
            is_final: self.contains("final"),
            packed: self.contains("packed"),
            nonpod: self.contains("nonpod"),
            nontrivial: self.contains("nontrivial"),
            align: self.align,
            linkage: self.linkage(),
            symbol: self.get_single_symbol(cursor),
        }
    }

    pub fn to_enum_symbol(&self, cursor: &mut Cursor) -> Option<Name> {
        self.check_allowed(&[ENUM], "an enum", cursor);
        self.get_single_symbol(cursor)
    }

    pub fn to_field_attributes(&self, cursor: &mut Cursor) -> FieldAttributes {
        self.check_allowed(&[FIELD], "a field", cursor);
        FieldAttributes {
            packed: self.contains("packed"),
            no_unique_address: self.contains("no_unique_address"),
            align: self.align,
        }
    }

    pub fn to_global_attributes(&self, cursor: &mut Cursor) -> GlobalAttributes {
        self.check_allowed(&[GLOBAL], "a global", cursor);
        let (linkage, thread_local) = (self.linkage(), self.contains("thread_local"));
        GlobalAttributes { linkage, symbol: self.get_single_symbol(cursor), thread_local, align: self.align }
    }

    pub fn to_function_attributes(&self, kind: FunctionKind, cursor: &mut Cursor) -> FunctionAttributes {
        let (kind_attributes, description) = match kind {
            FunctionKind::Free => (FREE_FUNCTION, "a function"),
            FunctionKind::Static(_) => (&[][..], "a static function"),
            FunctionKind::Method(_) | FunctionKind::Variant { .. } => (METHOD, "a method"),
            FunctionKind::Ctor(_) => (&[][..], "a constructor"),
            FunctionKind::Dtor(_) => (DTOR, "a destructor"),
        };
        self.check_allowed(&[FUNCTION, kind_attributes], description, cursor);
        self.check_mutually_exclusive("noexcept", "throws", cursor);
        let is_dtor = matches!(kind, FunctionKind::Dtor(_));
        let has_variants = is_dtor || matches!(kind, FunctionKind::Ctor(_));
        if has_variants
            && self.symbol.is_some()
            && let Some(span) = self.find_span("symbol")
        {
            let error = Diagnostic::error(span, format!("{description} has a symbol for each entry point"));
            cursor.report_error(error.help("write `symbol(complete = \"…\", base = \"…\")`"));
        }
        FunctionAttributes {
            linkage: self.linkage(),
            symbol: if has_variants { None } else { self.get_single_symbol(cursor) },
            variant_symbols: self.variant_symbols,
            is_final: self.contains("final"),
            noinline: self.contains("noinline"),
            cold: self.contains("cold"),
            noreturn: self.contains("noreturn"),
            noexcept: if is_dtor { !self.contains("throws") } else { self.contains("noexcept") },
            startup: self.contains("startup"),
        }
    }
}
