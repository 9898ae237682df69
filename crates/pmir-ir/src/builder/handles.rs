//! Validates that a handle belongs to the module, before it is used as an index.

use crate::*;

/// A handle, or a value that contains handles.
pub(super) trait Handle {
    /// Whether `decls` issued every handle in `self`.
    fn belongs_to(&self, decls: &Decls) -> bool;
}

macro_rules! handles {
    ($($handle:ty => $table:ident,)*) => {$(
        impl Handle for $handle {
            fn belongs_to(&self, decls: &Decls) -> bool {
                decls.$table.is_valid(*self)
            }
        }
    )*};
}

handles! {
    ClassId => classes,
    FieldId => fields,
    FuncId => functions,
    GlobalId => globals,
}

impl Handle for Type {
    fn belongs_to(&self, decls: &Decls) -> bool {
        *self != Type::ERROR && decls.types.contains(*self)
    }
}

impl<T: Handle> Handle for Option<T> {
    fn belongs_to(&self, decls: &Decls) -> bool {
        self.as_ref().is_none_or(|handle| handle.belongs_to(decls))
    }
}

impl<A: Handle, B: Handle> Handle for (A, B) {
    fn belongs_to(&self, decls: &Decls) -> bool {
        self.0.belongs_to(decls) && self.1.belongs_to(decls)
    }
}

impl Handle for Signature {
    fn belongs_to(&self, decls: &Decls) -> bool {
        self.params.iter().chain([&self.result]).all(|ty| ty.belongs_to(decls))
    }
}

impl Handle for PtrMemCst {
    fn belongs_to(&self, decls: &Decls) -> bool {
        match self {
            PtrMemCst::Null => true,
            PtrMemCst::OwnField(field) | PtrMemCst::Field(field, _) => field.belongs_to(decls),
            PtrMemCst::Method(method, _) => method.belongs_to(decls),
        }
    }
}

impl Handle for Op {
    fn belongs_to(&self, decls: &Decls) -> bool {
        use Op::*;
        match *self {
            SizeOf(ty) | AlignOf(ty) | Alloca(ty) => ty.belongs_to(decls),
            BaseOffset(derived, base) => (derived, base).belongs_to(decls),
            Field(field) | LoadBits(field) | StoreBits(field) => field.belongs_to(decls),
            Call(callee) | VCall(callee) | InitBase(callee) | Delegate(callee) => callee.belongs_to(decls),
            Construct(ctor) | New(ctor) => ctor.belongs_to(decls),
            InitField(field, ctor) => (field, ctor).belongs_to(decls),
            GuardAcquire(global) | GuardRelease(global) | GuardAbort(global) => global.belongs_to(decls),
            Throw(ty, ctor) => (ty, ctor).belongs_to(decls),
            // `emit` rejects a constant, and the methods that create one check its handles.
            Const(_) => true,
            Binary(_) | Unary(_) | Compare(_) | Overflows(_) | Atomic(_) | Param | Thrown | Select | Convert
            | Bitcast | Load | Store | Index | Element | Offset | Copy | Zero | MemCopy | MemMove | MemSet
            | VolatileLoad | VolatileStore | AtomicLoad | AtomicStore | AtomicCas | Fence | VaStart | VaArg
            | Upcast | Downcast | DynCast | TypeId | Launder | PtrMemPlus | PtrMemRef | CallIndirect | SetVptrs
            | Built | Vptr | PtrMemWord | PtrMemOffset | Cold | Readable | BeginCatch | Jump | Branch | Switch
            | Return | Trap | Unreachable | Catch | Resume | Terminate | NewArray | Destroy | DestroyExact
            | DestroyAtExit | Delete | DeleteArray | IsComplete | EndCatch | Rethrow => true,
        }
    }
}
