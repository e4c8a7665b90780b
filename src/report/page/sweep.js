// How throughput and latency trade against each other as the load grows.

const STATISTIC_LOOKS = { mean: null, p90: "dashed", p99: "dotted" };

function sloLimits(curves, term) {
  return unique(curves.map((curve) => curve.run.slo?.[term])).filter(isKnown);
}

function frontierChart(curves) {
  const lines = curves.map((curve) => ({
    name: curve.name,
    colour: curve.colour,
    dots: curve.cells.map((cell) => ({
      x: cell.mean("split.decode_tokens_per_s"),
      y: cell.mean("output_tokens_per_s"),
      xEnds: cell.interval("split.decode_tokens_per_s"),
      yEnds: cell.interval("output_tokens_per_s"),
      cell,
      label: formatExact(cell.load),
      isBest: cell === curve.best,
    })),
  }));
  return lineChart({
    title: "Throughput against speed per user",
    x: { title: "tok/s per user (labels give the load)" },
    y: { title: "output tok/s" },
    lines,
    limits: sloLimits(curves, "tpot").map((ms) => ({
      axis: "x",
      value: 1000 / ms,
      name: `SLO: TPOT ${formatExact(ms)} ms`,
    })),
  });
}

function throughputCharts(curves) {
  return groupBy(curves, (curve) => curve.throughput).map((alike) => {
    const path = alike[0].throughput;
    const isOutput = path === "output_tokens_per_s";
    const hasGoodput = isOutput && alike.some((curve) => curve.run.slo);
    return loadCharts(alike, {
      title: "Throughput against load",
      y: { title: `${isOutput ? "output" : "input"} tok/s` },
      traits: present([
        { path, name: hasGoodput && "throughput", showsRepeats: true },
        hasGoodput && { path: "slo.good_output_tokens_per_s", name: "goodput", look: "dashed" },
      ]),
    });
  });
}

function latencyCharts(curves, { key, title, slo_term: term }) {
  const statistics = curves.length > 1 ? ["mean", "p99"] : ["mean", "p90", "p99"];
  return loadCharts(curves, {
    title,
    y: { title: "ms", logAbove: 25 },
    traits: statistics.map((name) => ({
      name,
      path: `${key}.${name}`,
      look: STATISTIC_LOOKS[name],
      // Three bars on one load would hide each other.
      hasBars: name !== "p90",
    })),
    limitsOf: (shown) =>
      sloLimits(shown, term).map((ms) => ({
        axis: "y",
        value: ms,
        name: `SLO: ${formatExact(ms)} ms`,
      })),
  });
}

function sweepCharts({ curves, cells }) {
  if (cells.length < 2) return null;
  const isStreamed = (curve) => curve.cells.some((cell) => isKnown(cell.mean("ttft_ms.p50")));
  // For a streamed reply, E2E says little that its two parts do not.
  const isWanted = (row) =>
    sloLimits(curves, row.slo_term).length > 0 ||
    (row.key === "e2e_ms" ? !curves.every(isStreamed) : row.is_charted);
  return columns(
    frontierChart(curves),
    throughputCharts(curves),
    [...SLO_TERMS.values()].filter(isWanted).map((row) => latencyCharts(curves, row)),
  );
}

/** A server that went on generating has a finding instead. */
function hangUpNote(cells) {
  const verdicts = present(cells.map((cell) => cell.points.map((point) => point.hang_ups)));
  if (!verdicts.length || verdicts.some((each) => each.server_stopped === false)) return null;
  const stopped = verdicts.find((each) => each.server_stopped);
  return stopped
    ? `The server stopped generating when llmdyno hung up, going by ${stopped.evidence}.`
    : `There is no telling whether the server stopped generating when llmdyno hung up: ${verdicts[0].evidence}.`;
}

function pointsTable({ curves, cells }) {
  const throughputs = unique(curves.map((curve) => curve.throughput));
  const hasRepeats = cells.some((cell) => cell.points.length > 1);
  // A mix has its sessions by class.
  const areMixes = cells.every((cell) => cell.points[0].classes);
  const listed = ANALYSIS.figures.filter((row) => !(areMixes && row.key.startsWith("sessions.")));
  const figures = present([
    throughputs.map((key) => listedFigure(key)),
    listed.map((row) => row.columns.map((name) => listedFigure(row.key, name))),
    figure("round_ms.mean", "Round", "ms"),
    attainmentFigure(),
    figure("rate.offered_per_s", "Offered", cells[0]?.points[0].sessions ? "sessions/s" : "req/s"),
    figure("requests_per_s", "Served", "req/s"),
    tally("requests.ok", "OK"),
    tally("requests.failed", "Failed"),
    cells.some((cell) => cell.mean("requests.cancelled") > 0) &&
      tally("requests.cancelled", "Cancelled"),
    cells.some((cell) => cell.mean("requests.abandoned") > 0) &&
      tally("requests.abandoned", "Hung up"),
    listedFigure("input_tokens", "mean"),
    listedFigure("output_tokens", "mean"),
  ]);
  const repeats = unique(cells.map((cell) => cell.points.length)).sort((a, b) => a - b);
  return tableCard(
    cells.length > 1 ? "Every point" : "The point",
    cellTable(cells, figures),
    "± is the wider side of the 95% interval.",
    percentileNote(),
    hangUpNote(cells),
    cells.some((cell) => cell.isPartial) && "A partial point was stopped before its end.",
    cells.some((cell) => cell.isCapped && !cell.isPartial) &&
      "A capped point ended before it had the length or the precision that was asked for.",
    hasRepeats && `Figures are means of ${repeats.join(" or ")} repeats, and requests are totals.`,
    cells.some((cell) => cell.endedEarly && isKnown(cell.mean("e2e_ms.p50"))) &&
      "≥ marks a lower bound: the point was ended early, and its slowest requests were cancelled.",
  );
}

function sloTable({ cells, runs }) {
  const figures = [
    attainmentFigure(),
    listedFigure("slo.good_requests_per_s"),
    listedFigure("slo.good_output_tokens_per_s"),
    ...[...SLO_TERMS].map(([term, row]) =>
      tally(`slo.missed.${term}`, `Missed ${inSentence(row)}`, "requests"),
    ),
  ];
  const slos = unique(runs.filter((run) => run.slo).map(describeSlo));
  return tableCard(
    "Against the SLO",
    cellTable(cells, figures),
    `The SLO is ${slos.join("; or ")}.`,
  );
}

function sweepSection(report) {
  const title =
    report.cells.length < 2
      ? "Figures"
      : report.runs.every((run) => run.search)
        ? "Search"
        : "Sweep";
  return section(
    {
      id: "sweep",
      title,
      intro:
        report.cells.length > 1 &&
        "Error bars are 95% intervals. A dotted one is unknown, or has no end on the chart.",
      simulated: report.simulated,
    },
    sweepCharts(report),
    pointsTable(report),
    folded("Goodput, and which limits were missed", sloTable(report)),
  );
}
