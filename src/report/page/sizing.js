// The fleet that --target-rate needs. Each run's conclusion has the same in words, with the reasons.

function sizingSection(report) {
  const runs = report.runs.filter((run) => run.result.sizing);
  if (!runs.length) return null;
  const figures = [
    figure("replicas", "Replicas", null, formatCount),
    figure("gpus", "GPUs", null, formatCount),
    figure("replica.capacity_per_s", "Capacity of each", "per second"),
    figure("replica.load_share", "Load on each", "%", formatPercent),
    figure("cost_per_hour", "Cost", "an hour", formatMoney),
    figure("cost_per_million_tokens", "Cost of a million", "output tokens", formatMoney),
    figure("cost_per_million_total_tokens", "Cost of a million", "tokens in all", formatMoney),
    figure("power_w", "GPU power, up to", "W"),
  ];
  const records = runs.map((run) => ({ ...run.result.sizing, run }));
  const targetOf = ({ run, target_rate, unit }) =>
    ofRun(report, run, `${formatExact(target_rate)} ${unit}/s`);
  return section(
    { id: "sizing", title: "Sizing", simulated: report.simulatedWithPower },
    tableCard(
      "The fleet for the target rate",
      recordTable("Target", targetOf, figures, records),
      "From the cautious end of each replica's capacity. It assumes even load balancing, and has no spare replica. The conclusion says why a figure is unknown.",
    ),
  );
}

function formatMoney(amount) {
  return amount >= 1 ? withDecimals(amount, 2) : formatFigure(amount);
}
