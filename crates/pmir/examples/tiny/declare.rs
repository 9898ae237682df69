//! The first pass declares the classes and function signatures, from which pmir derives overriding, layout and vtables.

use pmir::builder::ModuleBuilder;
use pmir::ir::{Access, ClassId, Dispatch, FuncId, Signature, Type};

use crate::Result;
use crate::tokens::Tokens;

/// A function whose body has not been lowered yet.
pub struct Definition<'a> {
    pub function: FuncId,
    pub params: Vec<&'a str>,
    /// The index of the token that opens the body.
    pub body_index: usize,
}

pub fn declare_program<'a>(tokens: &mut Tokens<'a>, module: &mut ModuleBuilder) -> Result<Vec<Definition<'a>>> {
    for pair in tokens.tokens.windows(2).filter(|pair| pair[0].text == "class") {
        module.at(tokens.file, pair[1].line, pair[1].column);
        module.class(pair[1].text)?;
    }
    let mut definitions = Vec::new();
    while !tokens.peek().text.is_empty() {
        if !tokens.consume("class") {
            definitions.push(declare_function(tokens, module, None)?);
            continue;
        }
        let class = parse_class_name(tokens, module)?;
        let mut has_base = tokens.consume(":");
        while has_base {
            set_source_location(tokens, module);
            module.base(class, parse_class_name(tokens, module)?, Access::Public)?;
            has_base = tokens.consume(",");
        }
        tokens.expect("{")?;
        while !tokens.consume("}") {
            if tokens.consume("var") {
                set_source_location(tokens, module);
                let name = tokens.expect_word()?;
                tokens.expect(":")?;
                module.field(class, name, parse_type(tokens, module)?)?;
                tokens.expect(";")?;
            } else {
                definitions.push(declare_function(tokens, module, Some(class))?);
            }
        }
        module.dtor(class, Dispatch::Virtual)?;
    }
    Ok(definitions)
}

fn declare_function<'a>(
    tokens: &mut Tokens<'a>,
    module: &mut ModuleBuilder,
    class: Option<ClassId>,
) -> Result<Definition<'a>> {
    tokens.expect("fn")?;
    set_source_location(tokens, module);
    let name = tokens.expect_word()?;
    let (mut params, mut types) = (Vec::from_iter(class.map(|_| "this")), Vec::new());
    while tokens.has_next_item(types.is_empty())? {
        params.push(tokens.expect_word()?);
        tokens.expect(":")?;
        types.push(parse_type(tokens, module)?);
    }
    let signature = Signature::new(types, Type::I64);
    let function = match class {
        Some(class) => module.method(class, name, signature, Dispatch::Virtual)?,
        None => module.function(name, signature)?,
    };
    let body_index = tokens.next_index;
    tokens.skip_block()?;
    Ok(Definition { function, params, body_index })
}

/// Parses a type: `int`, `C`, `C.*TYPE` or `C.*fn(TYPE, …)`.
pub fn parse_type(tokens: &mut Tokens, module: &ModuleBuilder) -> Result<Type> {
    if tokens.consume("int") {
        return Ok(Type::I64);
    }
    let class = parse_class_name(tokens, module)?;
    if !tokens.consume(".*") {
        return Ok(module.class_pointer(class)?);
    }
    if !tokens.consume("fn") {
        return Ok(module.member_pointer(class, parse_type(tokens, module)?)?);
    }
    let mut params = Vec::new();
    while tokens.has_next_item(params.is_empty())? {
        params.push(parse_type(tokens, module)?);
    }
    Ok(module.member_pointer(class, module.function_type(Signature::new(params, Type::I64))?)?)
}

pub fn parse_class_name(tokens: &mut Tokens, module: &ModuleBuilder) -> Result<ClassId> {
    let name = tokens.expect_word()?;
    module.decls().find_class(name).map_or_else(|| tokens.report_error(format!("there is no class `{name}`")), Ok)
}

/// Sets the builder's source location, for diagnostics and line tables, to the next token.
pub fn set_source_location(tokens: &Tokens, module: &mut ModuleBuilder) {
    module.at(tokens.file, tokens.peek().line, tokens.peek().column);
}
