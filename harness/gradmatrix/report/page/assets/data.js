"use strict";

const AXES = ["case", "runtime", "stack", "device", "eltype", "variant"];
const HAS_BASELINE = document.body.dataset.baseline === "true";
const PARSED = new Promise((done) => document.addEventListener("DOMContentLoaded", done));

// See payload.py for the form of the data.
async function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

async function loadResults() {
  const { chunk, fields, groups, runtimes } = await unpack("entries");
  const field = (name, id) => fields[name].values[fields[name].codes[id]];
  const entries = fields.case.codes.map((_, id) => ({
    id,
    case: field("case", id),
    rank: fields.case.codes[id],
    runtime: field("runtime", id),
    stack: field("stack", id),
    device: field("device", id),
    eltype: field("eltype", id),
    variant: field("variant", id),
    status: field("status", id),
    change: HAS_BASELINE ? field("change", id) : "",
    fails: field("fails", id),
    kinds: field("kinds", id),
    words: field("words", id),
    command: field("command", id),
  }));

  // An entry's "details" or "outputs"; undefined where the page had no room for them.
  async function fetchPart(part, entry) {
    await PARSED;
    const id = `${part}-${Math.floor(entry.id / chunk)}`;
    return byId(id) ? (await unpack(id))[entry.id % chunk] : undefined;
  }

  function choices(name) {
    if (name === "change" && !HAS_BASELINE) return [];
    const values = name === "kind" ? fields.kinds.values.flat() : fields[name].values;
    return [...new Set(values)].filter(Boolean).sort(name === "eltype" ? byEltype : byName);
  }

  return { entries, runtimes, groups: new Map(Object.entries(groups)), fetchPart, choices };
}

const byName = new Intl.Collator("en", { numeric: true }).compare;

// Single eltypes before pairs, real before complex, narrow before wide.
function byEltype(a, b) {
  const order = (label) => `${+label.includes("+")}${label.replaceAll("complex", "z")}`;
  return byName(order(a), order(b));
}

const cellOf = (entry) => AXES.map((axis) => entry[axis]);
const placeOf = (entry) => cellOf(entry).slice(1).filter(Boolean).join(" · ");

// Whether an entry lies on the chosen axes. As on the command line, float32 takes float32+*.
function axisFilter(state) {
  const chosen = AXES.filter((axis) => state.get(axis)).map((axis) => [axis, state.get(axis)]);
  return (entry) =>
    chosen.every(
      ([axis, value]) =>
        entry[axis] === value || (axis === "eltype" && entry.eltype.startsWith(`${value}+`)),
    );
}

// Whether an entry is one of those sought. The grid keeps the rest of its row, for contrast.
function matchFilter(state, groups) {
  const [status, change, kind, group] = ["status", "change", "kind", "group"].map((name) =>
    state.get(name),
  );
  const members = new Set(groups.get(group)?.members);
  const terms = (state.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (entry) =>
    (entry.text ??= [...cellOf(entry), ...entry.kinds, entry.words].join(" ").toLowerCase());
  return (entry) =>
    (!status || entry.status === status) &&
    (!change || entry.change === change) &&
    (!kind || entry.kinds.includes(kind)) &&
    (!group || members.has(entry.id)) &&
    terms.every((term) => textOf(entry).includes(term));
}
