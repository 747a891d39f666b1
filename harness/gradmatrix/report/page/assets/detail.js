"use strict";

const NO_ROOM = "This run is too large for the page to hold everything. See results.json.";

// What the panel shows for one result.
async function describeResult(entry, results) {
  const detail = await results.fetchPart("details", entry);
  const standing = [
    entry.status,
    entry.kinds.includes("flaky") && "flaky",
    entry.change,
    entry.fails && "fails the run",
    detail?.before && `baseline: ${detail.before}`,
    detail?.since && `since ${detail.since}`,
  ];
  const heading = [
    html("h2", { id: "detail-title" }, entry.case),
    html("p", { class: "quiet" }, placeOf(entry)),
    html("p", {}, mark(entry), standing.filter(Boolean).join(" · ")),
    copyable(entry.command.join(entry.case)),
  ];
  if (!detail) return html("div", {}, heading, html("p", {}, entry.words), html("p", {}, NO_ROOM));

  const output = detail.printed && ((await results.fetchPart("outputs", entry)) ?? NO_ROOM);
  return html(
    "div",
    {},
    heading,
    detail.reason && html("p", {}, detail.reason),
    detail.bisections?.flatMap(describeBisection),
    detail.findings?.map(describeFinding),
    output && [html("h3", {}, "Output"), html("pre", { tabindex: 0 }, output)],
    detail.facts && [html("h3", {}, "About this result"), facts(detail.facts)],
  );
}

function describeFinding(finding) {
  const site = [finding.file, finding.line].filter(Boolean).join(":");
  const code = (text) => text && html("code", {}, text);
  const element = finding.index?.length ? `[${finding.index.join(", ")}]` : "";
  const evidence = [
    ["Check", finding.check],
    ["At", code(`${finding.input ?? ""}${element}`)],
    ["Expected", code(finding.expected)],
    ["Actual", code(finding.actual)],
    ["Cause", finding.cause],
    ["Differs from", finding.runtime],
    ["Count", finding.count !== undefined && number(finding.count)],
    ["Bytes", finding.bytes !== undefined && number(finding.bytes)],
    ["Phase", finding.phase],
    ["Since", finding.since],
    ["Excused", finding.excuse],
  ];
  const location = [site, finding.function && `in ${finding.function}`].filter(Boolean).join(" ");
  return html(
    "section",
    { class: "finding" },
    html("h3", {}, finding.kind, finding.new && html("span", { class: "tag urgent" }, "new")),
    html("p", {}, finding.message),
    (location || finding.source) &&
      html("pre", {}, location && html("div", { class: "quiet" }, location), finding.source),
    html(
      "div",
      { class: "evidence" },
      facts(evidence),
      finding.points.length && plot(finding.points),
    ),
  );
}

function describeBisection(answer) {
  const step = (one) => `${one.before ?? "absent"} → ${one.after ?? "absent"}`;
  return [
    html("h3", {}, "Bisection"),
    html("p", {}, answer.message),
    facts([
      [answer.package, answer.package && step(answer)],
      ["Commit", answer.commit],
      ...(answer.others ?? []).map((one) => ["Also differs", `${one.name} ${step(one)}`]),
      ...(answer.skipped ?? []).map((one) => ["Stepped over", `${one.version}: ${one.reason}`]),
    ]),
  ];
}

function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return html(
    "dl",
    {},
    given.flatMap(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]),
  );
}

function copyable(command) {
  const text = html("pre", {}, command);
  const button = html("button", { "aria-live": "polite" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(text);
      button.textContent = "Selected";
    }
  };
  return html("div", { class: "command" }, text, button);
}
