// @ts-check
"use strict";

/** How many rows of a list are shown until the rest is asked for. */
const MAX_ROWS = 6;
/** The same for the list of workloads, which is what the reader came for. */
const MAX_ENTRIES = 20;
/** A page with fewer rows has no filter. */
const MIN_FILTERED_ROWS = 6;
/** With no more nodes than this, each shows its name. */
const MAX_NAMED_TILES = 40;
/** With more nodes than this, they are drawn small. */
const MAX_LARGE_TILES = 300;

/** All that the reader has chosen is in the address, so that a link and Back restore it. */
const state = () => new URLSearchParams(location.hash.slice(1));
/** Each of these brings one part of the page into line with the address. @type {(() => void)[]} */
const views = [];
let isPrinting = false;

function show() {
  for (const view of views) view();
}

/**
 * @param {Record<string, string>} changes An empty value takes its key out.
 * @param {boolean} isNewPlace Whether Back returns to the state before.
 */
function choose(changes, isNewPlace) {
  const next = state();
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  history[isNewPlace ? "pushState" : "replaceState"](null, "", `#${next}`);
  show();
}

/**
 * @param {ParentNode} parent
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
function all(parent, selector) {
  return [...parent.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);
}

/**
 * @param {string} label
 * @param {(button: HTMLButtonElement) => unknown} act
 * @returns {HTMLButtonElement}
 */
function button(label, act) {
  const made = document.createElement("button");
  made.textContent = label;
  made.addEventListener("click", () => act(made));
  return made;
}

/**
 * A bar sorts by the share that it ends at.
 * @param {Element | undefined} cell
 * @returns {string}
 */
function sortKey(cell) {
  return (cell?.textContent ?? "").replace(/^\d+% → /, "");
}

/**
 * @param {HTMLElement} row
 * @returns {string} Its namespace, where it says one.
 */
function namespaceOf(row) {
  return row.dataset.namespace ?? /^(?:[a-z]+ )?([a-z0-9-]+)\//.exec(row.firstElementChild?.textContent ?? "")?.[1] ?? "";
}

/**
 * @param {HTMLElement} row
 * @returns {boolean}
 */
function matches(row) {
  const [words, namespace] = [state().get("filter")?.toLowerCase().split(" ") ?? [], state().get("namespace")];
  const text = words.length ? (row.textContent ?? "").toLowerCase() : "";
  return words.every((word) => text.includes(word)) && (!namespace || namespaceOf(row) === namespace);
}

/**
 * Sorts, filters and shortens a table, or the list of workloads.
 * @param {HTMLElement} list
 * @param {number} number
 * @returns {HTMLElement[]} Its rows.
 */
function manage(list, number) {
  const body = list instanceof HTMLTableElement ? list.tBodies[0] : list;
  const rows = all(body, ":scope > tr, :scope > details");
  const titles = all(list, ":scope > thead th, :scope > .titles > span");
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  let [limit, sorted] = [body === list ? MAX_ENTRIES : MAX_ROWS, ""];
  const more = button("", () => {
    limit = Infinity;
    show();
  });
  list.after(more);
  for (const [column, title] of titles.entries()) {
    const sort = () => choose({ sort: `${number}.${column}.${title.ariaSort === "ascending" ? "down" : "up"}` }, false);
    if (title.textContent && rows.length > 1) title.replaceChildren(button(title.textContent, sort));
  }
  views.push(() => {
    const wanted = state().get("sort")?.startsWith(`${number}.`) ? `${state().get("sort")}` : "";
    if (wanted !== sorted) {
      const [, column, way] = (sorted = wanted).split(".");
      const cell = (/** @type {HTMLElement} */ row) => sortKey((row.querySelector(":scope > summary") ?? row).children[Number(column)]);
      for (const row of wanted ? [...rows].sort((a, b) => (way === "up" ? 1 : -1) * compare(cell(a), cell(b))) : rows) body.append(row);
      for (const [at, title] of titles.entries()) title.ariaSort = `${at}` !== column ? null : way === "up" ? "ascending" : "descending";
    }
    const [isFiltered, opened] = [state().has("filter") || state().has("namespace"), state().get("open")];
    let matching = 0;
    for (const row of all(body, ":scope > tr, :scope > details")) {
      const isMatch = !isFiltered || matches(row);
      row.hidden = !isMatch || (++matching > limit && !isPrinting && row.id !== opened);
    }
    more.textContent = `Show all ${matching}`;
    more.hidden = matching <= limit;
    list.hidden = matching === 0;
  });
  return rows;
}

/** @param {HTMLElement[]} rows All that the one filter applies to. */
function addFilter(rows) {
  const words = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  const namespace = Object.assign(document.createElement("select"), { ariaLabel: "Namespace" });
  const count = Object.assign(document.createElement("output"), { ariaLive: "polite" });
  const names = [...new Set(rows.map(namespaceOf))].filter(Boolean).sort();
  namespace.append(new Option("All namespaces", ""), ...names.map((name) => new Option(name)));
  namespace.hidden = names.length < 2;
  words.addEventListener("input", () => choose({ filter: words.value }, false));
  namespace.addEventListener("change", () => choose({ namespace: namespace.value }, true));
  const bar = Object.assign(document.createElement("search"), { className: "tools" });
  bar.append(words, namespace, count);
  (document.querySelector(".totals") ?? document.querySelector(".verdict"))?.after(bar);
  views.push(() => {
    [words.value, namespace.value] = [state().get("filter") ?? "", state().get("namespace") ?? ""];
    const isFiltered = Boolean(words.value || namespace.value);
    count.value = isFiltered ? `${rows.filter(matches).length} of ${rows.length} rows` : `${rows.length} rows`;
    for (const card of all(document, ".card.entry")) card.hidden = isFiltered && !matches(card);
  });
}

/** @param {HTMLPreElement} command */
function addCopyButton(command) {
  const copy = button("Copy", async (pressed) => {
    try {
      await navigator.clipboard.writeText(command.textContent ?? "");
      pressed.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(command);
      pressed.textContent = "Selected";
    }
    setTimeout(() => (pressed.textContent = "Copy"), 2000);
  });
  command.after(copy);
}

/** @param {HTMLElement} map */
function colourMap(map) {
  const choice = map.querySelector("select");
  const [pools, caption] = [all(map, ".pools")[0], all(map, "#node")[0]];
  if (!choice) return;
  const [tiles, legends] = [all(pools, "i"), all(map, ".legend")];
  /** @type {(HTMLElement | null)[]} */
  let meanings = [];
  let [current, painted] = [-1, -1];

  /** @param {number} at */
  const describe = (at) => {
    if (!tiles[at]) return;
    tiles[current]?.removeAttribute("aria-current");
    current = at;
    tiles[at].ariaCurrent = "true";
    caption.textContent = `${tiles[at].title}: ${meanings[at]?.innerText ?? map.dataset.otherwise}`;
  };
  views.push(() => {
    const chosen = legends[Number(state().get("map"))] ? Number(state().get("map")) : 0;
    if (chosen === painted) return;
    [painted, choice.selectedIndex, meanings] = [chosen, chosen, []];
    for (const tile of tiles) tile.className = "";
    for (const [at, legend] of legends.entries()) legend.hidden = at !== chosen;
    for (const entry of all(legends[chosen], "li")) {
      const [tone, meaning] = [entry.children[0].className, entry.querySelector("span")];
      for (const range of entry.dataset.nodes?.split(",") ?? []) {
        const [first, last] = range.split("-").map(Number);
        for (let at = first; at <= last; at++) [tiles[at].className, meanings[at]] = [tone, meaning];
      }
    }
    describe(current);
  });
  choice.addEventListener("change", () => choose({ map: `${choice.selectedIndex}` }, false));
  pools.addEventListener("pointerover", ({ target }) => describe(tiles.findIndex((tile) => tile === target)));
  pools.addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    describe(current + (["ArrowLeft", "ArrowUp"].includes(event.key) ? -1 : 1));
    tiles[current]?.scrollIntoView({ block: "nearest" });
  });
  for (const option of choice.options) {
    const goToMap = () => {
      choose({ map: `${option.index}` }, true);
      map.scrollIntoView();
      choice.focus();
    };
    if (option.dataset.section) document.querySelector(`#${option.dataset.section} > .body`)?.append(button("Show on the map", goToMap));
  }
  map.classList.toggle("named", tiles.length <= MAX_NAMED_TILES);
  map.classList.toggle("crowded", tiles.length > MAX_LARGE_TILES);
}

/** The workload that the address names is open, and has the focus. */
function goToOpened() {
  show();
  const entry = document.getElementById(state().get("open") ?? "");
  if (!(entry instanceof HTMLDetailsElement)) return;
  entry.open = true;
  entry.querySelector("summary")?.focus();
}

/** Paper has nothing that opens. */
function prepareForPrinting() {
  /** @type {HTMLDetailsElement[]} */
  let closed = [];
  const printing = (/** @type {boolean} */ isOn) => {
    if (isOn) closed = [...document.querySelectorAll("details")].filter((details) => !details.open);
    for (const details of closed) details.open = isOn;
    isPrinting = isOn;
    show();
  };
  addEventListener("beforeprint", () => printing(true));
  addEventListener("afterprint", () => printing(false));
}

const lists = all(document, "table, .entries").filter((list) => !list.closest(".entry"));
const rows = [...lists.flatMap(manage), ...all(document, ".card.entry")];
if (rows.length >= MIN_FILTERED_ROWS) addFilter(rows);
for (const command of document.querySelectorAll(".command > pre")) if (command instanceof HTMLPreElement) addCopyButton(command);
all(document, "#map").forEach(colourMap);
for (const summary of all(document, ".entry > summary")) {
  const entry = summary.parentElement;
  summary.addEventListener("click", () => choose({ open: entry?.hasAttribute("open") ? "" : (entry?.id ?? "") }, true));
}
addEventListener("popstate", goToOpened);
prepareForPrinting();
goToOpened();
document.body.classList.add("ready");
