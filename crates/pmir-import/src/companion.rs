//! The C++ file that makes a C++ compiler emit inline functions and template members.

use std::fmt::Write;

use rustc_hash::FxHashMap;

/// When an entry is compiled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Offer {
    /// Unless a [`selection`] leaves it out.
    Always,
    /// Only if a [`selection`] names it: it instantiates a template, which may not compile.
    OnRequest,
}

/// C++ text that makes the compiler emit some symbols.
#[derive(Clone)]
pub struct Entry {
    symbols: Vec<String>,
    text: String,
    offer: Offer,
}

/// A function's type as C++ text.
pub struct CxxSignature {
    pub result: String,
    pub params: Vec<String>,
    pub variadic: bool,
    /// A method's, each after a space.
    pub qualifiers: String,
}

impl CxxSignature {
    fn function_type(&self) -> String {
        let dots = if !self.variadic {
            ""
        } else if self.params.is_empty() {
            "..."
        } else {
            ", ..."
        };
        format!("pmir_id<{}>({}{dots}){}", self.result, self.params.join(", "), self.qualifiers)
    }

    /// The parameters alone, as a function type.
    fn arguments(&self) -> String {
        format!("void({})", self.params.join(", "))
    }
}

impl Entry {
    fn new(symbol: &str, text: String, offer: Offer) -> Self {
        Self { symbols: vec![symbol.to_owned()], text, offer }
    }

    fn instantiation(symbol: &str, template: &str, arguments: String, offer: Offer) -> Self {
        Self::new(symbol, format!("template struct pmir_{template}<{arguments}>;"), offer)
    }

    /// Takes the address of a function or static member function.
    pub fn address(symbol: &str, signature: &CxxSignature, name: &str, offer: Offer) -> Self {
        Self::instantiation(symbol, "address", format!("{}, (&{name})", signature.function_type()), offer)
    }

    /// Takes the address of a method that is not virtual.
    pub fn method(symbol: &str, class: &str, signature: &CxxSignature, name: &str, offer: Offer) -> Self {
        Self::instantiation(symbol, "method", format!("{class}, {}, (&{name})", signature.function_type()), offer)
    }

    /// Takes the address of a public variable.
    pub fn variable(symbol: &str, name: &str, offer: Offer) -> Self {
        let keeper = identifier(symbol);
        let text = format!("__attribute__((used)) static auto &pmir_keep{keeper} = {name};");
        Self::new(symbol, text, offer)
    }

    /// Takes a variable's address where access is not checked. It must be a constant.
    pub fn protected_variable(symbol: &str, name: &str, offer: Offer) -> Self {
        Self::instantiation(symbol, "address", format!("decltype({name}), __builtin_addressof({name})"), offer)
    }

    /// Defines `symbol` as a reference to what another refers to. Nothing makes a compiler emit the original.
    pub fn reference(symbol: &str, name: &str) -> Self {
        Self::new(symbol, format!("extern \"C\" {{ __attribute__((weak)) auto &{symbol} = {name}; }}"), Offer::Always)
    }

    /// Calls a public virtual method without dispatch: its address would be only a slot.
    pub fn virtual_call(symbol: &str, class: &str, object: &str, cxx: &CxxSignature, name: &str, offer: Offer) -> Self {
        Self::call(
            symbol,
            &format!("PMIR_ANY(pmir_object).pmir_class::{name}"),
            &format!("{class}, {object}"),
            cxx,
            offer,
        )
    }

    /// Calls a friend that only argument-dependent lookup can find.
    pub fn hidden_friend(symbol: &str, signature: &CxxSignature, name: &str) -> Self {
        Self::call(symbol, name, "void, void", signature, Offer::OnRequest)
    }

    fn call(symbol: &str, callee: &str, object: &str, signature: &CxxSignature, offer: Offer) -> Self {
        let (name, arguments) = (format!("pmir_call{}", identifier(symbol)), signature.arguments());
        Self::new(symbol, format!("PMIR_CALL({name}, {callee}) template struct {name}<{object}, {arguments}>;"), offer)
    }

    /// Builds a complete object.
    pub fn construction(symbol: &str, class: &str, signature: &CxxSignature, offer: Offer) -> Self {
        Self::instantiation(symbol, "construction", format!("{class}, {}", signature.arguments()), offer)
    }

    /// Builds a base.
    pub fn base_construction(symbol: &str, class: &str, signature: &CxxSignature, offer: Offer) -> Self {
        Self::instantiation(symbol, "base_construction", format!("{class}, {}", signature.arguments()), offer)
    }

    /// Destroys a complete object. The deleting variant comes with that, or with the vtable.
    pub fn destruction(symbol: &str, deleting: Option<&str>, class: &str, offer: Offer) -> Self {
        let mut entry = Self::instantiation(symbol, "destruction", class.to_owned(), offer);
        entry.symbols.extend(deleting.map(str::to_owned));
        entry
    }

    /// Derives a class, whose destructor destroys the base and whose vtable holds its virtual methods, even private ones.
    pub fn subclass(symbol: &str, class: &str, offer: Offer) -> Self {
        Self::instantiation(symbol, "subclass", class.to_owned(), offer)
    }

    /// Defines `symbol` as a call of a `static` function, which has no visible symbol of its own.
    pub fn forwarder(symbol: &str, signature: &CxxSignature, name: &str, offer: Offer) -> Self {
        let each = |part: &dyn Fn(usize, &str) -> String| {
            signature.params.iter().enumerate().map(|(index, ty)| part(index, ty)).collect::<Vec<_>>().join(", ")
        };
        let params = each(&|index, ty| format!("pmir_id<{ty}> a{index}"));
        let arguments = each(&|index, _| format!("static_cast<decltype(a{index}) &&>(a{index})"));
        let result = &signature.result;
        let text = format!(
            "extern \"C\" __attribute__((weak)) pmir_id<{result}> {symbol}({params}) {{ return ({name})({arguments}); }}"
        );
        Self::new(symbol, text, offer)
    }

    /// Defines `symbol` as a construction, by default or from a `source`, that no constructor's own symbol does.
    pub fn wrapped_construction(symbol: &str, class: &str, source: Option<&str>, offer: Offer) -> Self {
        let (param, argument) = source.map_or(Default::default(), |ty| (format!(", pmir_id<{ty}> from"), "(from)"));
        let text = format!(
            "extern \"C\" __attribute__((weak)) void {symbol}(pmir_place *at{param}) {{ ::new (at) {class}{argument}; }}"
        );
        Self::new(symbol, text, offer)
    }
}

/// What makes a C++ compiler emit the inline functions and template members of an import.
#[derive(Default)]
pub struct Companion {
    entries: Vec<Entry>,
    indices: FxHashMap<String, usize>,
}

impl Companion {
    pub(crate) fn add(&mut self, entry: Entry) {
        // C++ allows each explicit instantiation only once.
        match self.indices.get(&entry.text) {
            Some(&index) => {
                let known = &mut self.entries[index];
                known.symbols.extend(entry.symbols);
                known.offer = known.offer.min(entry.offer);
            }
            None => {
                self.indices.insert(entry.text.clone(), self.entries.len());
                self.entries.push(entry);
            }
        }
    }

    /// Whether a file that holds `text` is some import's companion, or else empty.
    pub fn wrote(text: &[u8]) -> bool {
        text.is_empty() || String::from_utf8_lossy(text).contains("// Written by `pmir import`.")
    }

    /// The C++ file. `preamble` defines the import's macros and includes its headers.
    pub fn text(&self, preamble: &str) -> String {
        let mut text = format!("{INTRODUCTION}\n{}\n{preamble}\n", include_str!("companion.h"));
        for entry in &self.entries {
            let always = (entry.offer == Offer::Always).then(|| format!("!{SELECTED}"));
            let conditions: Vec<_> = always.into_iter().chain(entry.symbols.iter().map(|it| want(it))).collect();
            _ = writeln!(text, "#if {}\n{}\n#endif", conditions.join(" || "), entry.text);
        }
        text
    }
}

const INTRODUCTION: &str = "\
// Written by `pmir import`. It makes the C++ compiler emit inline functions and template members.
// `pmir run` and `pmir build` select those that the program uses. Compiled by itself, it emits the inline functions;
// add -DPMIR_WANT_<symbol> for each template member.
";
const SELECTED: &str = "PMIR_SELECTED";

fn want(symbol: &str) -> String {
    format!("PMIR_WANT_{}", identifier(symbol))
}

fn identifier(symbol: &str) -> String {
    symbol.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// A C++ header that makes any companion file emit just those of `symbols` that it can, if it is included first.
pub fn selection<'a>(symbols: impl IntoIterator<Item = &'a str>) -> String {
    let macros = std::iter::once(SELECTED.to_owned()).chain(symbols.into_iter().map(want));
    macros.map(|name| format!("#define {name} 1\n")).collect()
}
