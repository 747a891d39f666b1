"use strict";

const CELLS_PER_PAGE = 2400;
// These lift a row, the last the most. A missing device or function is no news.
const URGENT = ["missing", "inconclusive", "known", "fail"];
const urgencyOf = (entry) => 1 + (entry.fails ? URGENT.length : URGENT.indexOf(entry.status));

// Gives each entry its row and its column. The second eltype of a pair, and a variant other than
// eager, go in the row, which keeps the grid narrow.
function layOut({ entries, runtimes }) {
  const [rows, columns, blocks] = [new Map(), new Map(), new Map()];
  const intern = (map, key, make) => map.get(key) ?? map.set(key, make()).get(key);
  for (const entry of entries) {
    const { runtime, stack, device, rank } = entry;
    const [eltype, other] = entry.eltype.split("+");
    const variant = entry.variant === "eager" ? "" : entry.variant;
    const suffix = other ? `+${other} ${variant}`.trim() : variant;
    const place = `${runtime}\0${stack}\0${device}`;
    const newBlock = () => ({ runtime, stack, device, rank: runtimes.indexOf(runtime) });
    const newRow = () => ({ name: entry.case, rank, suffix, urgency: 0, entries: [] });

    const block = intern(blocks, place, newBlock);
    block.ran ||= entry.status !== "unavailable";
    entry.column = intern(columns, `${place}\0${eltype}`, () => ({ block, eltype }));
    const row = intern(rows, suffix ? `${rank} ${suffix}` : rank, newRow);
    row.entries.push(entry);
    row.urgency = Math.max(row.urgency, urgencyOf(entry));
  }
  const byRow = (a, b) => b.urgency - a.urgency || a.rank - b.rank || byEltype(a.suffix, b.suffix);
  return { rows: [...rows.values()].sort(byRow), columns: [...columns.values()].sort(byColumn) };
}

// Runtimes keep the matrix's order, but the devices on which nothing ran go last.
function byColumn(a, b) {
  const [left, right] = [a.block, b.block];
  return (
    right.ran - left.ran ||
    left.rank - right.rank ||
    byName(left.runtime, right.runtime) ||
    byName(left.stack, right.stack) ||
    byName(left.device, right.device) ||
    byEltype(a.eltype, b.eltype)
  );
}

function drawGrid(layout, onAxes, matches, wantedPage) {
  const used = new Set();
  let found = 0;
  const rows = layout.rows.filter((row) => {
    const visible = row.entries.filter(onAxes);
    const hits = visible.filter(matches).length;
    if (hits) for (const entry of visible) used.add(entry.column);
    found += hits;
    return hits;
  });
  const columns = layout.columns.filter((column) => used.has(column));
  const size = Math.max(20, Math.min(100, Math.floor(CELLS_PER_PAGE / columns.length)));
  const pages = Math.max(1, Math.ceil(rows.length / size));
  const page = Math.max(1, Math.min(wantedPage, pages));
  const shown = rows.slice((page - 1) * size, page * size);

  const grid = byId("grid");
  const body = shown.map((row) => drawRow(row, columns, onAxes, matches));
  grid.replaceChildren(drawHeadings(columns), html("tbody", {}, body));
  grid.querySelector("td[tabindex]:not(.dimmed)")?.setAttribute("tabindex", 0);
  grid.setAttribute("aria-busy", false);
  const frame = byId("grid-frame");
  frame.hidden = !found;
  frame.classList.toggle("few-columns", columns.length < 10);
  frame.scrollTop = 0;
  return { found, page, pages };
}

const startsBlock = (columns, at) => columns[at].block !== columns[at - 1]?.block;

function drawHeadings(columns) {
  function line(corner, groupOf, labelOf) {
    const headings = [];
    columns.forEach((column, at) => {
      if (at && groupOf(column) === groupOf(columns[at - 1])) {
        headings.at(-1).colSpan++;
      } else {
        const edge = startsBlock(columns, at) ? "edge" : "";
        headings.push(html("th", { scope: "col", class: edge }, labelOf(column)));
      }
    });
    return html("tr", {}, html("th", {}, corner), headings, html("th", { class: "rest edge" }));
  }
  const runtime = ({ block }) => block.runtime;
  const place = ({ block }) => [block.stack, block.device].filter(Boolean).join(" · ") || "tests";
  const short = ({ eltype }) => eltype.replace("float", "f").replace("complex", "c") || "any";
  return html(
    "thead",
    {},
    line("Case", runtime, runtime),
    line("", (column) => column.block, place),
    line("", (column) => column, short),
  );
}

function drawRow(row, columns, onAxes, matches) {
  const entries = new Map(row.entries.filter(onAxes).map((entry) => [entry.column, entry]));
  const cells = columns.map((column, at) => {
    const cell = html("td", startsBlock(columns, at) ? { class: "edge" } : {});
    const entry = entries.get(column);
    if (!entry) return cell;
    const state = [entry.status, entry.change, entry.fails && "fails the run", ...entry.kinds];
    const title = `${state.filter(Boolean).join(", ")}: ${placeOf(entry)}`;
    cell.entry = entry;
    cell.classList.toggle("dimmed", !matches(entry));
    return fill(cell, { tabindex: -1, title, "aria-label": title }, [mark(entry)]);
  });
  const label = html(
    "div",
    {},
    html("bdi", {}, row.name),
    html("span", { class: "quiet" }, row.suffix),
  );
  const heading = html("th", { scope: "row", title: row.name }, label);
  return html("tr", {}, heading, cells, html("td", { class: "rest edge" }));
}

// The grid is one stop for Tab; these keys move inside it, stepping over empty cells.
function neighbour(cell, key) {
  const row = cell.parentElement;
  const across = [...row.cells].filter((one) => one.entry);
  const rows = [...row.parentElement.rows];
  const nearest = (other) => {
    const distance = (one) => Math.abs(one.cellIndex - cell.cellIndex);
    return [...other.cells].filter((one) => one.entry).sort((a, b) => distance(a) - distance(b))[0];
  };
  const down = (steps) =>
    nearest(rows[Math.max(0, Math.min(row.sectionRowIndex + steps, rows.length - 1))]);
  const moves = {
    ArrowLeft: () => across[across.indexOf(cell) - 1] ?? cell,
    ArrowRight: () => across[across.indexOf(cell) + 1] ?? cell,
    Home: () => across[0],
    End: () => across.at(-1),
    ArrowUp: () => down(-1),
    ArrowDown: () => down(1),
    PageUp: () => down(-10),
    PageDown: () => down(10),
  };
  return moves[key]?.();
}
