//! Compares the final overriders and implicitly defined members of random hierarchies with g++'s type traits.

use std::fmt::Write;

use pmir::Module;
use pmir_ir::{Decls, FuncId, Origin};
use pmir_test_support::Rng;
use pmir_test_support::{RunCommand, ScratchDir, Tool, has_tools};

/// Each entry is a member in pmir and in C++, with `$` for the class name, and the percentage of classes that have it.
const MEMBERS: &[(&str, &str, usize)] = &[
    ("virtual fn f()", "virtual void f();", 45),
    ("virtual fn g() = 0", "virtual void g() = 0;", 10),
    ("fn h()", "void h();", 25),
    ("virtual fn h() const = 0", "virtual void h() const = 0;", 3),
    ("ctor(i32)", "$(int);", 8),
    ("ctor()", "$();", 8),
    ("ctor(&const $)", "$(const $&);", 5),
    ("ctor(&&$)", "$($&&);", 4),
    ("virtual dtor", "virtual ~$();", 6),
];

/// Generates one hierarchy as a line of pmir and a line of C++.
fn generate_hierarchy(rng: &mut Rng) -> (String, String) {
    let (mut pmir, mut cxx) = (String::new(), String::new());
    for class in 0..rng.random_range(4..9) {
        let base =
            |base| rng.random_bool(45).then(|| format!("{} C{base}", if rng.random_bool(70) { "virtual" } else { "" }));
        let bases = (0..class).filter_map(base).collect::<Vec<_>>().join(",");
        let head = format!("C{class} {} {bases} {{", if bases.is_empty() { "" } else { ":" });
        let mut members: Vec<_> =
            MEMBERS.iter().filter(|member| rng.random_bool(member.2)).map(|member| (member.0, member.1)).collect();
        if members.iter().all(|member| !member.0.contains("g()")) && rng.random_bool(25) {
            members.push(("fn g()", "void g();"));
        }
        let (pmir_members, cxx_members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        pmir += &format!("class {head} {} }}; ", pmir_members.join("; ")).replace('$', &format!("C{class}"));
        cxx += &format!("struct {head} {} }}; ", cxx_members.join(" ")).replace('$', &format!("C{class}"));
    }
    (pmir, cxx)
}

fn generate_static_asserts(decls: &Decls) -> String {
    let mut text = String::new();
    for (id, class) in decls.classes.iter() {
        let (name, facts) = (decls.class_name(id), &class.facts);
        let is_concrete = facts.pure_final_overrider.is_none();
        let is_usable = |function: Option<FuncId>| {
            is_concrete && function.is_some_and(|id| !matches!(decls[id].origin, Origin::ImplicitlyDeleted(_)))
        };
        let is_trivial = |function: Option<FuncId>| function.is_some_and(|id| decls[id].origin == Origin::Trivial);
        for (query, value) in [
            ("__is_abstract($)", !is_concrete),
            ("__is_polymorphic($)", facts.polymorphic),
            ("__has_virtual_destructor($)", facts.dtor.is_some_and(|id| decls[id].is_virtual())),
            ("__has_trivial_destructor($)", is_trivial(facts.dtor)),
            ("__is_constructible($)", is_usable(facts.default_ctor)),
            ("__is_constructible($, const $&)", is_usable(facts.copy_ctor)),
            ("__is_trivially_constructible($)", is_trivial(facts.default_ctor)),
            ("__is_trivially_constructible($, const $&)", is_trivial(facts.copy_ctor)),
        ] {
            write!(text, "static_assert({} == {value}); ", query.replace('$', &name)).unwrap();
        }
    }
    text
}

#[test]
fn class_properties_and_errors_match_gxx() {
    if !has_tools(&[Tool::Gxx]) {
        return;
    }
    let (mut accepted, mut rejected) = (Vec::new(), Vec::new());
    for seed in 0..400 {
        let (pmir, cxx) = generate_hierarchy(&mut Rng::new(seed));
        match Module::parse("random.pmir", &pmir) {
            Ok(module) => {
                accepted.push(format!("namespace n{seed} {{ {cxx} {} }}", generate_static_asserts(module.decls())))
            }
            Err(error) => {
                assert!(
                    error.messages().iter().all(|message| message.text.contains("no unique final overrider")),
                    "{error}"
                );
                rejected.push(format!("namespace n{seed} {{ {cxx} }}"));
            }
        }
    }
    assert!(accepted.len() > 200 && rejected.len() > 10, "{} and {}", accepted.len(), rejected.len());
    let scratch = ScratchDir::default();
    let gxx = |lines: &[String]| {
        let mut command = Tool::Gxx.create_command();
        command.args(["-std=c++17", "-fsyntax-only", "-w", "-fno-diagnostics-show-caret"]);
        command.arg(scratch.write("random.cpp", lines.join("\n")));
        command
    };
    gxx(&accepted).assert_success();
    let errors = gxx(&rejected).assert_exit_code(1);
    for (index, line) in rejected.iter().enumerate() {
        assert!(errors.contains(&format!("random.cpp:{}:", index + 1)), "g++ accepts {line}");
    }
}
