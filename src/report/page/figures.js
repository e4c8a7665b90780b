// The name, unit and format of each figure, by its path in a point of result.json.

const LATENCIES = {
  ttft_ms: "TTFT",
  tpot_ms: "TPOT",
  itl_ms: "ITL",
  e2e_ms: "E2E",
  longest_gap_ms: "Longest gap",
};

const SLO_TERMS = {
  ttft: { name: "TTFT", latency: "ttft_ms" },
  tpot: { name: "TPOT", latency: "tpot_ms" },
  gap: { name: "longest gap", latency: "longest_gap_ms" },
  e2e: { name: "E2E", latency: "e2e_ms" },
};

function figure(path, name, unit, format = formatFigure) {
  return { path, name, unit, format };
}

/** Added up over the repeats, where other figures are averaged. */
function tally(path, name, unit) {
  return { ...figure(path, name, unit, formatCount), combine: sum };
}

function latencyFigure(key, statistic) {
  return {
    ...figure(`${key}.${statistic}`, `${LATENCIES[key]} ${statistic}`, "ms"),
    isLatency: true,
  };
}

function throughputFigure(path) {
  return figure(path, path === "input_tokens_per_s" ? "Input" : "Output", "tok/s");
}

function attainmentFigure() {
  return figure("slo.attainment", "SLO met", "%", formatAttainment);
}

function figureText(cell, { path, format, combine = mean, isLatency }) {
  const value = combine(cell.values(path));
  // Ending a point early cancels its slowest requests.
  return (isLatency && cell.endedEarly && isKnown(value) ? "≥ " : "") + format(value);
}

/** Each figure says where in result.json it comes from, and how repeats were combined. */
function figureElement(kind, cell, shown) {
  return withData(element(kind, figureText(cell, shown)), {
    run: cell.run.index,
    points: cell.points.map((point) => point.index).join(),
    figure: shown.path,
    as: (shown.combine ?? mean).name,
  });
}
