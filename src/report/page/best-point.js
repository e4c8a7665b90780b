// Words for the point that stands for a curve. analysis/curve.c chooses it.

function describeSlo({ slo, result: { rules } }) {
  const describeClassSlo = ([name, own]) =>
    own.slo_ms &&
    `${describeSlo({ slo: own.slo_ms, result: { rules: { ...own, attainment: rules.attainment } } })} in ${name}`;
  if (rules.classes) return joined(Object.entries(rules.classes).map(describeClassSlo), "; ");
  const percentileOf = (term) => rules.slo_percentiles?.[term];
  const describe = (term) =>
    joined(
      [
        inSentence(SLO_TERMS.get(term)),
        percentileOf(term) && `p${percentileOf(term)}`,
        `≤ ${formatExact(slo[term])} ms`,
      ],
      " ",
    );
  const terms = Object.keys(slo);
  const together = terms.filter((term) => !percentileOf(term)).map(describe);
  const share = `for ${formatExact(100 * rules.attainment)}% of requests`;
  return joined(
    [
      terms.filter(percentileOf).map(describe),
      together.length > 0 && `${together.join(", ")} ${share}`,
    ],
    "; ",
  );
}

function whyBest({ run, cells }, choice, headline) {
  if (choice === "held" && headline.points[0].load.value > run.search.value)
    return "a step that met the SLO, although it is above the search's answer";
  if (choice === "held") return "the nearest measured step at or below the search's answer";
  const why = [
    choice === "plateau" && `the lowest load within ${100 * ANALYSIS.plateau_share}% of`,
    "the highest throughput",
    cells.some((cell) => cell.isInvalid) && "of the valid points",
    run.slo ? "within the SLO" : cells.some((cell) => cell.isOverloaded) && "without overload",
  ];
  return joined(why, " ");
}

/** `headline` is the cell to show, `best` the one to mark, and `caveat` says why they may differ. */
function describeHeadline(curve, { headline: place, choice }) {
  const headline = curve.cells[place];
  const caveat = {
    none_valid: "No point is valid, so there are no headline figures.",
    nearest_slo:
      curve.cells.length > 1
        ? "No valid point met the SLO. This one came nearest."
        : "This point missed the SLO.",
    lowest_valid: headline?.isOverloaded
      ? "The server was overloaded, so these latencies depend on how long the point ran."
      : "No point qualifies as the best. This is the lowest valid load.",
  }[choice];
  if (caveat) return { headline, caveat };
  const best = curve.cells.length > 1 ? headline : null;
  return { headline, best, whyBest: whyBest(curve, choice, headline) };
}
