// What sessions got done, and the figures of the AgentX scenario.

function sessionsTable(cells) {
  const count = (key) => ({ ...listedFigure(key), combine: sum });
  return tableCard(
    "Sessions",
    cellTable(cells, [
      listedFigure("sessions.finished_per_hour"),
      listedFigure("sessions.mean_time_s"),
      figure("sessions.time_s.p50", "Median time", "s"),
      listedFigure("sessions.mean_live"),
      ...["started", "finished", "failed"].map((what) => count(`sessions.${what}`)),
      listedFigure("interactivity.agentx_tokens_per_s"),
      listedFigure("interactivity.mlperf_tokens_per_s"),
      listedFigure("sessions.joules_per_session"),
    ]),
    "The counts are those inside the window.",
    cells.some((cell) => cell.points[0].classes) &&
      "In a mix, a single request counts as a session. See Classes for each class's own sessions.",
    ...unique(cells.map((cell) => cell.points[0].sessions.reason)),
  );
}

function agentxTables(cells) {
  const rows = [
    ["interactivity_tokens_per_s", "E2E normalized interactivity, tok/s"],
    ["ttft_ms", "TTFT, ms"],
    ["e2e_ms", "E2E, ms"],
    ["tpot_ms", "TPOT, ms"],
    ["inverse_tpot_per_s", "1/TPOT, tok/s"],
  ];
  const statistics = ["mean", "p50", "p75", "p90", "p95"].map((name) => figure(name, name));
  const latencies = (cell) =>
    tableCard(
      `AgentX's latencies, unofficial, at ${describeCell(cell)}`,
      recordTable(
        "Figure",
        (record) => record.name,
        statistics,
        rows.map(([key, name]) => ({ name, ...cell.mean(`agentx.${key}`) })),
      ),
    );
  const rates = (key, unit) =>
    ["Input", "Output", "Total"].map((name) =>
      figure(`agentx.${key}.${name.toLowerCase()}`, name, unit),
    );
  return [
    tableCard(
      "AgentX's throughput, unofficial",
      cellTable(cells, [
        ...rates("tokens_per_s", "tok/s"),
        ...rates("tokens_per_s_per_gpu", "tok/s per GPU"),
        ...cacheFigures(""),
      ]),
      "It is taken from the first start to the last end.",
      unique(cells.map((cell) => cell.points[0].agentx.caveat)).slice(0, 1),
    ),
    columns(cells.map(latencies)),
  ];
}

function sessionsSection({ curves, cells, simulatedWithPower }) {
  const playing = curves.filter((curve) => curve.cells[0].points[0].sessions);
  const against = (path, title, unit) =>
    loadCharts(playing, { title, y: { title: unit }, traits: [{ path }] });
  return section(
    { id: "sessions", title: "Sessions", simulated: simulatedWithPower },
    columns(
      against("sessions.finished_per_hour", "Sessions finished against load", "per hour"),
      against("interactivity.agentx_tokens_per_s", "AgentX's interactivity against load", "tok/s"),
    ),
    sessionsTable(playing.flatMap((curve) => curve.cells)),
    agentxTables(cells.filter((cell) => cell.points[0].agentx)),
  );
}
