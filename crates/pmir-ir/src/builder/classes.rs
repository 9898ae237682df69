//! The declaration of classes and their members. The C++ rules are checked later, by [`complete_classes`].

use super::{BuildResult, ModuleBuilder};
use crate::*;

impl ModuleBuilder {
    /// Declares a class, initially without bases or members.
    pub fn class(&mut self, name: &str) -> BuildResult<ClassId> {
        self.class_of_kind(name, ClassKind::Class)
    }

    /// Declares a class, a union or an incomplete class.
    pub fn class_of_kind(&mut self, name: &str, kind: ClassKind) -> BuildResult<ClassId> {
        self.check_classes_mutable()?;
        let path = self.reserve_type_name(name)?;
        let class = self.module.decls.add_class(path, self.span);
        self.module.decls.classes[class].kind = kind;
        Ok(class)
    }

    /// Returns the type of an object of `class`.
    pub fn class_type(&self, class: ClassId) -> BuildResult<Type> {
        self.check_handle(&class).map(|()| self.decls()[class].ty)
    }

    /// Returns the pointer type `*class`.
    pub fn class_pointer(&self, class: ClassId) -> BuildResult<Type> {
        self.check_handle(&class).map(|()| self.decls().class_pointer(class))
    }

    /// Appends `base` to the direct bases of `class`, as a non-virtual base.
    pub fn base(&mut self, class: ClassId, base: ClassId, access: Access) -> BuildResult {
        self.add_base(class, Base { class: base, is_virtual: false, access, span: self.span })
    }

    /// Appends `base` to the direct bases of `class`, as a virtual base.
    pub fn virtual_base(&mut self, class: ClassId, base: ClassId, access: Access) -> BuildResult {
        self.add_base(class, Base { class: base, is_virtual: true, access, span: self.span })
    }

    /// Appends a non-static data member to `class`.
    pub fn field(&mut self, class: ClassId, name: &str, ty: Type) -> BuildResult<FieldId> {
        self.add_field(class, Some(name), ty, None)
    }

    /// Appends a bit-field of `width` bits to `class`. One without a `name` is padding.
    pub fn bit_field(&mut self, class: ClassId, name: Option<&str>, ty: Type, width: u32) -> BuildResult<FieldId> {
        self.add_field(class, name, ty, Some(width))
    }

    /// Declares a static data member of `class`. It is external unless it is [initialised](Self::initialize).
    pub fn static_field(
        &mut self,
        class: ClassId,
        name: &str,
        ty: Type,
        constness: Constness,
    ) -> BuildResult<GlobalId> {
        self.check_handle(&ty)?;
        let name = self.qualify_member_name(class, name)?;
        let global = self.add_global(name, Some(class), ty, constness);
        self.module.decls.classes[class].statics.push(global);
        Ok(global)
    }

    /// Declares a method of `class`. `signature` excludes `this`. A method that overrides a virtual method is virtual,
    /// regardless of `dispatch`.
    pub fn method(
        &mut self,
        class: ClassId,
        name: &str,
        signature: Signature,
        dispatch: Dispatch,
    ) -> BuildResult<FuncId> {
        self.add_function(class, FunctionKind::Method(class), name, signature, dispatch)
    }

    /// Declares a static member function of `class`.
    pub fn static_method(&mut self, class: ClassId, name: &str, signature: Signature) -> BuildResult<FuncId> {
        self.add_function(class, FunctionKind::Static(class), name, signature, Dispatch::Direct)
    }

    /// Declares a constructor of `class`. `params` excludes `this`.
    pub fn ctor(&mut self, class: ClassId, params: &[Type]) -> BuildResult<FuncId> {
        self.add_function(
            class,
            FunctionKind::Ctor(class),
            "ctor",
            Signature::new(params, Type::VOID),
            Dispatch::Direct,
        )
    }

    /// Adds the destructor, which is `noexcept` unless marked [`Throws`](super::Attribute::Throws).
    pub fn dtor(&mut self, class: ClassId, dispatch: Dispatch) -> BuildResult<FuncId> {
        let dtor =
            self.add_function(class, FunctionKind::Dtor(class), "dtor", Signature::new([], Type::VOID), dispatch)?;
        self.module.decls.functions[dtor].attributes.noexcept = true;
        Ok(dtor)
    }

    fn check_accepts_members(&self, class: ClassId) -> BuildResult {
        self.check_handle(&class)?;
        self.check_classes_mutable()?;
        match self.decls()[class].kind {
            ClassKind::Incomplete => {
                Err(self
                    .create_error(format!("`{}` is incomplete, and has no members", self.decls().class_name(class))))
            }
            ClassKind::Class | ClassKind::Union => Ok(()),
        }
    }

    fn qualify_member_name(&self, class: ClassId, name: &str) -> BuildResult<ItemName> {
        self.check_accepts_members(class)?;
        let mut path = self.decls()[class].path.clone();
        path.push(self.intern_name(name)?);
        Ok(ItemName::Cxx(path))
    }

    fn add_base(&mut self, class: ClassId, base: Base) -> BuildResult {
        self.check_accepts_members(class)?;
        self.check_handle(&base.class)?;
        self.module.decls.classes[class].bases.push(base);
        Ok(())
    }

    fn add_field(
        &mut self,
        class: ClassId,
        name: Option<&str>,
        ty: Type,
        bit_width: Option<u32>,
    ) -> BuildResult<FieldId> {
        self.check_accepts_members(class)?;
        self.check_handle(&ty)?;
        let name = name.map(|name| self.intern_name(name)).transpose()?;
        let decls = &mut self.module.decls;
        let field = decls.fields.push(Field {
            class,
            name,
            ty,
            bit_width,
            attributes: FieldAttributes::default(),
            span: self.span,
        });
        decls.classes[class].fields.push(field);
        Ok(field)
    }

    fn add_function(
        &mut self,
        class: ClassId,
        kind: FunctionKind,
        name: &str,
        signature: Signature,
        dispatch: Dispatch,
    ) -> BuildResult<FuncId> {
        let (name, ty) = (self.qualify_member_name(class, name)?, self.function_type(signature)?);
        let decls = &mut self.module.decls;
        let function = decls.functions.push(Function { dispatch, ..Function::new(name, kind, ty, self.span) });
        decls.classes[class].functions.push(function);
        Ok(function)
    }
}
