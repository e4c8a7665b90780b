// Which point stands for a curve. An invalid one never does.

// On a plateau, more load buys only latency, and noise would decide which point is highest.
const PLATEAU_SHARE = 0.02;

/** The share of requests that must meet the SLO. */
function targetAttainment(run) {
  return run.result.rules.attainment;
}

function describeSlo(run) {
  const limits = Object.entries(run.slo).map(
    ([term, ms]) => `${SLO_TERMS[term].name} ≤ ${formatExact(ms)} ms`,
  );
  return `${limits.join(", ")} for ${formatExact(100 * targetAttainment(run))}% of requests`;
}

function meetsSlo(cell) {
  const attainment = cell.mean("slo.attainment");
  // The allowance is for the rounding in a mean of repeats.
  return isKnown(attainment) && attainment >= targetAttainment(cell.run) - 1e-12;
}

function bestOf({ run, cells, throughput }) {
  if (run.search) {
    const best = cells.find((cell) => cell.points[0].index === run.search.point);
    return {
      best,
      whyBest: `the highest load that held${run.search.confirmed ? "" : ", not confirmed"}`,
    };
  }
  const fit = cells.filter(
    (cell) => !cell.isInvalid && !cell.isOverloaded && (!run.slo || meetsSlo(cell)),
  );
  const fastest = highest(fit, (cell) => cell.mean(throughput));
  const best =
    fastest &&
    fit.find((cell) => cell.mean(throughput) >= (1 - PLATEAU_SHARE) * fastest.mean(throughput));
  const why = [
    best !== fastest && `the lowest load within ${100 * PLATEAU_SHARE}% of`,
    "the highest throughput",
    cells.some((cell) => cell.isInvalid) && "of the valid points",
    run.slo ? "within the SLO" : cells.some((cell) => cell.isOverloaded) && "without overload",
  ];
  return { best, whyBest: joined(why, " ") };
}

/** `headline` is the cell to show, `best` the one to mark, and `caveat` says why they may differ. */
function chooseHeadline(curve) {
  const { run, cells } = curve;
  const { best, whyBest } = bestOf(curve);
  if (best) return { headline: best, best: cells.length > 1 ? best : null, whyBest };
  const valid = cells.filter((cell) => !cell.isInvalid);
  if (!valid.length) return { caveat: "No point is valid, so there are no headline figures." };
  if (run.slo && !valid.some(meetsSlo)) {
    const headline = highest(valid, (cell) => cell.mean("slo.attainment")) ?? valid[0];
    return { headline, caveat: "No valid point met the SLO. This one came nearest." };
  }
  const [headline] = valid;
  const caveat = headline.isOverloaded
    ? "The server was overloaded, so these latencies depend on how long the point ran."
    : "No point qualifies as the best. This is the lowest valid load.";
  return { headline, caveat };
}
