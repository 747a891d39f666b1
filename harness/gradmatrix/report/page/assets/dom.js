"use strict";

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

// Children are appended as nodes or as text, never parsed, so users' text stays text.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function mark(entry) {
  const noted = entry.kinds.length && entry.status === "pass" && !entry.fails;
  const classes = ["mark", entry.status, entry.fails && "urgent", noted && "noted"];
  return html("span", { class: classes.filter(Boolean).join(" "), "aria-hidden": true });
}
