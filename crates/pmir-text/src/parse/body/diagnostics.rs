//! Builds the diagnostics for unknown mnemonics and unresolved names in a body, with suggestions.

use pmir_ir::*;

use super::BodyParser;
use crate::format::{InstructionFormat, opcodes};
use crate::lexer::Token;
use crate::parse::cursor::truncate_for_message;
use crate::parse::error::ParseError;
use crate::parse::hints::{self, HintContext};
use crate::parse::name::{SourceName, format_key, make_member_key};
use crate::parse::scope::{Entity, Namespace};
use crate::parse::syntax_error::COMMENT_HELP;
use crate::parse::types::is_builtin_type;

impl BodyParser<'_> {
    #[cold]
    pub(super) fn diagnose_unknown_opcode(&self) -> Diagnostic {
        let (cursor, text) = (&self.cursor, self.cursor.token_text());
        let is_literal = cursor.is_at(Token::Number) || matches!(text, "true" | "false" | "null");
        let is_word = cursor.is_at(Token::Word) && !is_literal;
        let mut error = if is_word {
            Diagnostic::error(cursor.span, format!("there is no instruction `{}`", truncate_for_message(text)))
        } else {
            cursor.diagnose_unexpected("an instruction")
        };
        let entities = &self.type_scope.scope.entities;
        let is_declared = || entities.contains_key(text) || entities.contains_key(&*format!("@{text}"));
        let is_named = cursor.consumed_text().ends_with('=');
        let help = match cursor.token {
            _ if cursor.starts_foreign_comment() => Some(COMMENT_HELP.into()),
            Token::Value => Some(self.format_value_as_opcode_help(is_named)),
            token if token.is_item_name() && cursor.is_followed_by('(') && (!is_word || is_declared()) => {
                Some(format!("a call starts with `call`: `call {text}(…)`"))
            }
            _ if is_named && (is_literal || cursor.is_at(Token::String)) => {
                Some(format!("write `const {text} : TYPE`"))
            }
            Token::Word if cursor.is_followed_by('=') => Some(format!("a value's name starts with `%`: `%{text}`")),
            _ => hints::find_hint(HintContext::Opcode, text),
        };
        error.help.extend(help);
        if is_word && error.help.is_empty() && self.has_suggestion_budget() {
            error.suggest(text, opcodes())
        } else {
            error
        }
    }

    fn format_value_as_opcode_help(&self, is_named: bool) -> String {
        match hints::find_hint(HintContext::Infix, self.cursor.fork_at(self.cursor.span.end).token_text()) {
            Some(help) => help,
            None if is_named => "a value has one name; use the other directly".into(),
            None if self.cursor.bracket_depth > 0 => "a value stands without parentheses".into(),
            None => format!("to define it, write `{} = …`", self.cursor.token_text()),
        }
    }

    /// Returns the help text for an undefined `name` of the form `%object.member`, if `%object` points to a class with
    /// that member.
    pub(super) fn format_member_access_help(&self, name: &str) -> Option<String> {
        let (object, member) = name.rsplit_once('.')?;
        let class = self.decls.types.pointee_class(self.body[self.values.get(object)?].ty)?;
        let key = make_member_key(&self.type_scope.scope.class_keys[class], member);
        Some(match self.type_scope.scope.entities.get(&*key)? {
            Entity::Functions(_) => {
                format!("a method takes its object first: `call {}({object}, …)`", format_key(&key))
            }
            Entity::Field(_) => format!("a member is accessed with `(field {object}, {})`", format_key(&key)),
            Entity::Global(_) => format!("did you mean `{}`?", format_key(&key)),
        })
    }

    #[cold]
    pub(super) fn diagnose_unknown_entity(&self, name: &SourceName, description: &str) -> ParseError {
        let (scope, display_name, member_name) = (self.type_scope.scope, name.to_display_string(), name.last_segment());
        if let Some(class) = name.parent_key().and_then(|parent| scope.find_class(parent, &self.decls.types)) {
            let class_name = self.decls.class_name(class);
            let error = Diagnostic::error(name.span, format!("`{class_name}` has no member `{member_name}`"));
            match member_name {
                "ctor" => return error.help("an object is built with `construct` or `new`").into(),
                "dtor" => return error.help("an object is destroyed with `destroy` or `delete`").into(),
                _ => {}
            }
            let declares =
                |&base: &ClassId| scope.entities.contains_key(&*make_member_key(&scope.class_keys[base], member_name));
            return match self
                .decls
                .iter_self_and_bases(class)
                .take_while(|_| self.has_suggestion_budget())
                .find(declares)
            {
                Some(base) => {
                    let base = self.decls.class_name(base);
                    let help = format!(
                        "a member is named through the class that declares it: `{base}::{member_name}`, on an `upcast` to `*{base}`"
                    );
                    error.help(help).into()
                }
                None if self.decls[class].kind == ClassKind::Incomplete => {
                    error.label(self.decls[class].span, "the class is incomplete").into()
                }
                None => ParseError::from_unknown_name(
                    error.label(self.decls[class].span, "its members are listed here"),
                    Namespace::Entities,
                    &name.key,
                ),
            };
        }
        let error = Diagnostic::error(name.span, format!("there is no {description} `{display_name}`"));
        if let Some(member) = self.find_unqualified_member(&name.key) {
            error.help(format!("did you mean `{member}`?")).into()
        } else if self.cursor.is_at(Token::String) && self.cursor.span.start == name.span.end {
            error.help("a string has no prefix, and is NUL-terminated implicitly").into()
        } else if self.values.get(&format!("%{}", name.symbol().unwrap_or(&display_name))).is_some() {
            error.help(format!("did you mean `%{}`?", name.symbol().unwrap_or(&display_name))).into()
        } else if InstructionFormat::from_opcode(&name.key).is_some()
            && !scope.entities.contains_key(&*format!("@{display_name}"))
        {
            error.help(format!("an instruction that is an operand stands in parentheses: `({display_name} …)`")).into()
        } else if scope.types.contains_key(&*name.key) || is_builtin_type(&name.key) {
            error.help(format!("`{display_name}` is a type, and operands are written without theirs")).into()
        } else {
            ParseError::from_unknown_name(error, Namespace::Entities, &name.key)
        }
    }

    /// Returns the qualified name of the member `name`, searching the class of the last operand and then the class of
    /// the current function.
    fn find_unqualified_member(&self, name: &str) -> Option<String> {
        let (decls, scope) = (self.decls, self.type_scope.scope);
        let operand = self.operands.last().and_then(|operand| decls.types.pointee_class(operand.default_type(decls)));
        let classes = operand.into_iter().chain(self.function.and_then(|function| decls[function].class()));
        for class in
            classes.flat_map(|class| decls.iter_self_and_bases(class)).take_while(|_| self.has_suggestion_budget())
        {
            let key = make_member_key(&scope.class_keys[class], name);
            if scope.entities.contains_key(&*key) {
                return Some(format_key(&key));
            }
        }
        None
    }
}
