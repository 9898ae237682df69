//! The initialisers of globals.

use super::{BuildResult, ModuleBuilder};
use crate::typing::{Literal, Operand, TypingContext, choose_constructor, get_address_type, get_constant_type};
use crate::*;

/// The initial value of a global, or of one of its elements or fields. A literal takes the type of the object that it
/// initialises.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Data {
    /// Zero-initialisation of any type.
    Zero,
    /// A null pointer or member pointer.
    Null,
    /// An integer literal.
    Int(i128),
    /// A float literal.
    Float(f64),
    /// `true` or `false`
    Bool(bool),
    /// The address of a string literal. A terminating zero byte is appended.
    String(Vec<u8>),
    /// The address of a function.
    Function(FuncId),
    /// The address of a global.
    Global(GlobalId),
    /// A member pointer constant (PTRMEM_CST).
    MemberPointer(PtrMemCst),
    /// The elements of an array, the named fields of a class, or the first field of a union.
    List(Vec<Data>),
    /// The arguments of a constructor that runs at startup. It must be the entire initialiser.
    Construct(Vec<Data>),
}

/// A [`Data`] that is not an aggregate, before its expected type is known.
enum ScalarData {
    Literal(Literal),
    Constant(Constant, Type),
}

impl ModuleBuilder {
    /// Defines `global` with the initial value `data`. The lengths of lists are checked by [`finish`](Self::finish).
    pub fn initialize(&mut self, global: GlobalId, data: &Data) -> BuildResult {
        self.check_handle(&global)?;
        self.finish_classes()?;
        if self.module.initializer(global).is_some() {
            return Err(self.create_error(format!("`{}` is defined twice", self.decls().global_name(global))));
        }
        let mut body = Body::new(&[], self.span);
        let init = match data {
            Data::Construct(arguments) => self.construct_global(&mut body, global, arguments).map(|()| Init::Construct),
            _ => self.lower_initializer(&mut body, data, self.decls()[global].ty),
        }?;
        self.module.initializers[global] = Some(Box::new(Initializer { body, init, span: self.span }));
        Ok(())
    }

    fn lower_initializer(&self, body: &mut Body, data: &Data, ty: Type) -> BuildResult<Init> {
        let decls = self.decls();
        let items = match (data, &decls[ty]) {
            (Data::Zero, _) => return Ok(Init::Zero),
            (Data::List(items), &TypeKind::Array(_, element)) => {
                items.iter().map(|item| self.lower_initializer(body, item, element)).collect()
            }
            (Data::List(items), &TypeKind::Class(class)) => {
                let mut fields =
                    decls.get_aggregate_fields(class, self.span).map_err(|error| self.wrap_diagnostic(error))?;
                let item = |item| {
                    fields.next().map_or(Ok(Init::Zero), |field| self.lower_initializer(body, item, decls[field].ty))
                };
                items.iter().map(item).collect::<BuildResult<_>>()
            }
            _ => return self.add_scalar_constant(body, self.classify_scalar(data)?, |_| ty).map(Init::Value),
        };
        items.map(Init::List)
    }

    fn classify_scalar(&self, data: &Data) -> BuildResult<ScalarData> {
        let constant = match *data {
            Data::Null | Data::MemberPointer(PtrMemCst::Null) => return Ok(ScalarData::Literal(Literal::Null)),
            Data::Int(value) => return Ok(ScalarData::Literal(Literal::Int(value))),
            Data::Float(value) => return Ok(ScalarData::Literal(Literal::Float(value, value as f32))),
            Data::Bool(value) => return Ok(ScalarData::Literal(Literal::Bool(value))),
            Data::String(ref text) => {
                return Ok(ScalarData::Literal(Literal::String(self.decls().strings.intern(text))));
            }
            Data::Function(function) => self.check_handle(&function).and(Ok(Constant::Function(function)))?,
            Data::Global(global) => self.check_handle(&global).and(Ok(Constant::Global(global)))?,
            Data::MemberPointer(member) => self.check_handle(&member).and(Ok(Constant::PtrMem(member)))?,
            Data::Zero | Data::List(_) | Data::Construct(_) => {
                return Err(self.create_error("a scalar is expected here, not an aggregate"));
            }
        };
        let ty = get_constant_type(self.decls(), constant)
            .ok_or_else(|| self.create_error("a member pointer needs a member"))?;
        Ok(ScalarData::Constant(constant, ty))
    }

    fn add_scalar_constant(
        &self,
        body: &mut Body,
        scalar: ScalarData,
        get_expected_type: impl Fn(Option<Literal>) -> Type,
    ) -> BuildResult<Value> {
        let decls = self.decls();
        let (constant, ty) = match scalar {
            ScalarData::Literal(literal) => {
                let ty = get_expected_type(Some(literal));
                (literal.coerce(decls, ty, self.span).map_err(|error| self.wrap_diagnostic(error))?, ty)
            }
            // A member pointer with an offset may point into any class, so it takes the expected type.
            ScalarData::Constant(constant @ Constant::PtrMem(_), _) if get_expected_type(None) != Type::ERROR => {
                (constant, get_expected_type(None))
            }
            ScalarData::Constant(constant, ty) => (constant, ty),
        };
        Ok(body.add_constant(constant, decls.types.value_form(ty)))
    }

    fn construct_global(&self, body: &mut Body, global: GlobalId, arguments: &[Data]) -> BuildResult {
        let (decls, span) = (self.decls(), self.span);
        let pointer = get_address_type(decls, decls[global].ty, Constness::Mutable);
        let object = Ok(ScalarData::Constant(Constant::Global(global), pointer));
        let scalars: Vec<ScalarData> = [object]
            .into_iter()
            .chain(arguments.iter().map(|data| self.classify_scalar(data)))
            .collect::<BuildResult<_>>()?;
        let operands: Vec<Operand> = (scalars.iter())
            .map(|scalar| match *scalar {
                ScalarData::Literal(literal) => Operand::Literal(literal),
                ScalarData::Constant(_, ty) => Operand::Value(ty),
            })
            .collect();
        let ctor = choose_constructor(decls, decls[global].ty, None, &operands[1..], span)
            .map_err(|error| self.wrap_diagnostic(error))?;
        let context = TypingContext {
            decls,
            function: None,
            op: Op::Construct(ctor),
            operands: &operands,
            annotation: Some(pointer),
            span,
        };
        context.infer_result_type().map_err(|error| self.wrap_diagnostic(error))?;
        let args = scalars.into_iter().enumerate().map(|(index, scalar)| {
            self.add_scalar_constant(body, scalar, |literal| {
                literal.map_or(Type::ERROR, |literal| context.infer_literal_type(index, literal))
            })
        });
        let args = args.collect::<BuildResult<Values>>()?;
        body.append(Body::ENTRY, context.op, pointer, &args, self.source_info());
        Ok(())
    }
}
