// The few figures that a reader came for: tiles for one curve, and a table for several.

const MOST_TILES = 6;

function tile(name, value, unit, detail, margin) {
  return element(
    "div.card.tile",
    element("h3", name),
    element("p", value, " ", element("span.unit", unit), margin),
    note(detail),
  );
}

/** Each is the figure of a tile, and one for the line under it. */
function headlineFigures(curve) {
  const throughput = listedFigure(curve.throughput);
  const latency = (key) => {
    const tail = isKnown(curve.headline.mean(`${key}.p99`)) ? "p99" : "p50";
    return [listedFigure(key, "mean"), { ...listedFigure(key, tail), lead: tail }];
  };
  const energy = (key, name) =>
    curve.throughput === "output_tokens_per_s"
      ? figure(`${key}.joules_per_output_token`, name, "J/token")
      : figure(`${key}.joules_per_total_token`, `${name}, input`, "J/token");
  const sessions = [
    listedFigure("sessions.finished_per_hour"),
    { ...listedFigure("sessions.mean_time_s"), lead: "each takes" },
  ];
  // A mix counts each single request as a session too.
  const isMix = Boolean(curve.headline.points[0].classes);
  return [
    ...(isMix ? [] : [sessions]),
    [listedFigure("documents_per_s"), listedFigure("requests_per_s")],
    ...(curve.throughput === "media.audio_s_per_s"
      ? []
      : [[listedFigure("media.audio_s_per_s"), listedFigure("requests_per_s")]]),
    [{ ...throughput, name: `${throughput.name} throughput` }, listedFigure("requests_per_s")],
    curve.headline.points[0].sessions && !isMix
      ? [
          listedFigure("interactivity.agentx_tokens_per_s"),
          { ...listedFigure("interactivity.mlperf_tokens_per_s"), lead: "MLPerf's" },
        ]
      : [
          listedFigure("split.decode_tokens_per_s"),
          { ...listedFigure("tpot_ms", "mean"), lead: "mean TPOT" },
        ],
    latency("ttft_ms"),
    [listedFigure("json_share"), { ...listedFigure("output_tokens", "mean"), lead: "replies of" }],
    [attainmentFigure(), { ...listedFigure("slo.good_requests_per_s"), lead: "goodput" }],
    [energy("energy", "GPU energy"), { ...listedFigure("energy.mean_w"), lead: "mean" }],
    latency("e2e_ms"),
    [
      energy("cpu_energy", "CPU energy"),
      { ...figure("cpu_energy.mean_w", "Power", "W"), lead: "mean" },
    ],
  ];
}

function headlineTiles(curve) {
  const cell = curve.headline;
  const tiles = headlineFigures(curve)
    .filter(([main]) => isKnown(cell.mean(main.path)))
    .slice(0, MOST_TILES)
    .map(([main, minor]) => {
      const [key] = main.path.split(".");
      const isUncertain = cell.values(`${key}.uncertain`).some(Boolean);
      const detail =
        joined([minor.lead, figureText(cell, minor), minor.unit], " ") +
        (isUncertain ? ", uncertain" : "");
      const value = valueElement("b", cell, main);
      return tile(main.name, value, main.unit, detail, marginElement(cell, main));
    });
  return element("div.tiles", tiles);
}

function headlineIntro(curve) {
  const { headline: cell, best, run } = curve;
  if (!cell) return [];
  return [
    `At ${cell.name}${best ? `, ${curve.whyBest}` : ""}.`,
    run.slo && `The SLO is ${describeSlo(run)}.`,
    cell.points.length > 1 && `Means of ${cell.points.length} repeats.`,
    cell.points.some((point) => point.findings.length) &&
      "This point has a warning; see the findings.",
  ];
}

function headlineTable(curves) {
  const shown = curves.filter((curve) => curve.headline);
  const all = shown.flatMap(headlineFigures).map(([main]) => main);
  const figures = groupBy(all, (main) => main.path).map(([main]) => main);
  const rows = shown.map((curve) => cellRow(curve.headline, figures, false));
  const rules = unique(shown.filter((curve) => curve.best).map((curve) => curve.whyBest));
  return tableCard(
    "Side by side",
    table("Load", figures, rows),
    rules.length > 0 && `Each row is at its own best load: ${rules.join("; or ")}.`,
  );
}

/** Figures of unlike workloads look comparable when they stand side by side. */
function unlikeRunsCaveat(runs) {
  const measured = runs.filter((run) => run.points.length);
  const prints = measured.map((run) => ({ ...run.result.workload, slo: run.slo }));
  const differing = unique(prints.flatMap(Object.keys)).filter(
    (key) => unique(prints.map((print) => JSON.stringify(print[key]))).length > 1,
  );
  return differing.length > 0 && `These runs differ in: ${differing.map(workloadTerm).join(", ")}.`;
}

function headlineSection(report) {
  const { curves, runs } = report;
  const only = curves.length === 1 && !report.isOverlay ? curves[0] : null;
  const caveats = [
    ...curves.map((curve) => curve.caveat && joined([curve.name, curve.caveat], ": ")),
    ...runs.map(
      (run) =>
        run.points.length > 0 &&
        run.result.status !== "complete" &&
        ofRun(report, run, "The run did not finish."),
    ),
    unlikeRunsCaveat(runs),
  ];
  return section(
    {
      id: "headline",
      title: "Headline",
      intro: only ? headlineIntro(only) : [],
      simulated: report.simulatedWithPower,
    },
    present(caveats).map((text) => element("p.caveat", text)),
    only ? only.headline && headlineTiles(only) : headlineTable(curves),
    runs.map((run) => phasesHeadline(report, run)),
  );
}
