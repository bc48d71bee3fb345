// Uses a page as its reader would, and leaves what it saw as JSON in place of the page.
"use strict";

const each = (selector, parent = document) => [...parent.querySelectorAll(selector)];

function openEachRow() {
  return each(".entries > .entry").map((row) => {
    const summary = row.querySelector("summary");
    summary.click();
    const [, name, ...cells] = [...summary.children].map((cell) => cell.firstChild.textContent);
    const seen = { name, cells, text: row.querySelector(".body").innerText, isLinked: location.hash === `#open=${row.id}` };
    summary.click();
    return seen;
  });
}

function pointAtEachNode() {
  const choice = document.querySelector("#map select");
  return each("#map option").map((option) => {
    choice.selectedIndex = option.index;
    choice.dispatchEvent(new Event("change"));
    const nodes = each("#map .pools i").map((tile) => {
      tile.dispatchEvent(new Event("pointerover", { bubbles: true }));
      return [tile.title, document.querySelector("#node").textContent.slice(tile.title.length + 2)];
    });
    return { title: option.textContent, nodes: Object.fromEntries(nodes) };
  });
}

function printedText() {
  const rules = [...document.styleSheets[0].cssRules].filter((rule) => rule.media?.mediaText === "print");
  for (const rule of rules) rule.media.mediaText = "all";
  dispatchEvent(new Event("beforeprint"));
  return document.body.innerText;
}

const shown = each(".entries > .entry:not([hidden])").map((row) => ({ name: row.querySelector("summary").children[1].firstChild.textContent, isOpen: row.open }));
const focused = document.activeElement.closest(".entry")?.id;
const seen = location.hash ? { shown, focused } : { rows: openEachRow(), maps: pointAtEachNode(), printed: printedText() };
document.body.replaceChildren(Object.assign(document.createElement("script"), { type: "application/json", id: "seen", textContent: JSON.stringify(seen) }));
