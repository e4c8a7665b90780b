// The classes of a mix.

function classNames({ cells }) {
  return Object.keys(cells[0].points[0].classes ?? {});
}

function describeClass(run, name, point) {
  const { model, api, data } = run.result.mix?.[name] ?? {};
  const perSession = point.workload.session_requests;
  const facts = [
    `${formatExact(Math.round(1000 * point.share) / 10)}% of requests`,
    describeLengths(point),
    perSession && `sessions of ${formatFigure(perSession)}`,
    data?.file,
    model,
    api && `${api} API`,
  ];
  return `${name}: ${joined(facts, ", ")}.`;
}

function classFigures(cells) {
  const classes = cells.flatMap((cell) => cell.points.flatMap((p) => Object.values(p.classes)));
  const latencies = ["ttft_ms", "tpot_ms", "e2e_ms"].flatMap((key) =>
    ["mean", "p99"].map((statistic) => listedFigure(key, statistic)),
  );
  return present([
    tally("requests.ok", "OK", "requests"),
    classes.some((one) => one.requests.failed) && tally("requests.failed", "Failed", "requests"),
    listedFigure("requests_per_s"),
    listedFigure("output_tokens_per_s"),
    latencies,
    attainmentFigure(),
    listedFigure("input_tokens", "mean"),
    listedFigure("output_tokens", "mean"),
    listedFigure("sessions.finished_per_hour"),
    listedFigure("sessions.mean_time_s"),
  ]);
}

function classesTable(curve) {
  const { run, cells } = curve;
  const figures = classFigures(cells);
  const names = classNames(curve);
  const rows = cells.flatMap((cell) =>
    names.map((name) => ({
      head: [
        element("small.place", cell.name),
        name,
        cell.points.some((point) => point.classes[name].slo?.met === false) &&
          tag("warning", "missed its SLO"),
      ],
      cells: figures.map((shown) =>
        figureElement("td", cell, { ...shown, path: `classes.${name}.${shown.path}` }),
      ),
    })),
  );
  return tableCard(
    joined(["By class", curve.name], ": "),
    table("Class", figures, rows),
    names.map((name) => describeClass(run, name, cells[0].points[0].classes[name])),
  );
}

/** Each class becomes a curve of its own, whose paths lead into that class. */
function classCurves(curve) {
  return classNames(curve).map((name, place) => {
    const within = (path) => `classes.${name}.${path}`;
    const own = { ...curve, name: joined([curve.name, name]), colour: seriesColour(place) };
    own.cells = curve.cells.map((cell) => ({
      ...cell,
      curve: own,
      values: (path) => cell.values(within(path)),
      mean: (path) => cell.mean(within(path)),
      interval: (path) => cell.interval(within(path)),
    }));
    return own;
  });
}

function classCharts(curve) {
  const against = (path, title, unit) =>
    loadCharts(classCurves(curve), { title, y: { title: unit }, traits: [{ path }] });
  return columns(
    against("ttft_ms.mean", "Mean TTFT by class", "ms"),
    against("e2e_ms.mean", "Mean E2E by class", "ms"),
  );
}

function modelsTable(cell) {
  const figures = [
    figure("requests.ok", "OK", "requests", formatCount),
    figure("requests.failed", "Failed", "requests", formatCount),
    listedFigure("output_tokens_per_s"),
    ...["ttft_ms", "tpot_ms", "e2e_ms"].map((key) => listedFigure(key, "mean")),
  ];
  const [first] = cell.points;
  const parts = [["", first], ...Object.entries(first.classes ?? {})];
  const models = parts.flatMap(([name, part]) =>
    (part.models ?? []).map((one) => ({ ...one, model: joined([name, one.model], ": ") })),
  );
  return (
    models.length > 0 &&
    tableCard(
      `By model, at ${describeCell(cell)}`,
      recordTable("Model", (one) => one.model, figures, models),
      cell.points.length > 1 && "These are of the first repeat.",
    )
  );
}

function classesSection({ curves, cells, simulated }) {
  const mixes = curves.filter((curve) => classNames(curve).length > 0);
  return section(
    { id: "classes", title: mixes.length ? "Classes" : "Models", simulated },
    mixes.map((curve) => [classCharts(curve), classesTable(curve)]),
    cells.map(modelsTable),
  );
}
