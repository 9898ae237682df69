//! Tests the output files and errors of `pmir import`, and its handling of unusual declarations.

use crate::common::{RunCommand, Scratch, Tool, has_tools};

/// Imports `header`, checks the result with `pmir check`, and returns it.
fn import_header(header: &str, clang_args: &[&str]) -> String {
    let scratch = Scratch::default();
    scratch.write("a.h", header);
    scratch.pmir("import").args(["a.h", "-o", "a.pmir", "--"]).args(clang_args).assert_success();
    scratch.pmir("check").arg("a.pmir").assert_success();
    scratch.read("a.pmir")
}

#[track_caller]
fn assert_contains_all(text: &str, substrings: &[&str]) {
    for substring in substrings {
        assert!(text.contains(substring), "no `{substring}` in:\n{text}");
    }
}

#[test]
fn a_missing_or_old_libclang_names_the_package() {
    let scratch = Scratch::default();
    for (library, problem) in [("no/such/libclang.so", "cannot load libclang"), ("libc.so.6", "is too old")] {
        let error = scratch.pmir("import").arg("a.h").env("LIBCLANG_PATH", library).assert_exit_code(1);
        assert_contains_all(&error, &[problem, "libclang-22-dev"]);
    }
}

#[test]
fn invalid_headers_and_arguments_leave_the_output_unchanged() {
    if !has_tools(&[Tool::Libclang]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("bad.h", "\u{feff}struct A {};\r\nmissing b;");
    scratch.write("open.h", "namespace n {");
    scratch.write("good.h", "int f();");
    scratch.write("out.pmir", "older");
    for (arguments, message) in [
        (&["bad.h"][..], "bad.h:2:1"),
        (&["open.h"], "ends inside a declaration"),
        (&["absent.h"], "'absent.h' file not found"),
        (&["good.h", "--", "--bogus"], "unknown argument: '--bogus'"),
        (&["good.h", "--", "-fshort-wchar"], "another ABI"),
        (&["good.h", "--companion", "good.h"], "is also an input"),
    ] {
        assert_contains_all(
            &scratch.pmir("import").args(["-o", "out.pmir"]).args(arguments).assert_exit_code(1),
            &[message],
        );
        assert_eq!(scratch.read("out.pmir"), "older");
    }
}

#[test]
fn companion_does_not_overwrite_a_user_file() {
    if !has_tools(&[Tool::Libclang]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("widget.h", "int size();");
    scratch.write("widget.cpp", "int size() { return 1; }");
    assert_contains_all(
        &scratch.pmir("import").args(["widget.h", "-o", "widget"]).assert_exit_code(1),
        &["--companion"],
    );
    assert_eq!(scratch.read("widget.cpp"), "int size() { return 1; }");
    for _ in 0..2 {
        scratch.pmir("import").args(["widget.h", "-o", "widget.pmir"]).assert_success();
    }
}

#[test]
fn static_functions_of_two_headers_get_two_symbols() {
    if has_tools(&[Tool::Libclang]) {
        let [first, second] =
            [1, 2].map(|n| import_header(&format!("static inline int version() {{ return {n}; }}"), &[]));
        assert!(first.contains("pmir_static_Z") && first != second, "{first}{second}");
    }
}

#[test]
fn the_output_does_not_depend_on_the_directory() {
    if !has_tools(&[Tool::Libclang]) {
        return;
    }
    let outputs = [(), ()].map(|()| {
        let scratch = Scratch::default();
        scratch
            .write("include/a.h", "inline auto f = [] {};\nstruct A { struct { int x; } y; int g() { return N; } };");
        scratch.write("out/a.pmir", "");
        scratch.pmir("import").args(["include/a.h", "-o", "out/a.pmir", "--", "-DN=3"]).assert_success();
        [scratch.read("out/a.pmir"), scratch.read("out/a.pmir.cpp")]
    });
    assert_eq!(outputs[0], outputs[1]);
    assert_contains_all(&outputs[0][1], &["#define N 3\n#include \"../include/a.h\"\n"]);
}

#[test]
fn only_requested_files_are_imported() {
    if !has_tools(&[Tool::Libclang]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("own/a.h", "#include \"b.h\"\n#include \"../other/c.h\"\nvoid a(Needed);");
    scratch.write("own/b.h", "void b();");
    scratch.write("other/c.h", "struct Needed { int x; }; void c();");
    let text = scratch.pmir("import").arg("own/a.h").assert_success();
    assert_contains_all(&text, &["fn a(Needed)", "fn b()", "class Needed {"]);
    assert!(!text.contains("fn c()"));
    assert_contains_all(&scratch.pmir("import").args(["own/a.h", "--from", "other"]).assert_success(), &["fn c()"]);
}

#[test]
fn declarations_follow_clangs_calling_convention() {
    if !has_tools(&[Tool::Libclang]) {
        return;
    }
    let header = "
        struct NoCopy { NoCopy(const NoCopy &) = delete; int x; };
        struct MoveOnly { MoveOnly(MoveOnly &&) = default; int x; };
        struct [[clang::trivial_abi]] Odd { Odd(const Odd &); ~Odd(); int x; };
        void no_copy(NoCopy); void move_only(MoveOnly); void odd(Odd);
        struct Self { void get(this Self &); };
        consteval int compile_time() { return 1; }
        extern \"C\" int renamed(int) __asm__(\"other\");
        struct [[gnu::abi_tag(\"v2\")]] Tagged {};
        Tagged tagged();";
    assert_contains_all(
        &import_header(header, &["-std=c++23"]),
        &[
            "#[nontrivial] class NoCopy {",
            "\nclass MoveOnly {\n  x: i32\n}",
            "//   odd(Odd): it takes or gives Odd by value, which the IR might pass otherwise than C++",
            "#[symbol(\"_ZNH4Self3getERS_\")] static fn get(&Self)",
            "//   compile_time(): it is `consteval`",
            "#[symbol(\"other\")] fn renamed(i32) -> i32",
            "#[symbol(\"6TaggedB2v2\")] class Tagged",
        ],
    );
}

#[test]
fn a_class_without_a_key_function_is_inline() {
    if !has_tools(&[Tool::Libclang]) {
        return;
    }
    let header = "
        struct Keyed { virtual void a() {} virtual void b(); };
        struct Late { virtual void a(); virtual void b(); };
        inline void Late::a() {}
        template <class T> struct Box { virtual void a(); };
        template <> struct Box<char> { virtual void a(); };
        using Instance = Box<int>;";
    assert_contains_all(
        &import_header(header, &[]),
        &[
            "class Keyed {\n  #[inline] virtual fn a()\n  virtual fn b()",
            "#[inline] class Late {",
            "#[symbol(\"3BoxIcE\")] class `Box<char>`",
            "#[inline, symbol(\"3BoxIiE\")] class `Box<int>`",
        ],
    );
}

#[test]
fn failing_and_infinitely_recursive_templates_are_reported() {
    if !has_tools(&[Tool::Libclang]) {
        return;
    }
    let header = "
        template <class T> struct Endless { virtual Endless<Endless> next(); };
        template <class T> struct Picky { static_assert(sizeof(T) == 1); };
        namespace n { struct Inner; template <class T> struct Box { T *p; }; extern template struct Box<Inner>; }
        using A = Endless<int>;
        Picky<int> picky();
        n::Box<n::Box<n::Inner>> nested();";
    assert_contains_all(
        &import_header(header, &[]),
        &[
            "virtual fn next() -> `Endless<Endless<int>>`",
            "[not callable]",
            "//   Picky<int>: it stays incomplete",
            "fn nested() -> n::`Box<n::Box<n::Inner>>`",
        ],
    );
}
