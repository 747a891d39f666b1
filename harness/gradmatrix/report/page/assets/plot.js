"use strict";

// Actual against expected, on equal scales: what is right lies on the dashed diagonal.
function plot(points) {
  const [left, top, side, inset] = [72, 6, 200, 10];
  const values = points.flat();
  const [low, high] = [Math.min(...values), Math.max(...values)];
  // Halves, so that the span of the largest doubles does not overflow.
  const share = (value) =>
    high / 2 > low / 2 ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
  const x = (value) => left + inset + share(value) * (side - 2 * inset);
  const y = (value) => top + side - inset - share(value) * (side - 2 * inset);
  const tick = (value) => String(Number(value.toPrecision(3)));
  const text = (words, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, words);
  const describe = ([expected, actual]) => `expected ${expected}, actual ${actual}`;
  const bottom = top + side;

  return svg(
    "svg",
    {
      class: "plot",
      viewBox: `0 0 ${left + side + 28} ${bottom + 32}`,
      role: "img",
      "aria-label": `Actual against expected: ${points.slice(0, 8).map(describe).join("; ")}`,
    },
    svg("rect", { x: left, y: top, width: side, height: side }),
    svg("line", { x1: left, y1: bottom, x2: left + side, y2: top }),
    [...new Set([low, high])].flatMap((value) => [
      text(tick(value), x(value), bottom + 14, "middle"),
      text(tick(value), left - 6, y(value) + 4, "end"),
    ]),
    text("expected", left + side / 2, bottom + 27, "middle"),
    text("actual", left - 6, top + side / 2 - 12, "end"),
    points.map((point) =>
      svg(
        "circle",
        { cx: x(point[0]), cy: y(point[1]), r: 3.5 },
        svg("title", {}, describe(point)),
      ),
    ),
  );
}
