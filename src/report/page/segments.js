// A rate plan's segments, and the server's recovery after each burst.

function segmentRates({ load }) {
  const [{ from_per_s, to_per_s }] = load.plan;
  return unique([from_per_s, to_per_s]).map(formatExact).join("→");
}

function describeSegment(segment) {
  return `${segment.segment}: ${segmentRates(segment)} ${segment.sessions ? "sessions" : "req"}/s`;
}

/** The timeline's stages of a point that has segments. A whole window goes on while it drains. */
function segmentStages({ segments, charts }) {
  let from = charts.window_start_s;
  const stages = segments.map((segment) => {
    const stage = { kind: "window", from, to: from + segment.window.duration_s, point: segment };
    from = stage.to;
    return stage;
  });
  return [...stages, { kind: "cooldown", from, to: charts.window_end_s }];
}

function recoveriesOf(stages) {
  return stages
    .filter(({ point }) => point?.recovery?.time_s > 0)
    .map(({ point, to }) => ({ from: to, to: to + point.recovery.time_s }));
}

function segmentFigures(cell) {
  const latencies = ["ttft_ms", "tpot_ms", "e2e_ms"].flatMap((key) =>
    ["mean", "p99"].map((statistic) => listedFigure(key, statistic)),
  );
  const isCounted = (key) => cell.points.some((point) => point.requests[key]);
  return present([
    tally("requests.ok", "OK", "requests"),
    isCounted("failed") && tally("requests.failed", "Failed", "requests"),
    isCounted("abandoned") && tally("requests.abandoned", "Hung up", "requests"),
    listedFigure(cell.curve.throughput),
    latencies,
    attainmentFigure(),
    figure("waiting_at_end", "Waiting at end", "requests", formatCount),
    figure("recovery.time_s", "Recovery", "s"),
    listedFigure("energy.joules_per_output_token"),
  ]);
}

function segmentsTable(cell) {
  const figures = segmentFigures(cell);
  const [{ segments }] = cell.points;
  const repeatsOf = (place) => present(cell.points.map((point) => point.segments[place]));
  const rows = segments.map((segment, place) => ({
    head: [
      `${describeSegment(segment)} for ${formatExact(segment.load.plan[0].duration_s)} s`,
      repeatsOf(place).some((one) => one.overloaded) && tag("warning", "fell behind"),
      repeatsOf(place).some((one) => one.cap || one.ending !== "complete") &&
        tag("plain", "partial"),
    ],
    cells: figures.map((shown) =>
      figureElement("td", cell, { ...shown, path: `segments.${place}.${shown.path}` }),
    ),
  }));
  const reasons = segments.flatMap(({ segment }, place) =>
    unique(present(repeatsOf(place).map((one) => one.recovery?.reason))).map(
      (reason) => `Segment ${segment} has no recovery time: ${reason}.`,
    ),
  );
  return tableCard(
    joined(["By segment", cell.curve.name], ": "),
    table("Segment", figures, rows),
    "Latencies are of the requests that were due in a segment, and throughput is of the tokens that arrived in it.",
    reasons,
  );
}

function segmentsSection({ cells, simulatedWithPower }) {
  return section(
    { id: "segments", title: "Segments", simulated: simulatedWithPower },
    cells.filter((cell) => cell.points[0].segments?.length).map(segmentsTable),
  );
}
