//! Runs every sample and `pmir` command in the README and `docs/`, by the rules in `docs/testing.md`.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rayon::prelude::*;

use crate::common::{RunCommand, Scratch, Tool, binary, find_files, has_tools, repository_root};

/// A fenced code block of a Markdown page.
struct Block<'a> {
    line: usize,
    language: &'a str,
    text: String,
}

fn parse_blocks(page: &str) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    let mut lines = page.lines().zip(1..);
    while let Some((fence, line)) = lines.next() {
        let Some((indent, language)) = fence.split_once("```").filter(|(before, _)| before.trim().is_empty()) else {
            continue;
        };
        let contents = lines.by_ref().map(|(text, _)| text.strip_prefix(indent).unwrap_or(text));
        let text = contents.take_while(|&text| text != "```").flat_map(|text| [text, "\n"]).collect();
        blocks.push(Block { line, language, text });
    }
    blocks
}

/// Returns whether `actual` matches `expected`, in which a line of `...` matches any number of lines.
fn matches_output(expected: &[&str], actual: &[&str]) -> bool {
    match expected {
        [] => actual.iter().all(|line| line.is_empty()),
        [first, remaining @ ..] if first.trim() == "..." => {
            (0..=actual.len()).any(|skip| matches_output(remaining, &actual[skip..]))
        }
        [first, remaining @ ..] => {
            actual.first().is_some_and(|line| line.trim_end() == *first) && matches_output(remaining, &actual[1..])
        }
    }
}

/// Runs each `$` line of a console block.
fn run_console(text: &str, scratch: &Scratch) -> Result<(), String> {
    let binary = binary().0;
    let mut path = vec![binary.parent().unwrap().to_path_buf()];
    path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    for session in lines.chunk_by(|line, next| line.ends_with('\\') || !next.starts_with("$ ")) {
        let (command, expected) = session.split_at(1 + session.iter().take_while(|line| line.ends_with('\\')).count());
        let command = command.join("\n");
        let command = command.strip_prefix("$ ").ok_or("a console block starts with `$ `")?;
        let mut shell = Command::new("bash");
        shell.current_dir(scratch.dir()).env("PATH", env::join_paths(&path).unwrap()).env("NO_COLOR", "1");
        let output =
            shell.arg("-c").arg(format!("exec 2>&1\n{command}")).capture_output().map_err(|e| e.to_string())?;
        let actual = String::from_utf8_lossy(&output.stdout);
        let may_fail = expected.iter().any(|line| line.starts_with("error") || line.starts_with("FAIL"));
        let expected = &expected[..expected.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1)];
        let has_expected_output = expected.is_empty() || matches_output(expected, &actual.lines().collect::<Vec<_>>());
        if !has_expected_output || !output.status.success() && !may_fail {
            return Err(format!("`{command}` ended with {} and printed:\n{actual}", output.status));
        }
    }
    Ok(())
}

/// Parses the file name from a first line such as `// sum.pmir`.
fn parse_file_name(text: &str) -> Option<&str> {
    let name = text.lines().next()?.strip_prefix("// ")?;
    (!name.contains([' ', '/']) && Path::new(name).extension().is_some_and(|end| !end.is_empty())).then_some(name)
}

fn run_block(block: &Block, later: &[Block], scratch: &Scratch) -> Result<(), String> {
    let check = |command: &mut Command| command.read_stdout().map(drop).map_err(|error| error.to_string());
    if let Some(name) = parse_file_name(&block.text) {
        scratch.write(name, &block.text);
        if later.iter().any(|later| later.language == "console" && later.text.contains(name)) {
            return Ok(());
        }
    }
    match block.language {
        "console" => run_console(&block.text, scratch),
        "pmir" => check(scratch.pmir("check").arg(scratch.write("sample.pmir", &block.text))),
        "cpp" => check(Tool::Gxx.create_command().arg("-fsyntax-only").arg(scratch.write("sample.cpp", &block.text))),
        "" => Err("name the block's language: pmir, console, cpp, rust, c, sh or text".into()),
        _ if block.text.lines().any(|line| line.trim_start_matches("$ ").starts_with("pmir ")) => {
            Err("a `pmir` command belongs in a console block, so that it runs".into())
        }
        _ => Ok(()),
    }
}

fn list_pages() -> Vec<std::path::PathBuf> {
    [vec![repository_root().join("README.md")], find_files(&repository_root().join("docs"), "md")].concat()
}

/// Runs the blocks of `page` in order, in a directory that mirrors the repository root, and returns the failures.
fn check_page(page: &Path) -> Vec<String> {
    let scratch = Scratch::default();
    for entry in fs::read_dir(repository_root()).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        std::os::unix::fs::symlink(entry.path(), scratch.dir().join(entry.file_name())).unwrap();
    }
    let text = fs::read_to_string(page).unwrap();
    let blocks = parse_blocks(&text);
    let failure = |(index, block): (usize, &Block)| {
        let message = run_block(block, &blocks[index + 1..], &scratch).err()?;
        Some(format!("{}:{}: {message}", page.display(), block.line))
    };
    blocks.iter().enumerate().filter_map(failure).collect()
}

#[test]
fn every_sample_and_command_runs() {
    if has_tools(Tool::ALL) {
        let failures: Vec<_> =
            list_pages().into_par_iter().with_max_len(1).flat_map(|page| check_page(&page)).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    }
}

#[test]
fn links_resolve_and_readme_lists_every_page() {
    let readme = fs::read_to_string(repository_root().join("README.md")).unwrap();
    for page in list_pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose = text.split('`').step_by(2).collect::<String>();
        let links = prose.split("](").skip(1).filter_map(|remaining| remaining.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(page.parent().unwrap().join(link).exists(), "{}: {link}", page.display());
        }
        let name = page.strip_prefix(repository_root()).unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("]({name})")), "the README does not list {name}");
    }
}

#[test]
fn wrong_console_sample_fails() {
    let scratch = Scratch::default();
    assert_eq!(run_console("$ printf 'a\\nb\\nc\\n'\na\n...\n\n$ true\n", &scratch), Ok(()));
    for wrong in ["$ echo a\nb\n", "$ false\n", "$ printf 'a\\nb\\n'\na\n"] {
        assert!(run_console(wrong, &scratch).is_err(), "{wrong}");
    }
}
