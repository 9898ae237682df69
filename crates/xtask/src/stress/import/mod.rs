//! `cargo xtask stress import`: imports real libraries, and compares the result with Clang and with the libraries'
//! binaries.

mod layouts;
mod vtables;

use std::path::Path;

use pmir_abi::{AbiTables, Target};
use pmir_ir::SourceMap;
use pmir_test_support::{Pmir, Result, RunCommand, Tool};

use crate::bench::comparison::check_selection;
use crate::measure::measure_minimum;

/// A Debian library.
struct Library {
    name: &'static str,
    package: &'static str,
    /// The headers to import, relative to the include path.
    headers: &'static [&'static str],
    flags: &'static [&'static str],
    /// The shared libraries, relative to the system's library directory.
    binaries: &'static [&'static str],
}

#[rustfmt::skip]
const LIBRARIES: &[Library] = &[
    Library {
        name: "qt", package: "qt6-base-dev", headers: &["QtCore/QtCore"],
        flags: &["-I/usr/include/x86_64-linux-gnu/qt6", "-fPIC"], binaries: &["libQt6Core.so"],
    },
    Library {
        name: "llvm", package: "llvm-22-dev",
        headers: &[
            "llvm/IR/Module.h", "llvm/IR/IRBuilder.h", "llvm/IR/Verifier.h", "llvm/IR/PassManager.h",
            "llvm/IR/LegacyPassManager.h", "llvm/IR/DIBuilder.h", "llvm/IR/DiagnosticInfo.h", "llvm/IR/Dominators.h",
            "llvm/IR/IntrinsicInst.h",
        ],
        flags: &["-I/usr/lib/llvm-22/include"], binaries: &["libLLVM-22.so"],
    },
    Library {
        name: "xerces", package: "libxerces-c-dev",
        headers: &[
            "xercesc/parsers/XercesDOMParser.hpp", "xercesc/parsers/SAX2XMLReaderImpl.hpp", "xercesc/dom/DOM.hpp",
            "xercesc/parsers/DOMLSParserImpl.hpp", "xercesc/sax2/DefaultHandler.hpp", "xercesc/util/PlatformUtils.hpp",
        ],
        flags: &[], binaries: &["libxerces-c.so"],
    },
    Library {
        name: "poco", package: "libpoco-dev",
        headers: &[
            "Poco/Logger.h", "Poco/FileStream.h", "Poco/DeflatingStream.h", "Poco/TaskManager.h", "Poco/AsyncChannel.h",
            "Poco/Net/HTTPServer.h", "Poco/Net/HTTPClientSession.h", "Poco/Net/SocketStream.h", "Poco/Net/NetException.h",
        ],
        flags: &[], binaries: &["libPocoFoundation.so", "libPocoNet.so"],
    },
    Library {
        name: "bullet", package: "libbullet-dev", headers: &["btBulletDynamicsCommon.h"], flags: &["-I/usr/include/bullet"],
        binaries: &["libBulletDynamics.so", "libBulletCollision.so", "libLinearMath.so"],
    },
    Library {
        name: "crypto++", package: "libcrypto++-dev",
        headers: &["cryptopp/aes.h", "cryptopp/modes.h", "cryptopp/rsa.h", "cryptopp/sha.h", "cryptopp/files.h", "cryptopp/eccrypto.h"],
        flags: &[], binaries: &["libcrypto++.so"],
    },
    Library {
        name: "icu", package: "libicu-dev",
        headers: &["unicode/smpdtfmt.h", "unicode/gregocal.h", "unicode/regex.h", "unicode/tblcoll.h", "unicode/decimfmt.h", "unicode/rbbi.h"],
        flags: &[], binaries: &["libicuuc.so", "libicui18n.so"],
    },
    Library {
        name: "libstdc++", package: "g++", headers: &["fstream", "sstream", "locale", "future", "regex", "filesystem"],
        flags: &[], binaries: &["libstdc++.so.6"],
    },
];

/// Imports Debian's C++ libraries, and checks layouts, vtables and time.
#[derive(clap::Args)]
pub struct Args {
    /// The libraries to import [default: all]
    names: Vec<String>,
    /// Also compile each companion file with g++ and Clang, which takes minutes.
    #[arg(long)]
    companions: bool,
    /// Report the minimum CPU time over this many runs
    #[arg(long, default_value_t = 3)]
    runs: usize,
}

/// The maximum ratio of an import's CPU time to that of `clang -fsyntax-only`.
const MAX_TIME_RATIO: f64 = 2.0;

/// Prints a table row for each library, and returns an error if any check fails.
pub fn run_command(args: &Args) -> Result {
    let known_names: Vec<_> = LIBRARIES.iter().map(|library| library.name).collect();
    check_selection("library", &args.names, &known_names)?;
    let pmir = Pmir::locate()?;
    println!("| Library | Classes | Asserted | Vtables | Words | Unnamed | Import | Clang | Ratio |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    let mut failures = Vec::new();
    for library in
        LIBRARIES.iter().filter(|library| args.names.is_empty() || args.names.iter().any(|name| name == library.name))
    {
        let library_failures = check_library(args, &pmir, library).unwrap_or_else(|error| vec![error.to_string()]);
        failures.extend(library_failures.into_iter().map(|failure| format!("{}: {failure}", library.name)));
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

/// Imports `library`, prints its table row, and returns the differences that were found.
fn check_library(args: &Args, pmir: &Pmir, library: &Library) -> Result<Vec<String>> {
    let directory = Path::new("/usr/lib").join(Target::host().name());
    let binaries: Vec<_> = library.binaries.iter().map(|name| directory.join(name)).collect();
    if !binaries.iter().all(|binary| binary.exists()) {
        return Err(format!("install {}", library.package).into());
    }
    let scratch = tempfile::tempdir()?;
    let (output, source) = (scratch.path().join("library.pmir"), scratch.path().join("headers.cpp"));
    let includes: String = library.headers.iter().map(|header| format!("#include <{header}>\n")).collect();
    std::fs::write(&source, &includes)?;
    let create_compiler_command = |tool: Tool| {
        let mut command = tool.create_command();
        command.args(["-std=gnu++17", "-w"]).args(library.flags);
        command
    };

    let mut import = pmir.create_command("import");
    import.args(library.headers).arg("--quiet").arg("-o").arg(&output).arg("--").args(library.flags);
    let import_seconds = measure_minimum(&mut import, args.runs)?.cpu.as_secs_f64();
    let clang_seconds =
        measure_minimum(create_compiler_command(Tool::Clang).arg("-fsyntax-only").arg(&source), args.runs)?
            .cpu
            .as_secs_f64();
    pmir.create_command("check").arg(&output).read_stdout()?;

    let text = std::fs::read_to_string(&output)?;
    let mut failures: Vec<_> =
        text.lines().filter(|line| line.contains(", where Clang has ")).map(String::from).collect();
    let mut sources = SourceMap::default();
    sources.add("library.pmir", text).map_err(|_| "the import is too large")?;
    let (module, _) = pmir_text::parse(sources);
    let tables = AbiTables::new(&module.decls, Target::host()).map_err(|errors| errors[0].message.clone())?;
    let abi = tables.view(&module.decls);
    let asserted_count =
        layouts::check_layouts(abi, &includes, &source, create_compiler_command(Tool::Clang), &mut failures)?;
    let counts = vtables::check_vtables(abi, &binaries, &mut failures)?;
    println!(
        "| {} | {} | {asserted_count} | {} | {} | {} | {import_seconds:.2} s | {clang_seconds:.2} s | {:.2} |",
        library.name,
        abi.class_order.len(),
        counts.vtable_count,
        counts.word_count,
        counts.unexported_count,
        import_seconds / clang_seconds
    );
    if import_seconds > MAX_TIME_RATIO * clang_seconds {
        failures.push(format!("the import takes more than {MAX_TIME_RATIO} times as long as Clang"));
    }
    if args.companions {
        let (companion, object) = (output.with_extension("pmir.cpp"), scratch.path().join("companion.o"));
        for tool in [Tool::Gxx, Tool::Clang] {
            create_compiler_command(tool).arg("-c").arg(&companion).arg("-o").arg(&object).read_stdout()?;
        }
    }
    Ok(failures)
}
