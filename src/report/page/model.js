// Arranges the results for showing. A cell is the repeats of one point, and a curve is the cells
// of one run that differ only in their load.

const SERIES_COLOURS = 8;
const PARTLY_SIMULATED = "partly simulated";
const PARTIAL_ENDINGS = ["interrupted", "abandoned", "out-of-time"];
const LOAD_KINDS = {
  concurrency: { axis: "Concurrent streams", describe: (load) => plural(load, "stream") },
  batch: { axis: "Batch size", describe: (load) => `batch ${formatExact(load)}` },
  rate: {
    axis: "Requests per second, asked for",
    describe: (load) => `${formatExact(load)} req/s`,
  },
  live_sessions: { axis: "Live sessions", describe: (load) => plural(load, "live session") },
  session_rate: {
    axis: "Sessions per second, asked for",
    describe: (load) => `${formatExact(load)} sessions/s`,
  },
  "rate-plan": { axis: "Mean rate of the plan, per second", describe: () => "the rate plan" },
  trace: { axis: "Speed of the trace", describe: (load) => `${formatExact(load)}× speed` },
};

function seriesColour(index) {
  return `var(--series-${index % SERIES_COLOURS})`;
}

function isInvalid(point) {
  return point.findings.some((finding) => finding.level === "invalid");
}

function isOverloaded(point) {
  return (
    point.ending === "overloaded" ||
    point.findings.some((finding) => finding.check === "server-overloaded")
  );
}

function loadKindOf({ load: { kind }, sessions }) {
  return (sessions && { concurrency: "live_sessions", rate: "session_rate" }[kind]) || kind;
}

function describeLoad(point) {
  return LOAD_KINDS[loadKindOf(point)].describe(point.load.value);
}

function describeLengths(point) {
  const spell = (range) =>
    range.deviation
      ? [range.mean, range.deviation].map(formatExact).join("~")
      : unique([range.min, range.max]).map(formatExact).join("–");
  const describe = (range, side) => range && `${spell(range)} ${side}`;
  const input = point.sessions ? "added per turn" : "in";
  return joined(
    [describe(point.workload.input_tokens, input), describe(point.workload.output_tokens, "out")],
    ", ",
  );
}

/** Whether so many values can show the quantile, as statistic_is_supported decides. */
function supportsQuantile(count, quantile) {
  return quantile <= 0.5 || count * (1 - quantile) > ANALYSIS.fewest_values_above - 1e-9;
}

function supportsPath(point, path) {
  if (path === "interactivity.agentx_tokens_per_s")
    return supportsPath(point, "e2e_per_token_ms.p90");
  const [, key, percent] = path.match(/^(.*)\.p(\d+)$/) ?? [];
  return !key || supportsQuantile(valueAt(point, `${key}.count`), percent / 100);
}

function makeCell(run, { points: places, means, intervals }) {
  const points = places.map((place) => run.points[place]);
  const [first] = points;
  const values = (path) => points.map((point) => valueAt(point, path));
  return {
    run,
    points,
    load: first.load.value,
    name: describeLoad(first) + (run.search && first.repeat > 1 ? " (again)" : ""),
    isInvalid: points.some(isInvalid),
    isOverloaded: points.some(isOverloaded),
    endedEarly: points.some((point) => point.ending === "overloaded"),
    values,
    isPartial: points.some((point) => PARTIAL_ENDINGS.includes(point.ending)),
    isCapped: points.some((point) => point.cap),
    mean: (path) =>
      points.every((point) => supportsPath(point, path)) ? valueAt(means ?? first, path) : null,
    interval: (path) => intervals[path],
    firstRepeat: () => makeCell(run, { points: places.slice(0, 1), intervals: {} }),
  };
}

function makeCurves(run, isOverlay) {
  const given = ANALYSIS.curves[run.index];
  return given.map((analysed) => {
    const cells = analysed.loads.map((load) => makeCell(run, load));
    const [first] = cells[0].points;
    const curve = {
      run,
      cells,
      kind: loadKindOf(first),
      name: joined([isOverlay && run.name, given.length > 1 && describeLengths(first)]),
      throughput: analysed.throughput,
      meetsSlo: analysed.meets_slo,
    };
    for (const cell of cells) cell.curve = curve;
    return Object.assign(curve, describeHeadline(curve, analysed));
  });
}

/** A real server can be run beside the simulated engine's power meter. */
function hasSimulatedMeter({ result }) {
  return (result.power?.devices ?? []).some((device) => device.source === "simulated");
}

function makeRun({ name, result, charts }, index, all) {
  const pretence = result.simulated
    ? "(simulated)"
    : hasSimulatedMeter({ result }) && "(simulated power)";
  const isMixed = all.length > 1 && all.some((other) => !other.result.simulated);
  const isNameShared = all.filter((other) => other.name === name).length > 1;
  const run = {
    index,
    name: joined([name, isNameShared && `(${index + 1})`, isMixed && pretence], " "),
    result,
    points: result.points.map((point, place) => ({
      ...point,
      index: place,
      charts: charts[place],
    })),
    search: result.max_load,
    slo: result.rules?.slo_ms,
  };
  run.curves = makeCurves(run, all.length > 1);
  return run;
}

function simulatedLabel(runs, isSimulated) {
  return runs.every(isSimulated) ? "simulated" : runs.some(isSimulated) ? PARTLY_SIMULATED : null;
}

function makeReport(data) {
  const runs = data.runs.map(makeRun);
  const curves = runs.flatMap((run) => run.curves);
  curves.forEach((curve, index) => {
    curve.colour = seriesColour(index);
  });
  const simulated = simulatedLabel(runs, (run) => run.result.simulated);
  return {
    runs,
    ab: data.ab,
    curves,
    cells: curves.flatMap((curve) => curve.cells),
    isOverlay: runs.length > 1,
    quantileLevels: data.quantile_levels,
    simulated,
    simulatedWithPower: simulated ?? (runs.some(hasSimulatedMeter) ? "simulated power" : null),
  };
}

function describeCell(cell) {
  return joined([cell.curve.name, cell.name]);
}

/** For a heading that belongs to one run of several. */
function ofRun(report, run, title) {
  return joined([report.isOverlay && run.name, title], ": ");
}
