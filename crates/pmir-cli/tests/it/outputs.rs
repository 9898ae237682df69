//! No output overwrites an input, files are replaced atomically, and write errors are reported.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::common::{RunCommand, Scratch, Tool, has_tools};

const PROGRAM: &str = "fn @main() -> i32 { return 0 }\n";

#[track_caller]
fn assert_input_is_protected(scratch: &Scratch, script: &str, input: &str) {
    let original = fs::read(scratch.path(input)).unwrap();
    let message = scratch.shell(script).assert_exit_code(1);
    assert!(message.contains("is also an input"), "{script}: {message}");
    assert_eq!(fs::read(scratch.path(input)).unwrap(), original, "{script}");
}

#[test]
fn no_path_to_an_input_is_overwritten() {
    let scratch = Scratch::default();
    let input = scratch.write("main.pmir", PROGRAM);
    fs::hard_link(&input, scratch.path("hard_link")).unwrap();
    symlink("main.pmir", scratch.path("symbolic_link")).unwrap();
    for command in ["opt -o", "opt --html", "build -o", "build -c -o", "build -S -o", "layout -o"] {
        for operands in [
            "./main.pmir main.pmir",
            "hard_link main.pmir",
            "symbolic_link main.pmir",
            "main.pmir - < main.pmir",
            "main.pmir /dev/stdin < main.pmir",
            "- main.pmir >> main.pmir",
            "/dev/stdout main.pmir >> main.pmir",
        ] {
            assert_input_is_protected(&scratch, &format!("$PMIR {command} {operands}"), "main.pmir");
        }
    }
    scratch.write("check.sh", "grep -q main $1");
    assert_input_is_protected(&scratch, "$PMIR reduce main.pmir -o check.sh -- sh check.sh", "check.sh");
    assert_input_is_protected(&scratch, "$PMIR reduce - -o main.pmir -- sh check.sh < main.pmir", "main.pmir");
}

#[test]
fn a_link_overwrites_no_header_or_library_that_it_reads() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("main.pmir", PROGRAM);
    scratch.write("a b.h", "int value;\n");
    scratch.write("library.cpp", "#include \"a b.h\"\n");
    assert_input_is_protected(&scratch, "$PMIR build main.pmir library.cpp -o library.cpp", "library.cpp");
    assert_input_is_protected(&scratch, "$PMIR build main.pmir library.cpp -o 'a b.h'", "a b.h");
    for _ in 0..2 {
        scratch.shell("$PMIR build --shared main.pmir -Wl,-soname,libmain.so -o libmain.so").assert_success();
    }
    assert_input_is_protected(&scratch, "$PMIR build --shared main.pmir -L. -lmain -o libmain.so", "libmain.so");
}

#[test]
fn an_import_overwrites_no_included_header() {
    if !has_tools(&[Tool::Libclang]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("inner.h", "struct Inner { int value; };\n");
    scratch.write("outer.h", "#include \"inner.h\"\nstruct Outer : Inner {};\n");
    scratch.write("prefix.h", "#define PREFIX\n");
    assert_input_is_protected(&scratch, "$PMIR import outer.h -o inner.h", "inner.h");
    assert_input_is_protected(&scratch, "$PMIR import outer.h --companion inner.h", "inner.h");
    assert_input_is_protected(&scratch, "$PMIR layout outer.h -o inner.h", "inner.h");
    assert_input_is_protected(&scratch, "$PMIR import outer.h -o prefix.h -- -include prefix.h", "prefix.h");
    assert!(
        scratch
            .shell("$PMIR import outer.h -o out --companion ./out")
            .assert_exit_code(1)
            .contains("would both be written")
    );
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_symbolic_links() {
    let scratch = Scratch::default();
    scratch.write("main.pmir", PROGRAM);
    let test = scratch.write("real", format!("// EXPECT: @main() == 1\n// NOT-ON: linked: speed\n{PROGRAM}"));
    fs::set_permissions(&test, Permissions::from_mode(0o750)).unwrap();
    symlink("real", scratch.path("test.pmir")).unwrap();
    symlink("created", scratch.path("dangling")).unwrap();
    scratch.shell("$PMIR test --bless test.pmir && $PMIR opt main.pmir -o dangling").assert_success();
    assert!(scratch.path("test.pmir").is_symlink() && scratch.path("dangling").is_symlink());
    assert!(scratch.read("real").starts_with("// EXPECT: @main() == 0\n") && scratch.read("created").contains("@main"));
    assert_eq!(fs::metadata(test).unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn a_descriptor_is_written_at_its_offset() {
    let scratch = Scratch::default();
    scratch.write("main.pmir", "fn @f()\n");
    for path in ["/dev/stdout", "/dev/fd/3"] {
        scratch
            .shell(&format!("{{ echo first; $PMIR opt main.pmir -o {path} 3>&1; echo last; }} > log"))
            .assert_success();
        assert_eq!(scratch.read("log"), "first\nfn @f()\nlast\n");
    }
}

#[test]
fn a_failed_bless_leaves_the_test_unchanged() {
    let scratch = Scratch::default();
    let text = format!("// EXPECT: @main() == 1\n// NOT-ON: linked: speed\n{PROGRAM}{}", "// padding\n".repeat(30_000));
    scratch.write("test.pmir", &text);
    scratch.shell("trap '' XFSZ; ulimit -f 256; $PMIR test --bless test.pmir").assert_exit_code(1);
    assert_eq!(scratch.read("test.pmir"), text);
    assert_eq!(fs::read_dir(scratch.dir()).unwrap().count(), 1);
}

#[test]
fn bless_keeps_an_edit_that_was_made_during_the_run() {
    let scratch = Scratch::default();
    let text = format!("// RUN: echo >> %s\n// EXPECT: @main() == 1\n// NOT-ON: linked: speed\n{PROGRAM}");
    scratch.write("test.pmir", &text);
    scratch.shell("$PMIR test --bless test.pmir").assert_exit_code(1);
    assert_eq!(scratch.read("test.pmir"), text + "\n");
}

#[test]
fn every_write_error_exits_with_status_1() {
    let scratch = Scratch::default();
    scratch.write("main.pmir", format!("// RUN: true\n{PROGRAM}"));
    for arguments in [
        "--help",
        "--version",
        "man",
        "completions bash",
        "opt main.pmir",
        "build -S -o - main.pmir",
        "test main.pmir",
        "run main.pmir --call '@main()'",
        "run main.pmir --call '@main()' --engine interp",
    ] {
        for redirection in ["> /dev/full", ">&-"] {
            let message = scratch.shell(&format!("$PMIR {arguments} {redirection}")).assert_exit_code(1);
            assert!(message.contains("cannot write to standard output"), "{arguments} {redirection}: {message}");
        }
    }
    for arguments in ["check missing.pmir", "run main.pmir --time-passes", "opt -O2 main.pmir --print-after all"] {
        for redirection in ["2> /dev/full", "2>&-"] {
            scratch.shell(&format!("$PMIR {arguments} {redirection}")).assert_exit_code(1);
        }
    }
    assert!(scratch.shell("$PMIR check - <&-").assert_exit_code(1).contains("cannot read <stdin>"));
}
