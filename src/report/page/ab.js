// The outcome of `llmdyno ab`, whose two sides are the report's runs.

const AB_TITLES = { a: "A wins", b: "B wins" };

function abTable(rows) {
  const figures = [
    figure("a", "A"),
    figure("b", "B"),
    figure("change", "Change", "B against A", formatChange),
    figure("interval", "Interval", null, (ends) => formatInterval(ends, formatChange)),
    figure("rounds", "Rounds", null, formatCount),
  ];
  const headOf = (row) => [
    element("small.place", row.label),
    row.metric,
    row.decides && tag("plain", "decides"),
    row.verdict && tag(gateTone(row.verdict), row.verdict),
  ];
  return recordTable("Figure", headOf, figures, rows);
}

function blocksChart({ runs }, row) {
  const lines = runs.map((run) => ({
    name: run.name,
    colour: run.curves[0]?.colour,
    dots: run.points
      .filter((point) => point.label === row.label)
      .map((point) => ({ x: point.repeat, y: valueAt({ ...point.slo, ...point }, row.metric) })),
  }));
  return lineChart({
    title: `Block by block, at ${row.label}`,
    x: { title: "Pair of blocks" },
    y: { title: row.metric, isCropped: true },
    lines,
    caption:
      "What moves both lines is the machine or the workload. The gap between them is the servers'.",
  });
}

function abSection(report) {
  const { ab } = report;
  if (!ab) return null;
  const isDoubtful = ab.answers?.verdict === "changed" || ab.errors.length > 0;
  const tone = ab.verdict ? gateTone(ab.verdict) : isDoubtful ? "warning" : "good";
  return section(
    { id: "ab", simulated: report.simulated },
    element(
      `div.card.verdict.${tone}`,
      element("h3", joined([AB_TITLES[ab.winner] ?? "No winner", ab.verdict], ". Gate: ")),
      element("p.conclusion", ab.conclusion),
      ab.answers?.verdict === "changed" &&
        element("p", `${ab.answers.reason} ${ab.answers.example}`),
      termList([
        ["A", ab.sides.a.description],
        ["B", ab.sides.b.description],
      ]),
      ab.errors.map(({ message }) => element("p", message)),
      note(ab.notes),
    ),
    tableCard("Paired differences", abTable(ab.rows)),
    columns(ab.rows.filter((row) => row.decides).map((row) => blocksChart(report, row))),
  );
}
