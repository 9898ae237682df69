//! Parses class definitions: base specifiers and members.

use pmir_ir::*;

use super::attributes::Attributes;
use super::cursor::{ErrorReported, ParseResult};
use super::hints::{self, HintContext};
use super::item::{ClassItem, FunctionItem, GlobalItem, ItemParser, Member};
use super::name::{SourceName, split_last_segment};
use super::types::find_scalar;
use crate::lexer::Token;

const NAME_BEFORE_TYPE_HELP: &str = "the name comes before the type, as in `x: i32` or `fn get() -> i32`";

impl<'s> ItemParser<'s, '_> {
    pub fn parse_class(
        &mut self,
        name: &SourceName,
        kind: ClassKind,
        attributes: &Attributes,
    ) -> ParseResult<ClassItem<'s>> {
        let id = self.type_scope.scope.find_class(&name.key, self.type_scope.types).ok_or(ErrorReported)?;
        let attributes = attributes.to_class_attributes(&mut self.cursor);
        let mut class = ClassItem {
            id,
            span: name.span,
            kind,
            attributes,
            bases: Vec::new(),
            members: Vec::new(),
            is_invalid: false,
        };
        if self.cursor.is_at(Token::End) {
            return Ok(ClassItem { kind: ClassKind::Incomplete, ..class });
        }
        let mut has_next_base = self.cursor.consume_if(Token::Colon);
        while has_next_base {
            class.bases.push(self.parse_base_specifier()?);
            has_next_base = self.cursor.consume_if(Token::Comma);
        }
        let description = if class.bases.is_empty() { "`:`, `{` or the end of the line" } else { "`,` or `{`" };
        let open_brace = self
            .cursor
            .expect_token(Token::OpenBrace, description)
            .inspect_err(|_| self.cursor.attach_hint(HintContext::Header, name.span))?;
        loop {
            self.cursor.skip_separators();
            if self.cursor.consume_if(Token::CloseBrace) {
                self.cursor.skip_separators();
                class.is_invalid =
                    class.is_invalid || self.cursor.expect_token(Token::End, "the end of the line").is_err();
                return Ok(class);
            }
            if self.cursor.is_at(Token::End) {
                if !class.is_invalid {
                    let error =
                        Diagnostic::error(open_brace, format!("class `{}` is not closed", name.to_display_string()));
                    self.cursor.report_error(error.help("end it with `}`"));
                }
                return Ok(ClassItem { is_invalid: true, ..class });
            }
            let start = self.cursor.span.start;
            match self.parse_member(id) {
                Ok(member) => {
                    class.is_invalid |= matches!(&member, Member::Function(function) if function.is_invalid);
                    class.members.push(member);
                }
                Err(ErrorReported) => {
                    class.is_invalid = true;
                    self.cursor.skip_member(start);
                }
            }
        }
    }

    fn parse_base_specifier(&mut self) -> ParseResult<Base> {
        let (mut is_virtual, mut access) = (false, None);
        while self.cursor.is_at(Token::Word) {
            match self.cursor.token_text() {
                "virtual" if !is_virtual => is_virtual = true,
                "public" if access.is_none() => access = Some(Access::Public),
                "protected" if access.is_none() => access = Some(Access::Protected),
                "private" if access.is_none() => access = Some(Access::Private),
                _ => break,
            }
            self.cursor.consume_token();
        }
        let span = self.cursor.span;
        Ok(Base {
            class: self.cursor.parse_class_name(self.type_scope)?,
            is_virtual,
            access: access.unwrap_or(Access::Public),
            span,
        })
    }

    /// Consumes the keyword `word`, unless it is used as a field name.
    fn consume_member_keyword(&mut self, word: &str) -> bool {
        self.cursor.is_at_word(word) && !self.is_at_field() && self.cursor.consume_word(word)
    }

    fn is_at_field(&self) -> bool {
        self.cursor.token.is_path() && self.cursor.is_followed_by(':')
    }

    fn parse_member_name(&mut self) -> ParseResult<SourceName<'s>> {
        let name = self.cursor.parse_path("a member's name")?;
        if name.parent_key().is_some() {
            let error = Diagnostic::error(name.span, "inside its class, a member's name stands alone");
            return self.cursor.fail_with(error.help(format!("write `{}`", name.last_segment())));
        }
        Ok(name)
    }

    fn parse_member(&mut self, class: ClassId) -> ParseResult<Member<'s>> {
        let attributes = self.cursor.parse_attributes(self.names)?;
        let is_virtual = self.consume_member_keyword("virtual");
        let is_static = !is_virtual && self.consume_member_keyword("static");
        let keyword = SourceName { key: self.cursor.token_text().into(), span: self.cursor.span };
        let (name, kind) = if self.consume_member_keyword("fn") {
            (
                self.parse_member_name()?,
                if is_static { FunctionKind::Static(class) } else { FunctionKind::Method(class) },
            )
        } else if !is_static && self.consume_member_keyword("dtor") {
            (keyword, FunctionKind::Dtor(class))
        } else if !is_static && !is_virtual && self.consume_member_keyword("ctor") {
            (keyword, FunctionKind::Ctor(class))
        } else if is_virtual {
            let help = hints::find_hint(HintContext::Member, self.cursor.token_text());
            let help = help.unwrap_or_else(|| "a virtual method is written `virtual fn get() -> i32`".into());
            return self.cursor.fail_with(self.cursor.diagnose_unexpected("`fn` or `dtor`").help(help));
        } else {
            let member =
                if is_static { self.parse_static_member(&attributes)? } else { self.parse_field(class, &attributes)? };
            if self.cursor.is_at(Token::Comma) {
                let error = self.cursor.diagnose_unexpected("the end of the line");
                return self.cursor.fail_with(error.help("members are separated by `;` or a line end"));
            }
            self.cursor.expect_statement_end()?;
            return Ok(member);
        };
        let mut function = self.parse_function_header(name, kind, &attributes)?;
        function.dispatch = if is_virtual { Dispatch::Virtual } else { Dispatch::Direct };
        if self.cursor.is_at(Token::Equals) {
            self.parse_pure_or_deleted(&mut function)?;
        }
        self.skip_function_body(&mut function)?;
        if function.definition.is_some() && function.attributes.linkage == Linkage::External {
            function.attributes.linkage = Linkage::Inline;
        }
        Ok(Member::Function(function))
    }

    fn parse_pure_or_deleted(&mut self, function: &mut FunctionItem) -> ParseResult<()> {
        let equals = self.cursor.consume_token();
        let dispatch = match self.cursor.token_text() {
            "0" => Dispatch::Pure,
            "delete" => Dispatch::Deleted,
            _ => return self.cursor.fail_expected("`0` or `delete`"),
        };
        let span = equals.to(self.cursor.consume_token());
        let may_override = matches!(function.kind, FunctionKind::Method(_) | FunctionKind::Dtor(_));
        if function.dispatch == Dispatch::Virtual || (dispatch == Dispatch::Pure && may_override) {
            function.dispatch = dispatch;
            return Ok(());
        }
        let error =
            Diagnostic::error(span, format!("`{}` is only for a `virtual` member", self.cursor.span_text(span)));
        self.cursor.fail_with(error.help("leave out any other function that C++ deletes"))
    }

    fn parse_static_member(&mut self, attributes: &Attributes) -> ParseResult<Member<'s>> {
        let constness = if self.consume_member_keyword("constant") { Constness::Const } else { Constness::Mutable };
        let name = self.parse_member_name()?;
        self.cursor.expect_token(Token::Colon, "`:` and a type")?;
        let ty = self.cursor.parse_type(self.type_scope)?;
        if self.cursor.is_at(Token::Equals) {
            let error = Diagnostic::error(self.cursor.span, "a static member is initialised outside its class");
            return self
                .cursor
                .fail_with(error.help(format!("add `global CLASS::{}: TYPE = …` at top level", name.last_segment())));
        }
        let attributes = attributes.to_global_attributes(&mut self.cursor);
        Ok(Member::Static(GlobalItem { name, ty, constness, attributes, definition: None }))
    }

    fn diagnose_invalid_member(&self, class: ClassId) -> Diagnostic {
        let word = self.cursor.token_text();
        let error = self.cursor.diagnose_unexpected("a member: `NAME: TYPE`, `fn`, `ctor` or `dtor`");
        let error = match hints::find_hint(HintContext::Member, word) {
            Some(help) => error.help(help),
            None if word == split_last_segment(&self.type_scope.scope.class_keys[class]).1
                && self.cursor.is_followed_by('(') =>
            {
                error.help("a constructor is written `ctor(…)`")
            }
            None => error.suggest(word, ["fn", "ctor", "dtor", "virtual", "static"]),
        };
        if error.help.is_empty() { error.help(NAME_BEFORE_TYPE_HELP) } else { error }
    }

    fn parse_field(&mut self, class: ClassId, attributes: &Attributes) -> ParseResult<Member<'s>> {
        if !self.is_at_field() {
            return self.cursor.fail_with(self.diagnose_invalid_member(class));
        }
        let is_unnamed = self.cursor.is_at_word("_");
        let source_name = self.parse_member_name()?;
        self.cursor.consume_token();
        let is_at_member = || {
            (self.is_at_field() && find_scalar(self.cursor.token_text()).is_none())
                || matches!(self.cursor.token_text(), "ctor" | "dtor" | "virtual" | "static")
                || (self.cursor.is_at_word("fn") && !self.cursor.text_after_token().starts_with('('))
        };
        if matches!(&*source_name.key, "public" | "protected" | "private")
            && (self.cursor.is_at_statement_end() || is_at_member())
        {
            let error = Diagnostic::error(source_name.span, "members have no access");
            return self.cursor.fail_with(
                error.help("leave this out; `#[nonpod]` on the class gives the layout that private fields would"),
            );
        }
        let ty = match self.cursor.parse_type(self.type_scope) {
            // Only the field's type is invalid, so keep the field and continue to check the class.
            Err(ErrorReported) if self.cursor.is_at_statement_end() && self.cursor.bracket_depth == 0 => {
                self.cursor.seek(self.cursor.previous_end);
                Type::ERROR
            }
            parsed => parsed?,
        };
        let bit_width = if self.cursor.consume_if(Token::Colon) {
            Some(self.cursor.parse_integer_literal("a width in bits")?)
        } else {
            None
        };
        if is_unnamed && bit_width.is_none() {
            let error = Diagnostic::error(source_name.span, "only a bit-field may be unnamed");
            return self.cursor.fail_with(error.help("give it a name, or a width as in `_: u32 : 3`"));
        }
        let name = (!is_unnamed).then(|| self.names.intern(source_name.last_segment()));
        let attributes = attributes.to_field_attributes(&mut self.cursor);
        Ok(Member::Field(Field { class, name, ty, bit_width, attributes, span: source_name.span }))
    }
}
