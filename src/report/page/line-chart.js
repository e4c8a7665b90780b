// A line is {name, colour, look, dots}, and a dot {x, y} with any of: cell, label, isBest, and
// xEnds and yEnds, the intervals of its error bars.
// Dots whose cell is invalid or overloaded are marked so in every chart.

const DASHES = { dashed: [6, 4], dotted: [2, 3] };
const STUB_PX = 14;

function datasetOf({ name, colour, look, dots, hasMarkers = true, isJoined = true }) {
  const byDot = (choose) => dots.map((dot) => choose(dot.cell ?? {}));
  const touchesInvalid = ({ p0DataIndex, p1DataIndex }) =>
    dots[p0DataIndex].cell?.isInvalid || dots[p1DataIndex].cell?.isInvalid;
  const isScatter = look === "scatter";
  return {
    label: name || "",
    data: dots.map(({ x, y }) => ({ x, y })),
    showLine: isJoined && !isScatter,
    borderColor: paint(colour),
    backgroundColor: paint(colour, isScatter ? 0.35 : look === "hollow" ? 0 : 1),
    borderWidth: look ? 1.5 : 2.25,
    borderDash: DASHES[look] ?? [],
    borderJoinStyle: "round",
    segment: { borderColor: (piece) => (touchesInvalid(piece) ? paint(colour, 0.2) : undefined) },
    pointStyle: byDot((cell) =>
      cell.isInvalid ? "crossRot" : cell.isOverloaded ? "triangle" : "circle",
    ),
    pointRadius: byDot((cell) =>
      !hasMarkers
        ? 0
        : cell.isInvalid || cell.isOverloaded
          ? 6
          : DASHES[look] || isScatter
            ? 2.5
            : 3.5,
    ),
    pointBorderColor: byDot((cell) => paint(cell.isInvalid ? "var(--bad)" : colour)),
    pointBorderWidth: byDot((cell) => (cell.isInvalid ? 2 : look === "hollow" ? 1.5 : 0)),
    clip: 10,
  };
}

/** A limit is {axis, value, name}. */
function drawLimit({ ctx, chartArea: area, scales }, { axis, value, name }) {
  const at = scales[axis].getPixelForValue(value);
  const style = { colour: "var(--bad)", dash: [4, 4] };
  if (axis === "x") {
    drawLine(ctx, [at, area.top], [at, area.bottom], style);
    const isAtRight = at > (area.left + area.right) / 2;
    drawText(ctx, name, at + (isAtRight ? -6 : 6), area.bottom - 10, {
      ...style,
      align: isAtRight ? "right" : "left",
    });
  } else {
    drawLine(ctx, [area.left, at], [area.right, at], style);
    drawText(ctx, name, area.left + 4, at - 9, style);
  }
}

/** A bound beyond the axis is a faint bar to the edge, and an unknown margin a faint stub. */
function drawErrorBar({ ctx, scales }, dot, axis, colour) {
  const ends = dot[`${axis}Ends`];
  if (!ends || dot.cell?.isInvalid) return;
  const { min, max } = scales[axis];
  const centre = [scales.x.getPixelForValue(dot.x), scales.y.getPixelForValue(dot.y)];
  if (marginPercent(ends, dot[axis]) === null) {
    const stub = (reach) => centre.map((at, place) => ("xy"[place] === axis ? at + reach : at));
    if (dot[axis]) drawLine(ctx, stub(-STUB_PX), stub(STUB_PX), { colour, dash: [1, 3] });
    return;
  }
  ends.forEach((end, side) => {
    const isCapped = end >= min && end <= max;
    const at = scales[axis].getPixelForValue(isCapped ? end : [min, max][side]);
    const beside = (offset) => (axis === "x" ? [at, centre[1] + offset] : [centre[0] + offset, at]);
    drawLine(ctx, centre, beside(0), { colour, dash: isCapped ? [] : [1, 4] });
    if (isCapped) drawLine(ctx, beside(-4), beside(4), { colour });
  });
}

/** The bounds that an axis makes room for. A far one would flatten the lines. */
function nearEnds(dot, axis) {
  const ends = dot.cell?.isInvalid ? [] : (dot[`${axis}Ends`] ?? []);
  return marginPercent(ends, dot[axis]) === null ? [] : ends.filter((end) => end > dot[axis] / 2);
}

function drawDotMarks({ ctx, scales }, dots) {
  const labelled = [];
  for (const dot of [...dots].sort((a, b) => Boolean(b.isBest) - Boolean(a.isBest))) {
    const [x, y] = [scales.x.getPixelForValue(dot.x), scales.y.getPixelForValue(dot.y)];
    if (dot.isBest) {
      ctx.save();
      ctx.strokeStyle = paint("var(--good)");
      ctx.lineWidth = 2;
      ctx.beginPath();
      ctx.arc(x, y, 8, 0, 2 * Math.PI);
      ctx.stroke();
      ctx.restore();
    }
    const isCrowded = labelled.some(
      (other) => Math.abs(other.x - x) < 24 && Math.abs(other.y - y) < 13,
    );
    if (!dot.label || isCrowded) continue;
    drawText(ctx, dot.label, x + 8, y - 11, {
      colour: dot.isBest ? "var(--good)" : "var(--muted)",
    });
    labelled.push({ x, y });
  }
}

function markKeys(dots) {
  return [
    dots.some((dot) => dot.isBest) && { name: "best", colour: "var(--good)", look: "ring" },
    dots.some((dot) => dot.cell?.isOverloaded) && {
      name: "overloaded",
      colour: "var(--muted)",
      look: "triangle",
    },
    dots.some((dot) => dot.cell?.isInvalid) && {
      name: "invalid",
      colour: "var(--bad)",
      look: "cross",
    },
  ];
}

function tooltipOf(lines, x, y) {
  const dotOf = (item) => lines[item.datasetIndex].dots[item.dataIndex];
  const title = ([item]) => {
    const { cell, x: value } = dotOf(item);
    if (!cell) return `${x.title}: ${formatFigure(value)}`;
    return joined([
      describeCell(cell),
      cell.isInvalid && "invalid",
      cell.isOverloaded && "overloaded",
    ]);
  };
  const label = (item) => {
    const { y: value, yEnds } = dotOf(item);
    const ends = yEnds ? ` (${formatInterval(yEnds, formatFigure)})` : "";
    return joined([item.dataset.label, `${formatFigure(value)} ${y.title}${ends}`], ": ");
  };
  return { callbacks: { title, label } };
}

/** Null if no line has a dot. `keys` replaces the legend that the lines would give. */
function lineChart({ title, x, y, lines: given, limits = [], keys, caption }) {
  const lines = present(given)
    .map((line) => ({ ...line, dots: line.dots.filter((dot) => isKnown(dot.x) && isKnown(dot.y)) }))
    .filter((line) => line.dots.length);
  if (!lines.length) return null;
  const dots = lines.flatMap((line) => line.dots);
  const valuesOn = (axis) => [
    ...dots.flatMap((dot) => [dot[axis], ...nearEnds(dot, axis)]),
    ...limits.filter((limit) => limit.axis === axis).map((limit) => limit.value),
  ];
  const marks = {
    id: "marks",
    beforeDatasetsDraw(chart) {
      for (const line of lines)
        for (const dot of line.dots)
          for (const axis of ["x", "y"]) drawErrorBar(chart, dot, axis, line.colour);
    },
    afterDatasetsDraw(chart) {
      for (const limit of limits) drawLimit(chart, limit);
      drawDotMarks(chart, dots);
    },
  };
  const configure = () => ({
    type: "scatter",
    data: { datasets: lines.map(datasetOf) },
    options: {
      layout: { padding: { top: 18, right: 12 } },
      interaction: { mode: "nearest", intersect: false },
      scales: { x: scaleOf(x, valuesOn("x")), y: scaleOf(y, valuesOn("y")) },
      plugins: { tooltip: tooltipOf(lines, x, y) },
    },
    plugins: [marks],
  });
  return chartCard({ title, keys: [keys ?? lines, markKeys(dots)], configure, caption });
}
