// Prefill and decode: the profile of `llmdyno phases`, or the simple split of an ordinary run.

function phasesCaveat(run) {
  return (
    run.points.some(isInvalid) &&
    element(
      "p.caveat",
      "Some points are invalid, and these figures may rest on them. See the findings.",
    )
  );
}

function phasesHeadline(report, run) {
  if (!run.result.phases) return null;
  const { prefill, decode, interference } = run.result.phases;
  const longest = highest(
    prefill.lengths.filter((row) => isKnown(row.tokens_per_s)),
    (row) => row.input_tokens,
  );
  const fastest = highest(decode.grid, (row) => row.tokens_per_s);
  const shown = (name, value, unit, detail) =>
    isKnown(value) && tile(name, element("b", formatFigure(value)), unit, detail);
  const where = (row) => `batch ${row?.batch}, ${formatCount(row?.input_tokens)} tokens in`;
  const tiles = present([
    shown(
      "Prefill",
      longest?.tokens_per_s,
      "tok/s",
      `a prompt of ${formatCount(longest?.input_tokens)} tokens`,
    ),
    shown("Decode, alone", decode.ms_per_token, "ms/token", where(decode)),
    fastest?.batch > 1 && shown("Decode, at most", fastest.tokens_per_s, "tok/s", where(fastest)),
    shown("Lost to a long prompt", interference?.lost_ms, "ms", "by each stream that was decoding"),
  ]);
  return (
    tiles.length > 0 && [
      report.isOverlay && element("h3", run.name),
      phasesCaveat(run),
      element("div.tiles", tiles),
    ]
  );
}

function prefillChart(report, runs) {
  const lines = runs.flatMap((run, index) => {
    const { lengths } = run.result.phases.prefill;
    const line = (name, key, look) => ({
      name: ofRun(report, run, name),
      look,
      colour: seriesColour(index),
      dots: lengths.map((row) => ({ x: row.input_tokens, y: row[key] })).sort((a, b) => a.x - b.x),
    });
    return [line("measured", "latency_ms"), line("server's own", "server_ms", "dashed")];
  });
  return lineChart({
    title: "Prefill: time to one token",
    x: { title: "Input tokens" },
    y: { title: "ms" },
    lines,
  });
}

function decodeChart(report, runs) {
  const lines = runs
    .flatMap((run) =>
      groupBy(run.result.phases.decode.grid, (row) => formatCount(row.input_tokens)).map(
        (rows) => ({
          name: ofRun(report, run, `${formatCount(rows[0].input_tokens)} tokens in`),
          dots: rows
            .map((row) => ({ x: row.batch, y: row.ms_per_token }))
            .sort((a, b) => a.x - b.x),
        }),
      ),
    )
    .map((line, index) => ({ ...line, colour: seriesColour(index) }));
  const ticks = lines.flatMap((line) =>
    line.dots.filter((dot) => isKnown(dot.y)).map((dot) => dot.x),
  );
  return lineChart({
    title: "Decode: time for a token",
    x: { title: "Batch size", ticks, logAbove: 6 },
    y: { title: "ms" },
    lines,
  });
}

/** A term is its key, its unit, and a factor that makes it readable. */
function describeFit(lead, fit, terms) {
  const parts = terms
    .filter(([key]) => isKnown(fit[key]))
    .map(([key, unit, factor = 1]) => {
      const high = fit.intervals?.[key]?.[1];
      const margin = isKnown(high) && `(±${formatFigure((high - fit[key]) * factor)})`;
      return joined([formatFigure(fit[key] * factor), margin, "ms", unit], " ");
    });
  if (!parts.length) return null;
  const doubt = fit.poor_fit
    ? ` It fits badly, missing by up to ${formatPercent(fit.worst_miss)}%: go by the table.`
    : "";
  return `${lead}: ${parts.join(" + ").replaceAll("+ -", "− ")}.${doubt}`;
}

function phasesTables(report, run) {
  const { prefill, decode, interference, energy_is_of_cpu: isOfCpu } = run.result.phases;
  const interval = figure("interval_ms", "95% interval", "ms", (ends) =>
    formatInterval(ends, formatFigure),
  );
  const speed = figure("tokens_per_s", "Throughput", "tok/s");
  const joules = figure("joules_per_token", isOfCpu ? "CPU energy" : "GPU energy", "J/token");
  const prefillFigures = [
    figure("latency_ms", "Time", "ms"),
    interval,
    speed,
    figure("server_ms", "Server's own", "ms"),
    joules,
  ];
  const decodeFigures = [
    figure("input_tokens", "Input", "tokens", formatCount),
    figure("ms_per_token", "Time", "ms/token"),
    interval,
    speed,
    figure("difference_ms_per_token", "By difference", "ms/token"),
    figure("server_ms_per_token", "Server's own", "ms/token"),
    joules,
  ];
  const interferenceFigures = [
    figure("streams", "Decoding", "streams", formatCount),
    figure("lost_ms", "Lost by each", "ms"),
    figure("usual_gap_ms", "Usual gap", "ms"),
    figure("longest_gap_ms", "Longest gap", "ms"),
    figure("ttft_ms", "The prompt's TTFT", "ms"),
  ];
  const lengthOf = (row) => `${formatCount(row.input_tokens)} tokens`;
  return [
    phasesCaveat(run),
    tableCard(
      ofRun(report, run, "Prefill, one request at a time"),
      recordTable("Prompt", lengthOf, prefillFigures, prefill.lengths),
      describeFit("Fit", prefill, [
        ["fixed_ms", "fixed"],
        ["ms_per_token", "a token"],
        ["ms_per_token_squared", "× (thousands of tokens)²", 1e6],
      ]),
    ),
    tableCard(
      ofRun(report, run, "Decode"),
      recordTable("Batch", (row) => String(row.batch), decodeFigures, decode.grid),
      describeFit("By batch", decode.by_batch, [
        ["ms_alone", "alone"],
        ["ms_per_further_request", "for each further request"],
      ]),
      describeFit("By context", decode.by_context, [
        ["fixed_ms", "fixed"],
        ["ms_per_context_token", "for each thousand tokens", 1e3],
      ]),
      decode.grid.some((row) => !isKnown(row.ms_per_token)) &&
        "A row without figures never had its whole batch decoding at once.",
    ),
    tableCard(
      ofRun(report, run, "A long prompt amid decoding"),
      recordTable("Prompt", lengthOf, interferenceFigures, present([interference])),
    ),
  ];
}

function splitCards({ curves, cells }) {
  const figures = [
    figure("split.prefill_tokens_per_s", "Prefill", "tok/s"),
    figure("split.decode_tokens_per_s", "Decode", "tok/s"),
  ];
  const charts = figures.map(({ path, name }) =>
    loadCharts(curves, {
      title: `${name} speed of one request`,
      y: { title: "tok/s" },
      traits: [{ path }],
    }),
  );
  return columns(charts) ?? tableCard("The speed of one request", cellTable(cells, figures));
}

function phasesSection(report) {
  const profiled = report.runs.filter((run) => run.result.phases);
  const split = splitCards(report);
  const intro =
    split &&
    "The prefill speed of one request is its input over its TTFT, and so includes queueing. llmdyno phases leaves that out.";
  return section(
    {
      id: "phases",
      title: "Prefill and decode",
      intro,
      simulated: profiled.length ? report.simulatedWithPower : report.simulated,
    },
    split,
    columns(prefillChart(report, profiled), decodeChart(report, profiled)),
    profiled.map((run) => phasesTables(report, run)),
  );
}
