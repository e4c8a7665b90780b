// The findings of a run, a kind at a time, with the gravest first.

function findingsOf({ index, points, result }) {
  const hasRepeats = points.some((point) => point.repeat > 1);
  const ofPoints = points.flatMap((point) =>
    point.findings.map((finding) => ({
      ...finding,
      place: point.label + (hasRepeats ? ` #${point.repeat}` : ""),
      isProvoked: ANALYSIS.provoked[index][point.index].includes(finding.check),
    })),
  );
  return [...ofPoints, ...(result.phases?.findings ?? [])];
}

function findingItem([first, ...others]) {
  const tone = first.isProvoked ? "plain" : first.level === "invalid" ? "bad" : "warning";
  return element(
    "div.finding",
    element(
      "p",
      tag(tone, first.level),
      " ",
      element("b", first.check),
      first.place && element("span.note", ` at ${first.place}`),
    ),
    element("p", first.message),
    folded(
      `Also at ${plural(others.length, "other point")}`,
      termList(others.map(({ place, message }) => [place, message])),
    ),
  );
}

function findingItems(findings) {
  return groupBy(findings, ({ level, check }) => `${level} ${check}`)
    .sort(([a], [b]) => (b.level === "invalid") - (a.level === "invalid"))
    .map(findingItem);
}

function findingsCard(report, run) {
  const findings = findingsOf(run);
  return card(
    ofRun(report, run, "Findings"),
    findingItems(findings.filter((finding) => !finding.isProvoked)),
    folded(
      "At steps that the search chose, to find the limit",
      findingItems(findings.filter((finding) => finding.isProvoked)),
    ),
  );
}
