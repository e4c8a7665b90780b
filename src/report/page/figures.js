// Figures as the page shows them: each has a path in a point of result.json, a name, a unit and a
// format. Those of the figure table (analysis/figures.c) are described by its rows.

const ANALYSIS = JSON.parse(document.getElementById("analysis").textContent);
const FIGURES = new Map(ANALYSIS.figures.map((row) => [row.key, row]));
const SLO_TERMS = new Map(
  ANALYSIS.figures.filter((row) => row.slo_term).map((row) => [row.slo_term, row]),
);

function figure(path, name, unit, format = formatFigure) {
  return { path, name, unit, format };
}

/** Added up over the repeats, where other figures are averaged. */
function tally(path, name, unit) {
  return { ...figure(path, name, unit, formatCount), combine: sum };
}

/** A figure of the table. A distribution takes a statistic. */
function listedFigure(key, statistic) {
  const row = FIGURES.get(key);
  const format = { figure: formatFigure, count: formatCount, percent: formatPercent }[row.format];
  if (!row.is_distribution) return figure(key, row.label, row.unit, format);
  const isLatency = row.unit === "ms";
  const name = joined([row.label, (isLatency || statistic !== "mean") && statistic], " ");
  return { ...figure(`${key}.${statistic}`, name, row.unit, format), isLatency };
}

function attainmentFigure() {
  return {
    ...listedFigure("slo.attainment"),
    format: formatAttainment,
    formatSpread: formatShareRange,
  };
}

/** "TTFT", but "longest gap". */
function inSentence({ label }) {
  return label.replace(/^[A-Z](?=[a-z])/, (letter) => letter.toLowerCase());
}

function figureText(cell, { path, format, combine, isLatency }) {
  const value = combine ? combine(cell.values(path)) : cell.mean(path);
  // Ending a point early cancels its slowest requests.
  return (isLatency && cell.endedEarly && isKnown(value) ? "≥ " : "") + format(value);
}

/** Null for a count, and for a figure that has no interval. Pointing at it gives the bounds. */
function marginElement(cell, { path, format, combine, formatSpread = formatMargin }) {
  const [value, ends] = [cell.mean(path), cell.interval(path)];
  if (combine || format === formatCount || !ends || !isKnown(value)) return null;
  const node = element("small.margin", formatSpread(ends, value));
  node.title = `95% interval: ${formatInterval(ends, format)}`;
  return node;
}

/** Each figure says where in result.json it comes from, and how repeats were combined. */
function valueElement(kind, cell, shown) {
  return withData(element(kind, figureText(cell, shown)), {
    run: cell.run.index,
    points: cell.points.map((point) => point.index).join(),
    figure: shown.path,
  });
}

function figureElement(kind, cell, shown) {
  return element(kind, valueElement("span", cell, shown), marginElement(cell, shown));
}

function fewestValues(percent) {
  return Math.round((100 * ANALYSIS.fewest_values_above) / (100 - percent));
}

function percentileNote() {
  return `A percentile with too few values is left out: each point needs ${fewestValues(90)} for a p90, and ${fewestValues(99)} for a p99.`;
}
