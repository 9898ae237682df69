//! Tests the page of `pmir opt --html` in headless Chromium.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::common::{RunCommand, Scratch, Tool, has_tools};

const PROGRAM: &str = r#"
#[internal]
class `</svg><script>` { fn `</script><img src=x onerror=document.title=1>`() -> *const char { return "<!--<script>" } }

fn @main() -> i32 {
  %six = mul 2, 3
  %answer = call @external(%six)
  return (add %answer, (mul %answer, %answer))
}
fn @external(i32) -> i32
"#;

/// A script that clicks through the page, and replaces the body with its observations as JSON.
const PROBE: &str = r#"<script>
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const texts = (selector, within) => all(selector, within).map((node) => node.textContent.trim());
const observed = { titles: all("h2").map((title) => title.firstChild.textContent) };
observed.removed = texts("section:first-child .removed");
all("span").find((span) => span.textContent === "%answer").click();
observed.followed = all("section").map((section) => all(".followed", section).length > 0);
observed.names = texts("section:first-child .followed");
all("h2")[0].click();
observed.folded = all("pre")[0].offsetWidth === 0;
observed.functions = texts("option");
all("select")[0].selectedIndex = observed.functions.findIndex((name) => name !== "@main");
all("select")[0].dispatchEvent(new Event("change"));
observed.quoted = texts("pre")[0].includes('return "\x3c!--\x3cscript>"');
observed.elements = [all("script").length, all("img").length];
document.body.textContent = "OBSERVED" + JSON.stringify(observed) + "OBSERVED";
</script>"#;

#[test]
fn page_marks_changes_highlights_values_and_escapes_names() {
    if !has_tools(&[Tool::Chromium]) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("t.pmir", PROGRAM);
    scratch.pmir("opt").args(["-O0", "--html", "page.html", "t.pmir"]).assert_success();
    let page = scratch.write("probed.html", scratch.read("page.html").replace("</body>", &format!("{PROBE}</body>")));

    let mut chromium = Tool::Chromium.create_command();
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    if page.metadata().unwrap().uid() == 0 {
        chromium.arg("--no-sandbox");
    }
    let dom = chromium.arg(format!("--user-data-dir={}", scratch.path("profile").display())).arg(page).assert_success();

    let observed = dom.split("OBSERVED").nth(1).unwrap().replace("&lt;", "<").replace("&gt;", ">");
    let observed: Value = serde_json::from_str(&observed).unwrap();
    let expected = json!({
        "titles": ["input", "fold", "Cranelift IR", "assembly"],
        "removed": ["%six = mul 2, 3", "%answer = call @external(%six)"],
        "followed": [true, true, true, true],
        "names": ["%answer", "%answer", "%answer", "%answer"],
        "folded": true,
        "functions": ["`</svg><script>`::`</script><img src=x onerror=document.title=1>`", "@main"],
        "quoted": true,
        "elements": [3, 0],
    });
    assert_eq!(observed, expected);
}
