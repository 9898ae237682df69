//! Links a [`Linker`]'s inputs without the module, as a shared library that the JIT or the interpreter loads.

use std::ffi::OsString;
use std::path::PathBuf;

use object::Object;
use pmir_system::TemporaryDirectory;

use super::symbols::ElfSymbols;
use super::{Linker, create_temporary_directory, read_file, write_file};
use crate::{Module, Result, Target};

const LIBRARY_NAME: &str = "companion.so";

/// A linker's inputs as a shared library for the JIT or the interpreter. Dropping it removes the file.
pub struct Companion {
    directory: TemporaryDirectory,
    required_symbols: Vec<String>,
}

impl Companion {
    /// Returns the path of the shared library.
    pub fn path(&self) -> PathBuf {
        self.directory.path().join(LIBRARY_NAME)
    }

    /// Returns the module's symbols that the library uses. The interpreter can load it only if there are none.
    pub fn required_symbols(&self) -> &[String] {
        &self.required_symbols
    }
}

impl Linker {
    /// Links the inputs alone, including the archive members that the module's `object` needs.
    pub fn link_companion(&self, object: &[u8]) -> Result<Companion> {
        self.link_companion_with_stub(object, None)
    }

    /// As [`Linker::link_companion`], but only for the JIT. The initialisers of the library and of the module then run
    /// in the same order as in an executable.
    pub fn link_jit_companion(&self, object: &[u8]) -> Result<Companion> {
        let has_startup = object::File::parse(object).is_ok_and(|file| file.section_by_name(".init_array").is_some());
        // The JIT runs the module's initialisers last, which is correct unless an input follows the module.
        if !has_startup || self.partition_inputs().after_module.is_empty() {
            return self.link_companion(object);
        }
        let symbol = pmir_codegen::Jit::RUN_STARTUP_SYMBOL;
        let text = format!("fn @{symbol}()\n#[internal, startup] fn @start_module() {{ call @{symbol}(); return }}");
        let stub = Module::parse("startup.pmir", &text)?.check(Target::host())?.object()?;
        self.link_companion_with_stub(object, Some(&stub))
    }

    /// `module_stub` is an object that takes the module's position in the link order.
    fn link_companion_with_stub(&self, object: &[u8], module_stub: Option<&[u8]>) -> Result<Companion> {
        let directory = create_temporary_directory()?;
        let module = ElfSymbols::parse(object)?;
        let mut command = self.create_command(&directory);
        command.args(["-shared", "-Wl,--no-as-needed"]);
        // The linker extracts an archive member only for an undefined symbol, so `-u` names each of the module's.
        let to_flag = |symbol: &String| format!("-u \"{}\"\n", symbol.replace('\\', "\\\\").replace('"', "\\\""));
        let undefined_flags: String = module.undefined.iter().map(to_flag).collect();
        let mut response_file = OsString::from("@");
        response_file.push(write_file(&directory, "undefined.rsp", undefined_flags.as_bytes())?);
        command.arg(response_file);

        let stub_path = module_stub.map(|stub| write_file(&directory, "startup.o", stub)).transpose()?;
        let library_path = directory.path().join(LIBRARY_NAME);
        self.run_driver(&mut command, stub_path.as_ref(), object, &directory, &library_path)?;

        let library = ElfSymbols::parse(&read_file(&library_path)?)?;
        let shared_variables = library.variables.intersection(&module.variables);
        let required_symbols =
            library.undefined.intersection(&module.defined).chain(shared_variables).cloned().collect();
        Ok(Companion { directory, required_symbols })
    }
}
