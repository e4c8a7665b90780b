// The page travels without the docs, so it says what its figures mean. docs/metrics.md is the source.

const terms = () => [
  [
    "Point",
    "One load at one pair of lengths: a warm-up, a measured window and a cool-down. Latencies are those of the measured requests that succeeded.",
  ],
  [
    "Window",
    "A steady window keeps the load on before and after it, so neither the opening burst nor the drain bends a figure. A whole one runs from the first request's start to the last one's end.",
  ],
  [
    "Best",
    `Of the points that are valid, are not overloaded and meet any SLO, the lowest load within ${100 * ANALYSIS.plateau_share}% of their highest throughput. In a search, a step near its answer that met the SLO.`,
  ],
  [
    "Energy",
    "That of the metered devices over the window, idle power included. J/token divides it by the output tokens, or for embeddings by the input tokens.",
  ],
  [
    "Invalid",
    "A check found that the point's figures cannot be trusted. They are shown in red, and never as the best.",
  ],
  [
    "±",
    "The distance to the farther end of the 95% interval, rounded up; point at it for both ends. ±? means that the data cannot give an end within 100%. It leaves out how one launch of the server differs from the next.",
  ],
  ["A dash", `Unknown. It never means 0. ${percentileNote()}`],
];

function definitionsSection({ runs }) {
  const hasFigures = runs.some((run) => run.points.length);
  const ofTiles = ["output_tokens_per_s", "split.decode_tokens_per_s", "slo.good_requests_per_s"];
  const isForSessions = ({ key }) => /^(sessions|interactivity)\./.test(key);
  const hasSessions = runs.some((run) => run.points.some((point) => point.sessions));
  const figures = ANALYSIS.figures
    .filter((row) =>
      isForSessions(row)
        ? hasSessions && row.format !== "count"
        : row.is_charted || row.columns.length || ofTiles.includes(row.key),
    )
    .map((row) => [row.label, row.definition]);
  return section(
    { id: "definitions", title: "Definitions" },
    hasFigures && card(null, termList([...figures, ...terms()])),
  );
}
