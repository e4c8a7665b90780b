// The whole run on one time axis: a lane for each quantity, over the shaded stages.

const LANE_HEIGHT_PX = 96;
const TIME_AXES_PX = 92;
// More steps than this would show each burst of a batching server and hide the level.
const MOST_STEPS = 200;
const LEAST_STEP_PX = 5;
const TICK_DIGIT_PX = 7.5;
// A lane reaches this far above its top tick, which leaves room for its name.
const LANE_HEADROOM = 1.42;

const LANES = [
  {
    name: "GPU power",
    unit: "W",
    series: ["watts_before", "watts"],
    mean: "energy.mean_w",
    colour: 1,
    isUnbroken: true,
  },
  {
    name: "Output",
    unit: "tok/s",
    series: ["output_tokens_per_s"],
    mean: "output_tokens_per_s",
    colour: 0,
  },
  {
    name: "Input",
    unit: "tok/s",
    series: ["embedded_tokens_per_s"],
    mean: "input_tokens_per_s",
    colour: 0,
  },
  {
    name: "In flight",
    unit: "requests",
    series: ["in_flight"],
    mean: "mean_concurrency",
    colour: 2,
  },
  {
    name: "Server's queue",
    unit: "requests",
    series: ["waiting"],
    mean: "server_side.waiting.mean",
    colour: 3,
  },
  {
    name: "KV cache use",
    unit: "%",
    series: ["kv_cache_use"],
    mean: "server_side.kv_cache_use.mean",
    colour: 4,
    scale: 100,
  },
];

const LATENCY_LANES = [
  { name: "Offered", unit: "req/s", series: ["offered_per_s"], colour: 2 },
  { name: "Failed", unit: "req/s", series: ["failed_per_s"], colour: 1 },
  { name: "TTFT", unit: "ms", series: ["ttft_ms"], mean: "ttft_ms.mean", colour: 0 },
  { name: "TPOT", unit: "ms", series: ["tpot_ms"], mean: "tpot_ms.mean", colour: 3 },
  { name: "E2E", unit: "ms", series: ["e2e_ms"], mean: "e2e_ms.mean", colour: 4 },
  { name: "Longest wait", unit: "ms", series: ["longest_wait_ms"], colour: 1 },
];

const STAGES = {
  startup: { name: "start-up", opacity: 0.12 },
  warmup: { name: "warm-up", opacity: 0.12 },
  window: { name: "measured window", opacity: 0.07 },
  cooldown: { name: "cool-down", opacity: 0.15 },
};

function stagesOf({ result, points }) {
  const launches = (result.launches ?? []).map((launch) => ({
    kind: "startup",
    from: launch.start_s,
    to: launch.ready_s,
  }));
  const ofPoints = points.flatMap((point) => {
    const { start_s, window_start_s, window_end_s, end_s } = point.charts;
    return [
      { kind: "warmup", from: start_s, to: window_start_s ?? end_s },
      point.segments?.length
        ? segmentStages(point)
        : { kind: "window", from: window_start_s, to: window_end_s ?? end_s, point },
      { kind: "cooldown", from: window_end_s, to: end_s },
    ].flat();
  });
  return [...launches, ...ofPoints].filter(
    ({ from, to }) => isKnown(from) && isKnown(to) && to > from,
  );
}

/** Joins neighbouring steps until they last about `leastS`. */
function stepsOf({ start_s, step_s, values, is_peak }, leastS, scale) {
  const count = Math.max(1, Math.min(values.length, Math.round((values.length * step_s) / leastS)));
  return Array.from({ length: count }, (_, place) => {
    const [first, end] = [place, place + 1].map((edge) =>
      Math.floor((edge * values.length) / count),
    );
    const known = values.slice(first, end).filter(isKnown);
    const value = is_peak && known.length ? Math.max(...known) : mean(known);
    return {
      from: start_s + first * step_s,
      to: start_s + end * step_s,
      value: isKnown(value) ? value * scale : null,
    };
  });
}

/** Each piece is the steps of one series. Nothing is drawn across the time between two. */
function laneDots({ pieces, isUnbroken }) {
  return pieces.flatMap((steps, place) => {
    const [first, last] = [steps[0], steps.at(-1)];
    const middles = steps.map(({ from, to, value }) => ({ x: (from + to) / 2, y: value }));
    const joinsNext = isUnbroken && pieces[place + 1]?.[0].from - last.to < 0.01;
    const dots = [{ x: first.from, y: first.value }, ...middles, { x: last.to, y: last.value }];
    return joinsNext ? dots : [...dots, { x: last.to, y: null }];
  });
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return (
    power *
    [1, 1.2, 1.6, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 10].find(
      (step) => step * power >= value * (1 - 1e-9),
    )
  );
}

function lanesOf({ points }, wanted, spanS) {
  return wanted.flatMap((lane) => {
    const scale = lane.scale ?? 1;
    const pieces = present(
      points.map((point) => lane.series.map((key) => point.charts.series[key])),
    ).map((series) =>
      stepsOf(series, spanS / Math.min(MOST_STEPS, innerWidth / LEAST_STEP_PX), scale),
    );
    if (!pieces.length) return [];
    const meanOf = (point) =>
      lane.mean && isKnown(valueAt(point, lane.mean)) ? valueAt(point, lane.mean) * scale : null;
    const peak = Math.max(
      0,
      ...pieces.flat().map((step) => step.value),
      ...points.flatMap((point) => point.segments ?? point).map(meanOf),
    );
    return { ...lane, colour: seriesColour(lane.colour), pieces, meanOf, top: roundUp(peak || 1) };
  });
}

function laneScale(lane, place, lanes) {
  const digits = Math.max(...lanes.map(({ top }) => formatExact(top).length));
  return {
    type: "linear",
    position: "left",
    stack: "lanes",
    weight: -place,
    min: 0,
    max: lane.top * LANE_HEADROOM,
    afterBuildTicks: fixedTicks([0, lane.top]),
    // Chart.js shares the width out among stacked axes, which on a phone cuts digits off.
    afterFit(scale) {
      scale.width = 10 + TICK_DIGIT_PX * digits;
    },
    grid: { drawBorder: false, drawTicks: false },
    ticks: { autoSkip: false, padding: 6, callback: formatExact },
  };
}

function timeScale(from, to) {
  const [unit, seconds] = to > 4 * 3600 ? ["h", 3600] : to > 600 ? ["min", 60] : ["s", 1];
  return {
    type: "linear",
    min: from,
    max: to,
    afterBuildTicks(scale) {
      const rough = (to - from) / seconds / Math.max(4.5, scale.chart.width / 80);
      const power = 10 ** Math.floor(Math.log10(rough));
      const step = seconds * power * [1, 2, 5, 10].find((each) => each * power >= rough);
      scale.ticks = [];
      for (let place = Math.ceil(from / step); place * step <= to; place++)
        scale.ticks.push({ value: place * step });
    },
    grid: { drawOnChartArea: false, drawBorder: false },
    ticks: { maxRotation: 0, callback: (value) => `${formatExact(value / seconds)} ${unit}` },
  };
}

/** The `wanted` lanes that the run has, from a time to its last reply. */
function lanesCard(run, { title, wanted, from, caption }) {
  const to = run.points.at(-1).charts.end_s;
  const stages = stagesOf(run).filter((stage) => stage.to > from);
  const lanes = lanesOf(run, wanted, to - from);
  if (!lanes.length || !(to > from)) return null;
  const datasetOfLane = (lane, place) => ({
    label: lane.name,
    data: laneDots(lane),
    yAxisID: `y${place}`,
    fill: "origin",
    borderColor: paint(lane.colour),
    backgroundColor: paint(lane.colour, 0.22),
    borderWidth: 1.4,
    borderJoinStyle: "round",
    pointRadius: 0,
    pointHoverRadius: 0,
  });
  const configure = () => ({
    type: "line",
    data: { datasets: lanes.map(datasetOfLane) },
    options: {
      layout: { padding: { top: 48, right: 2 } },
      scales: {
        x: timeScale(from, to),
        ...Object.fromEntries(
          lanes.map((lane, place) => [`y${place}`, laneScale(lane, place, lanes)]),
        ),
      },
      plugins: { tooltip: { enabled: false } },
    },
    plugins: [timelineMarks(run, stages, lanes)],
  });
  const keys = Object.entries(STAGES)
    .filter(([kind]) => stages.some((stage) => stage.kind === kind))
    .map(([kind, { name }]) => ({ name, colour: `var(--${kind})`, look: "block" }));
  if (run.points.some(isInvalid))
    keys.push({ name: "invalid point", colour: "var(--bad)", look: "block" });
  if (recoveriesOf(stages).length)
    keys.push({ name: "recovery", colour: "var(--warning)", look: "block" });
  if (stallsOf(run).length) keys.push({ name: "stall", colour: "var(--bad)" });
  const span = run.points[0].segments ? "segment" : "window";
  keys.push({ name: `mean in the ${span}`, colour: "var(--ink)" });
  const heightPx = lanes.length * LANE_HEIGHT_PX + TIME_AXES_PX;
  return chartCard({ title, keys, configure, heightPx, caption });
}

function timelineCard(report, run) {
  const hasPrelude = run.result.launches?.length || run.points[0].charts.series.watts_before;
  const title = report.isOverlay
    ? run.name
    : run.result.launches?.length
      ? "From launch to the last reply"
      : "From the start to the last reply";
  const from = hasPrelude ? 0 : run.points[0].charts.start_s;
  return lanesCard(run, { title, wanted: LANES, from });
}

function latencyCard(report, run) {
  return lanesCard(run, {
    title: ofRun(report, run, "Latency over time"),
    wanted: LATENCY_LANES,
    from: run.points[0].charts.start_s,
    caption:
      "Each latency is the mean of the requests that were due at that time and succeeded. " +
      "The last lane is the longest that any request went without output.",
  });
}

function timelineSection(report) {
  const cards = report.runs
    .filter((run) => run.points.length)
    .flatMap((run) => [
      latencyCard(report, run),
      stallsCard(report, run),
      timelineCard(report, run),
    ]);
  return section(
    { id: "timeline", title: "Timeline", simulated: report.simulatedWithPower },
    cards,
  );
}
