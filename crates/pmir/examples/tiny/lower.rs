//! The second pass lowers function bodies directly from tokens to instructions. The builder does the type checking and
//! the SSA construction.

use pmir::args;
use pmir::builder::{Arg, FunctionBuilder, Label, ModuleBuilder, Val, Variable};
use pmir::ir::{BinaryOp, ClassId, Comparison, FuncId, Op, PtrMemCst, Type, TypeKind};

use crate::Result;
use crate::declare::{self, Definition};
use crate::tokens::Tokens;

/// The binary operators, from the lowest precedence to the highest.
const OPERATORS: [&[(&str, Op)]; 3] = [
    &[("==", Op::Compare(Comparison::Eq)), ("<", Op::Compare(Comparison::Lt))],
    &[("+", Op::Binary(BinaryOp::Add)), ("-", Op::Binary(BinaryOp::Sub))],
    &[("*", Op::Binary(BinaryOp::Mul)), ("/", Op::Binary(BinaryOp::Div))],
];

/// The result of an expression before lvalue-to-rvalue conversion.
#[derive(Clone, Copy)]
enum Operand {
    Value(Val),
    Variable(Variable, Type),
    Memory(Val),
}

struct Lowering<'a, 't> {
    tokens: &'a mut Tokens<'t>,
    f: FunctionBuilder<'a>,
    print: FuncId,
    scope: Vec<(&'t str, Operand)>,
    landing_pad: Option<Label>,
}

pub fn lower_body<'t>(
    tokens: &mut Tokens<'t>,
    module: &mut ModuleBuilder,
    print: FuncId,
    definition: &Definition<'t>,
) -> Result {
    tokens.next_index = definition.body_index;
    declare::set_source_location(tokens, module);
    let mut lowering =
        Lowering { tokens, f: module.define(definition.function)?, print, scope: Vec::new(), landing_pad: None };
    for (index, name) in definition.params.iter().enumerate() {
        lowering.bind_variable(name, lowering.f.param(index)?)?;
    }
    lowering.lower_block()?;
    lowering.f.ret(0)?;
    Ok(lowering.f.finish()?)
}

impl<'t> Lowering<'_, 't> {
    fn bind_variable(&mut self, name: &'t str, value: Val) -> Result {
        let ty = self.f.type_of(value)?;
        self.scope.push((name, Operand::Variable(self.f.variable(ty, value)?, ty)));
        Ok(())
    }

    fn lower_block(&mut self) -> Result {
        let outer = self.scope.len();
        self.tokens.expect("{")?;
        while !self.tokens.consume("}") {
            declare::set_source_location(self.tokens, self.f.module());
            self.lower_statement()?;
            if self.f.has_ended() {
                let unreachable = self.f.block();
                self.f.switch_to(unreachable)?;
            }
        }
        self.scope.truncate(outer);
        Ok(())
    }

    /// Lowers a `{ }` block into the basic block `start`, and then jumps to `next`.
    fn lower_block_between(&mut self, start: Label, next: Label) -> Result {
        self.f.switch_to(start)?;
        self.lower_block()?;
        Ok(self.f.jump(next)?)
    }

    fn lower_statement(&mut self) -> Result {
        if self.tokens.consume("if") {
            let (condition, [then_block, else_block, continuation]) =
                (self.lower_expression()?, [(); 3].map(|()| self.f.block()));
            self.f.branch(condition, then_block, else_block)?;
            self.lower_block_between(then_block, continuation)?;
            self.f.switch_to(else_block)?;
            if self.tokens.consume("else") {
                self.lower_block()?;
            }
            self.f.jump(continuation)?;
            return Ok(self.f.switch_to(continuation)?);
        } else if self.tokens.consume("while") {
            let [test, body, continuation] = [(); 3].map(|()| self.f.block());
            self.f.jump(test)?;
            self.f.switch_to(test)?;
            let condition = self.lower_expression()?;
            self.f.branch(condition, body, continuation)?;
            self.lower_block_between(body, test)?;
            return Ok(self.f.switch_to(continuation)?);
        } else if self.tokens.consume("try") {
            return self.lower_try_catch();
        } else if self.tokens.consume("var") {
            let name = self.tokens.expect_word()?;
            let ty = self.tokens.consume(":").then(|| declare::parse_type(self.tokens, self.f.module())).transpose()?;
            self.tokens.expect("=")?;
            let value = self.lower_expression()?;
            let value = ty.map_or(Ok(value), |ty| self.convert_implicitly(value, ty))?;
            self.bind_variable(name, value)?;
        } else if let Some(keyword) =
            ["return", "print", "throw", "delete"].into_iter().find(|word| self.tokens.consume(word))
        {
            let value = self.lower_expression()?;
            match keyword {
                "return" => self.f.ret(value)?,
                "print" => _ = self.f.call(self.print, args![value])?,
                "throw" => self.f.throw(Type::I64, args![value])?,
                _ => self.f.delete(value)?,
            }
        } else {
            let operand = self.lower_postfix()?;
            if self.tokens.consume("=") {
                self.lower_assignment(operand)?;
            }
        }
        self.tokens.expect(";")
    }

    /// Only an `int` is ever thrown, so the handler needs no `catch` to distinguish types.
    fn lower_try_catch(&mut self) -> Result {
        let ((landing_pad, exception), continuation) = (self.f.pad(), self.f.block());
        let outer = self.landing_pad.replace(landing_pad);
        self.f.unwind_to(self.landing_pad)?;
        self.lower_block_between(self.f.current(), continuation)?;
        self.landing_pad = outer;
        self.f.unwind_to(outer)?;

        self.tokens.expect("catch")?;
        self.f.switch_to(landing_pad)?;
        let pointer = self.f.module().pointer(Type::I64)?;
        let thrown = self.f.begin_catch(exception, pointer)?;
        let (name, thrown) = (self.tokens.expect_word()?, self.f.load(thrown)?);
        self.f.end_catch()?;
        self.bind_variable(name, thrown)?;
        self.lower_block_between(self.f.current(), continuation)?;
        self.scope.pop();
        Ok(self.f.switch_to(continuation)?)
    }

    fn lower_assignment(&mut self, operand: Operand) -> Result {
        let value = self.lower_expression()?;
        match operand {
            Operand::Value(_) => self.tokens.report_error("this cannot be assigned to".into()),
            Operand::Variable(variable, ty) => {
                self.convert_implicitly(value, ty).and_then(|value| Ok(self.f.set(variable, value)?))
            }
            Operand::Memory(address) => {
                let pointer = self.f.type_of(address)?;
                let ty = self.f.module().decls().types.pointee(pointer).expect("an address is a pointer");
                self.convert_implicitly(value, ty).and_then(|value| Ok(self.f.store(address, value)?))
            }
        }
    }

    fn load_operand(&mut self, operand: Operand) -> Result<Val> {
        Ok(match operand {
            Operand::Value(value) => value,
            Operand::Variable(variable, _) => self.f.get(variable)?,
            Operand::Memory(address) => self.f.load(address)?,
        })
    }

    /// Applies C++'s two implicit conversions: derived-to-base for a pointer, and base-to-derived for a member pointer.
    fn convert_implicitly(&mut self, value: Val, to: Type) -> Result<Val> {
        let from = self.f.type_of(value)?;
        let decls = self.f.module().decls();
        Ok(match (&decls[from], &decls[to]) {
            (TypeKind::Pointer(..), TypeKind::Pointer(..)) if from != to => self.f.upcast(value, to)?,
            (&TypeKind::PtrMem(base, ..), &TypeKind::PtrMem(derived, ..)) if from != to => {
                let offset = self.f.base_offset(derived, base)?;
                self.f.ptrmem_plus(value, offset, to)?
            }
            _ => value,
        })
    }

    fn lower_expression(&mut self) -> Result<Val> {
        self.lower_binary(0)
    }

    fn lower_binary(&mut self, level: usize) -> Result<Val> {
        let Some(operators) = OPERATORS.get(level) else {
            return self.lower_postfix().and_then(|operand| self.load_operand(operand));
        };
        let mut lhs = self.lower_binary(level + 1)?;
        while let Some(&(_, op)) = operators.iter().find(|(text, _)| self.tokens.consume(text)) {
            let rhs = self.lower_binary(level + 1)?;
            lhs = self.f.emit(op, args![lhs, rhs], None)?;
        }
        Ok(lhs)
    }

    fn lower_postfix(&mut self) -> Result<Operand> {
        let mut operand = self.lower_primary()?;
        while let Some(operator) = [".", ".*"].into_iter().find(|text| self.tokens.consume(text)) {
            let object = self.load_operand(operand)?;
            // `x.m` is `x.*(&C.m)`: pmir folds that to a fixed address or an ordinary virtual call, even at -O0.
            let member = match (operator, self.f.type_of(object)?) {
                (".", ty) if let Some(class) = self.f.module().decls().types.pointee_class(ty) => {
                    self.lower_member_pointer(class)?
                }
                (".", _) => return self.tokens.report_error("only an object has members".into()),
                _ => {
                    let name = self.tokens.expect_word()?;
                    self.lookup_variable(name).and_then(|operand| self.load_operand(operand))?
                }
            };
            let ty = self.f.type_of(member)?;
            let decls = self.f.module().decls();
            let TypeKind::PtrMem(class, ..) = decls[ty] else {
                return self.tokens.report_error("not a member pointer".into());
            };
            let (object_type, signature) = (decls.class_pointer(class), decls.types.callee_signature(ty).cloned());
            let object = self.convert_implicitly(object, object_type)?;
            let target = self.f.ptrmem_ref(object, member)?;
            operand = match signature {
                None => Operand::Memory(target),
                Some(signature) => {
                    let arguments = self.lower_arguments(&signature.params)?;
                    Operand::Value(self.f.call_indirect(target, &arguments)?)
                }
            };
        }
        Ok(operand)
    }

    fn lower_primary(&mut self) -> Result<Operand> {
        let value = if self.tokens.consume("(") {
            self.lower_expression().and_then(|value| self.tokens.expect(")").and(Ok(value)))?
        } else if self.tokens.consume("new") {
            let class = declare::parse_class_name(self.tokens, self.f.module())?;
            let ty = self.f.module().class_type(class)?;
            let object = self.f.new_object(ty, &[])?;
            self.f.zero(object).and(Ok(object))?
        } else if self.tokens.consume("&") {
            let class = declare::parse_class_name(self.tokens, self.f.module())?;
            self.tokens.expect(".").and_then(|()| self.lower_member_pointer(class))?
        } else {
            let word = self.tokens.expect_word()?;
            match (word.parse::<i64>(), self.f.module().decls().find_functions(word).first()) {
                (Ok(number), _) => self.f.constant(number, Type::I64)?,
                (_, Some(&function)) if self.tokens.peek().text == "(" => {
                    let params = self.f.module().decls().signature(function).params.clone();
                    let arguments = self.lower_arguments(&params)?;
                    self.f.call(function, &arguments)?
                }
                _ => return self.lookup_variable(word),
            }
        };
        Ok(Operand::Value(value))
    }

    fn lookup_variable(&self, name: &str) -> Result<Operand> {
        let found = self.scope.iter().rfind(|(known, _)| *known == name);
        found.map_or_else(
            || self.tokens.report_error(format!("there is no variable `{name}`")),
            |&(_, operand)| Ok(operand),
        )
    }

    /// Emits a pointer to the member of `class`, or of one of its bases, that the next token names.
    fn lower_member_pointer(&mut self, class: ClassId) -> Result<Val> {
        let (name, decls) = (self.tokens.expect_word()?, self.f.module().decls());
        let found = decls.iter_self_and_bases(class).find_map(|class| {
            let qualified_name = format!("{}::{name}", decls.class_name(class));
            let method = || decls.find_functions(&qualified_name).first().map(|&method| PtrMemCst::Method(method, 0));
            decls.find_field(&qualified_name).map(PtrMemCst::OwnField).or_else(method)
        });
        let Some(member) = found else { return self.tokens.report_error(format!("there is no member `{name}`")) };
        Ok(self.f.ptrmem_cst(member, None)?)
    }

    fn lower_arguments(&mut self, params: &[Type]) -> Result<Vec<Arg>> {
        let mut arguments = Vec::new();
        while self.tokens.has_next_item(arguments.is_empty())? {
            let value = self.lower_expression()?;
            arguments
                .push(params.get(arguments.len()).map_or(Ok(value), |&ty| self.convert_implicitly(value, ty))?.into());
        }
        Ok(arguments)
    }
}
