// The spread of each latency: at every load of one curve, or at the headline point of several.

const STATISTICS = ["min", "mean", "p50", "p90", "p95", "p99", "max"];

/** From blue at the lowest load to orange at the highest. It reads on light and on dark. */
function rampColour(place, count) {
  return `hsl(${Math.round(195 + (195 * place) / (count - 1)) % 360}, 72%, 54%)`;
}

function distributedCells(curves) {
  if (curves.length !== 1) {
    return curves
      .filter((curve) => curve.headline)
      .map(({ headline, colour }) => ({ cell: headline, colour }));
  }
  const valid = curves[0].cells.filter((cell) => !cell.isInvalid);
  return valid.map((cell, place) => ({
    cell,
    colour: valid.length > 1 ? rampColour(place, valid.length) : curves[0].colour,
  }));
}

function distributionChart({ key, label, unit }, shown, levels) {
  // Quantiles cannot be averaged, so each repeat has its own line.
  const lines = shown.flatMap(({ cell, colour }) =>
    cell.points.map((point) => ({
      name: describeCell(cell) + (cell.isOverloaded ? " (overloaded)" : ""),
      colour,
      hasMarkers: false,
      dots: (point.charts.quantiles[key] ?? [])
        .map((ms, place) => ({ x: ms, y: 100 * levels[place] }))
        .filter((_, place) => supportsQuantile(point[key]?.count, levels[place])),
    })),
  );
  return lineChart({
    title: label,
    x: { title: unit, logAbove: 4, isCropped: true },
    y: { title: `% of ${key === "itl_ms" ? "gaps" : "requests"} at or below`, max: 100 },
    lines,
  });
}

function percentileTable(cell) {
  const rows = ANALYSIS.figures
    .filter((row) => (row.is_charted || row.slo_term) && isKnown(cell.mean(`${row.key}.mean`)))
    .sort((a, b) => b.is_charted - a.is_charted)
    .map(({ key, label }) => ({
      head: label,
      cells: [tally(`${key}.count`), ...STATISTICS.map((name) => listedFigure(key, name))].map(
        (shown) => figureElement("td", cell, shown),
      ),
    }));
  const headings = [{ name: "Samples" }, ...STATISTICS.map((name) => ({ name, unit: "ms" }))];
  return tableCard(
    `At ${describeCell(cell)}`,
    table("Latency", headings, rows),
    cell.points.length > 1 && "Each is the mean of the repeats' own.",
    percentileNote(),
  );
}

function distributionsSection({ curves, cells, quantileLevels, simulated }) {
  const shown = distributedCells(curves);
  const intro = [
    "A line ends at the highest percentile that its sample supports.",
    curves.length > 1 && "At the headline points.",
    cells.some((cell) => cell.isInvalid) && "Invalid points are left out.",
    shown.some(({ cell }) => cell.points.length > 1) && "Each repeat has its own line.",
    shown.some(({ cell }) => cell.mean("requests.sent") >= 20000) &&
      "Curves of over 20,000 requests come from an even sample; the tables use them all.",
  ];
  const charted = ANALYSIS.figures.filter((row) => row.is_charted);
  const tables = curves.map((curve) => curve.headline && percentileTable(curve.headline));
  return section(
    { id: "distributions", title: "Latency distributions", intro, simulated },
    columns(charted.map((row) => distributionChart(row, shown, quantileLevels))),
    curves.length > 2 ? folded("Percentiles of each", tables) : tables,
  );
}
