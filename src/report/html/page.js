// @ts-check
"use strict";

/** How many rows of a table are shown until the rest is asked for. */
const MAX_ROWS = 100;
/** A shorter table has no filter. */
const MIN_FILTERED_ROWS = 4;
/** With no more nodes than this, each shows its name. */
const MAX_NAMED_TILES = 40;
/** With more nodes than this, they are drawn small. */
const MAX_LARGE_TILES = 300;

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

/** @param {HTMLTableElement} table */
function makeSortableAndFilterable(table) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const filter = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  const more = button("", () => show(Infinity));
  const show = (limit = MAX_ROWS) => {
    const words = filter.value.toLowerCase().split(" ").filter(Boolean);
    const matching = rows.filter((row) => words.every((word) => row.textContent?.toLowerCase().includes(word)));
    body.replaceChildren();
    for (const row of matching.slice(0, limit)) body.append(row);
    more.textContent = `Show all ${matching.length} rows`;
    more.hidden = matching.length <= limit;
  };
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const titles = [...table.querySelectorAll("th")];
  for (const [column, title] of titles.entries()) {
    const sort = () => {
      const sign = title.ariaSort === "ascending" ? -1 : 1;
      for (const other of titles) other.ariaSort = null;
      title.ariaSort = sign > 0 ? "ascending" : "descending";
      rows.sort((a, b) => sign * compare(sortKey(a.cells[column]), sortKey(b.cells[column])));
      show();
    };
    if (title.textContent) title.replaceChildren(button(title.textContent, sort));
  }
  filter.addEventListener("input", () => show());
  if (rows.length >= MIN_FILTERED_ROWS) table.parentElement?.before(filter);
  table.parentElement?.after(more);
  show();
  table.classList.add("cut");
}

/**
 * A bar sorts by the share that it ends at.
 * @param {HTMLElement} cell
 * @returns {string}
 */
function sortKey(cell) {
  return (cell.textContent ?? "").replace(/^[█▓░].*→/, "");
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
  const pools = map.querySelector("div[tabindex]");
  const caption = map.querySelector("#node");
  if (!choice || !(pools instanceof HTMLElement) || !caption) return;
  const tiles = [...pools.querySelectorAll("i")];
  const legends = [...map.querySelectorAll("ul")];
  /** @type {(HTMLElement | null)[]} */
  let meanings = [];
  let current = -1;

  /** @param {number} at */
  const describe = (at) => {
    if (!tiles[at]) return;
    tiles[current]?.removeAttribute("aria-current");
    current = at;
    tiles[at].ariaCurrent = "true";
    caption.textContent = `${tiles[at].title}: ${meanings[at]?.innerText ?? "not in the cluster then"}`;
  };
  const paint = () => {
    meanings = [];
    for (const tile of tiles) tile.className = "";
    for (const [at, legend] of legends.entries()) legend.hidden = at !== choice.selectedIndex;
    for (const entry of legends[choice.selectedIndex].querySelectorAll("li")) {
      const [tone, meaning] = [entry.children[0].className, entry.querySelector("span")];
      for (const range of entry.dataset.nodes?.split(",") ?? []) {
        const [first, last] = range.split("-").map(Number);
        for (let at = first; at <= last; at++) [tiles[at].className, meanings[at]] = [tone, meaning];
      }
    }
    describe(current);
  };
  choice.addEventListener("change", paint);
  pools.addEventListener("pointerover", ({ target }) => describe(tiles.findIndex((tile) => tile === target)));
  pools.addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    describe(current + (["ArrowLeft", "ArrowUp"].includes(event.key) ? -1 : 1));
    tiles[current]?.scrollIntoView({ block: "nearest" });
  });
  for (const option of choice.options) {
    const show = () => {
      option.selected = true;
      paint();
      map.scrollIntoView();
      choice.focus();
    };
    if (option.dataset.section) document.querySelector(`#${option.dataset.section} .body`)?.append(button("Show on the map", show));
  }
  map.classList.toggle("named", tiles.length <= MAX_NAMED_TILES);
  map.classList.toggle("crowded", tiles.length > MAX_LARGE_TILES);
  paint();
}

/** @param {string} fragment */
function openSection(fragment) {
  const section = document.getElementById(fragment.slice(1));
  if (!(section instanceof HTMLDetailsElement)) return;
  section.open = true;
  section.querySelector("summary")?.focus();
}

document.querySelectorAll("table").forEach(makeSortableAndFilterable);
document.querySelectorAll("pre").forEach(addCopyButton);
document.querySelectorAll("section").forEach((section) => section.id === "map" && colourMap(section));
addEventListener("click", ({ target }) => target instanceof HTMLAnchorElement && openSection(target.hash));
if (location.hash) openSection(location.hash);
