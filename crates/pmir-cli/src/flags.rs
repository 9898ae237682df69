//! Groups of flags that several subcommands take.

use std::ffi::OsString;
use std::path::PathBuf;

use pmir::{Level, Linker, Options, Scope, Target};

/// The `--target` flag.
#[derive(clap::Args)]
pub struct TargetFlag {
    /// x86_64-linux-gnu or aarch64-linux-gnu [default: the host]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<Target>,
}

impl TargetFlag {
    pub fn get_target(&self) -> Target {
        self.target.unwrap_or(Target::host())
    }
}

fn parse_level(text: &str) -> Result<Level, &'static str> {
    match text {
        "0" | "g" => Ok(Level::O0),
        "1" | "2" | "3" | "s" | "z" => Ok(Level::O2),
        _ => Err("the levels are -O0 and -O2; -O1 and -O3 mean -O2"),
    }
}

/// The flags that become [`Options`].
#[derive(clap::Args)]
#[command(next_help_heading = "Compiling")]
pub struct CompileFlags {
    /// 0 compiles fastest, 2 optimises; 1 and 3 mean 2, which `run` and `build` use by default
    #[arg(short = 'O', value_name = "LEVEL", value_parser = parse_level)]
    pub level: Option<Level>,
    #[command(flatten)]
    pub target: TargetFlag,
    /// Emit DWARF line tables
    #[arg(short = 'g')]
    debug_info: bool,
    /// Verify the module after every pass
    #[arg(long)]
    verify_each: bool,
    /// Run only the first N optional passes, to bisect a miscompilation
    #[arg(long, value_name = "N")]
    pass_limit: Option<usize>,
}

impl CompileFlags {
    pub fn to_options(&self, scope: Scope) -> Options {
        let &Self { debug_info, verify_each, pass_limit, .. } = self;
        let level = self.level.unwrap_or(Level::O2);
        Options { target: self.target.get_target(), level, scope, debug_info, verify_each, pass_limit }
    }
}

/// The flags for the C++ driver.
#[derive(clap::Args)]
#[command(next_help_heading = "Linking and C++ inputs")]
pub struct LinkFlags {
    /// Link with the library libLIB
    #[arg(short = 'l', value_name = "LIB")]
    libraries: Vec<String>,
    /// Add DIR to the library search path
    #[arg(short = 'L', value_name = "DIR")]
    library_dirs: Vec<PathBuf>,
    /// Add DIR to the C++ include path
    #[arg(short = 'I', value_name = "DIR")]
    include_dirs: Vec<OsString>,
    /// Define a macro in C++ inputs
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    defines: Vec<OsString>,
    /// The language standard of C++ inputs [default: gnu++17]
    #[arg(long, value_name = "STANDARD")]
    std: Option<OsString>,
    /// Pass a -W flag to the C++ driver, as in -Wl,-rpath,DIR
    #[arg(short = 'W', value_name = "l,FLAG")]
    w_flags: Vec<OsString>,
    /// Pass any flag to the C++ driver
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    cxx_flag: Vec<OsString>,
    /// The C++ driver that compiles and links [default: c++, or TRIPLE-g++ for the other target]
    #[arg(long, value_name = "PROGRAM")]
    linker: Option<PathBuf>,
}

impl LinkFlags {
    /// Creates a linker for `inputs`. C++ inputs get the module's optimisation level and debug setting.
    pub fn create_linker(&self, inputs: Vec<PathBuf>, compile: &CompileFlags) -> Linker {
        let mut linker = Linker::new(compile.target.get_target());
        linker.flags.push(format!("-{:?}", compile.level.unwrap_or(Level::O2)).into());
        if compile.debug_info {
            linker.flags.push("-g".into());
        }
        let flags = [
            ("-I", self.include_dirs.as_slice()),
            ("-D", &self.defines),
            ("-std=", self.std.as_slice()),
            ("-W", &self.w_flags),
            ("", &self.cxx_flag),
        ];
        for (prefix, values) in flags {
            linker.flags.extend(values.iter().map(|value| [prefix.as_ref(), value.as_os_str()].into_iter().collect()));
        }
        let driver = self.linker.clone().unwrap_or(linker.driver);
        Linker { driver, inputs, libraries: self.libraries.clone(), library_dirs: self.library_dirs.clone(), ..linker }
    }

    /// Returns whether the flags may link additional code into the program.
    pub fn may_add_code(&self) -> bool {
        !(self.libraries.is_empty() && self.w_flags.is_empty() && self.cxx_flag.is_empty())
    }
}
