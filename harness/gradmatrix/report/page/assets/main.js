"use strict";

// The URL's fragment is the only state: every control changes it, and `show` draws it.
const readState = () => new URLSearchParams(location.hash.slice(1));

function start(results) {
  const layout = layOut(results);
  const [form, grid, dialog] = ["filters", "grid", "detail"].map(byId);
  const controls = [...form.querySelectorAll("[name]")];
  let drawn = null; // the filters that the grid shows
  let page = 1;

  function go(changes, method = "pushState") {
    const state = readState();
    for (const [name, value] of Object.entries(changes)) {
      if (value) state.set(name, value);
      else state.delete(name);
    }
    history[method](null, "", `#${state}`);
    show();
  }

  function show() {
    const state = readState();
    const cell = state.get("cell");
    state.delete("cell");
    if (drawn !== String(state)) showResults(state);
    drawn = String(state);
    showCell(cell);
  }

  function showResults(state) {
    for (const control of controls) {
      const value = state.get(control.name) ?? "";
      // A link from another run may name what this one lacks; the filter must still be seen.
      if (control.options && ![...control.options].some((option) => option.value === value)) {
        control.add(new Option(value, value));
      }
      if (control.value !== value) control.value = value;
      control.classList.toggle("chosen", Boolean(value));
      control.hidden = !value && control.options?.length < (control.name === "variant" ? 3 : 2);
    }
    const filtered = state.has("group") || controls.some((control) => control.value);
    form.querySelector("[type=reset]").hidden = !filtered;
    byId("group").hidden = !state.has("group");
    byId("group").textContent =
      results.groups.get(state.get("group"))?.label ?? "A group that this run lacks";

    const wanted = parseInt(state.get("page"), 10) || 1;
    const view = drawGrid(layout, axisFilter(state), matchFilter(state, results.groups), wanted);
    page = view.page;
    byId("count").textContent = filtered ? `${number(view.found)} matching` : "the worst first";
    byId("pager").hidden = view.pages === 1;
    byId("pager").querySelector("span").textContent =
      `Page ${number(page)} of ${number(view.pages)}`;
    byId("previous").setAttribute("aria-disabled", page === 1);
    byId("next").setAttribute("aria-disabled", page === view.pages);
  }

  async function showCell(cell) {
    if (!cell) return dialog.close();
    const entry = findEntry(cell);
    const lacking = () => html("h2", { id: "detail-title" }, "This run has no such result");
    const content = entry ? await describeResult(entry, results) : lacking();
    if (readState().get("cell") !== cell) return;
    byId("detail-body").replaceChildren(content);
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  }

  function findEntry(cell) {
    try {
      const parts = JSON.parse(cell);
      return results.entries.find((entry) => AXES.every((axis, at) => entry[axis] === parts[at]));
    } catch {
      return undefined; // a link that was cut short
    }
  }

  function jump(id) {
    byId(id).focus({ preventScroll: true });
    byId(id).scrollIntoView();
  }

  function follow(link) {
    if ("jump" in link.dataset) return jump(link.hash.slice(1));
    const cell = new URLSearchParams(link.hash.slice(1)).get("cell");
    if (cell) return go({ cell });
    history.pushState(null, "", link.hash);
    show();
    jump("results");
  }

  const open = (cell) => cell?.entry && go({ cell: JSON.stringify(cellOf(cell.entry)) });

  for (const select of form.querySelectorAll("select")) {
    select.append(...results.choices(select.name).map((value) => new Option(value, value)));
  }
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) =>
    go(
      { [target.name]: target.value, page: "" },
      target.name === "q" ? "replaceState" : "pushState",
    );
  form.onreset = (event) => {
    event.preventDefault();
    go(Object.fromEntries([...readState().keys()].map((name) => [name, ""])));
    form.elements.q.focus();
  };
  for (const [id, step] of [
    ["previous", -1],
    ["next", 1],
  ]) {
    byId(id).onclick = ({ target }) => target.ariaDisabled === "false" && go({ page: page + step });
  }
  grid.onclick = ({ target }) => open(target.closest("td"));
  grid.addEventListener("focusin", ({ target }) => {
    grid.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    target.setAttribute("tabindex", 0);
  });
  grid.onkeydown = (event) => {
    if (event.altKey || event.metaKey) return;
    const next = neighbour(event.target, event.key);
    if (next) next.focus();
    else if (event.key === "Enter" || event.key === " ") open(event.target);
    else return;
    event.preventDefault();
  };
  dialog.onclose = () => dialog.open || (readState().has("cell") && go({ cell: "" }));
  dialog.onclick = ({ target, offsetX }) => target === dialog && offsetX < 0 && dialog.close();
  document.onclick = (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow(link);
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || event.target === form.elements.q || dialog.open) return;
    event.preventDefault();
    form.elements.q.focus();
  };
  window.onhashchange = show;

  show();
  if (!form.querySelector("[type=reset]").hidden) byId("results").scrollIntoView();
}

loadResults().then(start);
