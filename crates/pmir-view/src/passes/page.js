// Renders the pass viewer from the embedded JSON, and highlights a value across all columns when it is clicked.
"use strict";

/**
 * @typedef {object} Column The text of a function after one or more consecutive stages.
 * @property {string[]} stages The stage that produced the text, followed by the stages that left it unchanged.
 * @property {string} text
 * @property {boolean} ir Whether the text is pmir, rather than Cranelift IR or assembly.
 * @property {Record<string, number>} origins The source offset of each value, by name.
 * @property {number[]} added The indices of the lines that this stage added.
 * @property {number[]} removed The indices of the lines that the next stage removes.
 */

/** @typedef {{ name: string, columns: Column[] }} FunctionHistory */

/** @type {FunctionHistory[]} */
const functions = JSON.parse(/** @type {HTMLElement} */ (document.getElementById("data")).textContent);
const functionSelect = /** @type {HTMLSelectElement} */ (document.getElementById("function"));
const columnContainer = /** @type {HTMLElement} */ (document.getElementById("columns"));

// String literals and quoted names are matched first, so that their contents are not treated as values.
const IR_TOKEN = /("(?:\\.|[^"\\])*"|`[^`]*`|%[\w.]+)/;
const LOWERED_TOKEN = /(\bv\d+\b)/;
const LOWERED_SOURCE_OFFSET = /^@([0-9a-f]+) *| *\/\/ @([0-9a-f]+)$/;
const HIGHLIGHTABLE_SELECTOR = "[data-origin], [data-local]";

/**
 * @param {HTMLElement} parent
 * @param {string} tagName
 * @param {string} [text]
 * @returns {HTMLElement}
 */
function appendElement(parent, tagName, text = "") {
  const element = document.createElement(tagName);
  element.textContent = text;
  parent.append(element);
  return element;
}

/**
 * Moves the source offset in a line of Cranelift IR or assembly to `line.dataset` and `column.origins`.
 * @param {string} text
 * @param {HTMLElement} line
 * @param {Column} column
 * @returns {string} `text` without the offset, and with normalised indentation.
 */
function extractSourceOffset(text, line, column) {
  const match = LOWERED_SOURCE_OFFSET.exec(text);
  const code = text.replace(LOWERED_SOURCE_OFFSET, " ").replace(/^\s+(block\d)?/, (_, label) => label ?? "  ");
  if (match) {
    const offset = parseInt(match[1] ?? match[2], 16);
    line.dataset.origin = String(offset);
    const definition = /^ *(v\d+) =/.exec(code);
    if (definition) column.origins[definition[1]] = offset;
  }
  return code;
}

/**
 * @param {HTMLElement} listing
 * @param {string} text
 * @param {Column} column
 * @param {number} columnIndex
 * @returns {HTMLElement}
 */
function renderLine(listing, text, column, columnIndex) {
  const line = appendElement(listing, "div");
  const tokens = column.ir ? text.split(IR_TOKEN) : extractSourceOffset(text, line, column).split(LOWERED_TOKEN);
  for (const [index, token] of tokens.entries()) {
    // `split` puts the captured tokens at odd indices.
    if (index % 2 === 0 || /^["`]/.test(token)) {
      line.append(token);
      continue;
    }
    const value = appendElement(line, "span", token);
    if (token in column.origins) {
      value.dataset.origin = String(column.origins[token]);
    } else {
      // A value without a source offset is identified by its name. A numeric name is valid only within its column.
      value.dataset.local = /^[%v]\d/.test(token) ? `${columnIndex} ${token}` : token;
    }
  }
  return line;
}

/**
 * @param {Column} column
 * @param {number} columnIndex
 */
function renderColumn(column, columnIndex) {
  const [stage, ...unchangedStages] = column.stages;
  const section = appendElement(columnContainer, "section");
  const heading = appendElement(section, "h2", stage);
  heading.title = unchangedStages.length > 0 ? `unchanged by ${unchangedStages.join(", ")}` : "";
  appendElement(heading, "small", heading.title);
  heading.onclick = () => section.classList.toggle("collapsed");
  const listing = appendElement(section, "pre");
  const lines = column.text.trimEnd().split("\n").map((text) => renderLine(listing, text, column, columnIndex));
  for (const index of column.added) lines[index]?.classList.add("added");
  for (const index of column.removed) lines[index]?.classList.add("removed");
}

function renderSelectedFunction() {
  columnContainer.replaceChildren();
  functions[functionSelect.selectedIndex]?.columns.forEach(renderColumn);
}

/**
 * Toggles the highlight on every occurrence of the clicked value, and scrolls the other columns to the first one.
 * @param {MouseEvent} event
 */
function toggleHighlight(event) {
  const clicked = /** @type {Element} */ (event.target).closest(HIGHLIGHTABLE_SELECTOR);
  if (!clicked) return;
  const wasHighlighted = clicked.classList.contains("followed");
  const attribute = clicked.hasAttribute("data-origin") ? "data-origin" : "data-local";
  for (const element of columnContainer.querySelectorAll(HIGHLIGHTABLE_SELECTOR)) {
    const isSameValue = element.getAttribute(attribute) === clicked.getAttribute(attribute);
    element.classList.toggle("followed", isSameValue && !wasHighlighted);
  }
  for (const listing of columnContainer.querySelectorAll("pre")) {
    if (listing.contains(clicked)) continue;
    const first = listing.querySelector(".followed");
    if (first) listing.scrollTop += first.getBoundingClientRect().top - clicked.getBoundingClientRect().top;
  }
}

for (const { name } of functions) appendElement(functionSelect, "option", name);
functionSelect.selectedIndex = Math.max(0, functions.findIndex(({ name }) => name === "@main"));
functionSelect.onchange = renderSelectedFunction;
columnContainer.onclick = toggleHighlight;
renderSelectedFunction();
