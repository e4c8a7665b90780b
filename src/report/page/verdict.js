// Whether a run can be trusted, in a line. Of several things to say, the gravest is the title.

const TONES_BY_GRAVITY = ["bad", "warning", "good"];
const MOST_VERDICTS_IN_VIEW = 3;

function statusVerdict({ result, points }) {
  if (result.status === "complete") return null;
  const text = points.length
    ? `The figures below are of the ${plural(points.length, "point")} that it recorded.`
    : "Nothing was measured.";
  if (result.status === "interrupted")
    return { tone: "warning", title: "The run was interrupted", text };
  if (result.status === "running")
    return { tone: "warning", title: "The run is unfinished: still going, or killed", text };
  const neverReady = !points.length && !isKnown(result.server?.waited_s);
  return {
    tone: "bad",
    title: neverReady ? "The run failed: the server never became ready" : "The run failed",
    text,
  };
}

function validityVerdict(run) {
  const invalid = run.points.filter(isInvalid).length;
  // A search goes past what the server can take on purpose.
  if (!invalid || run.search) return null;
  return {
    tone: "bad",
    title:
      run.points.length > 1
        ? `Invalid: ${invalid} of ${run.points.length} points cannot be trusted`
        : "Invalid: the point cannot be trusted",
    text: "The findings say why.",
  };
}

function searchVerdict({ search, points }) {
  if (!search || !points.length) return null;
  if (!isKnown(search.value)) return { tone: "warning", title: "No load met the SLO" };
  // A rate that is fitted to random arrivals is an estimate, which no single step confirms.
  const isBounded = search.kind === "rate" && search.interval?.every(isKnown);
  const isSettled = (search.confirmed || isBounded) && search.limit !== "client";
  const isFloor = search.limit === "client" || search.limit === "range";
  return {
    tone: isSettled ? "good" : "warning",
    title: `Holds the SLO ${isFloor ? "to at least" : "up to"} ${LOAD_KINDS[loadKindOf(points[0])].describe(search.value)}`,
  };
}

function sloVerdict(run) {
  const missing = run.curves.filter((curve) => !curve.meetsSlo);
  if (!run.slo || run.search || !missing.length) return null;
  const cells = missing.flatMap((curve) => curve.cells);
  const title =
    missing.length < run.curves.length
      ? "At some lengths, no valid point met the SLO"
      : cells.length === 1 && !cells[0].isInvalid
        ? "The SLO was missed"
        : "No valid point met the SLO";
  return { tone: "warning", title, text: `It asks for ${describeSlo(run)}.` };
}

function findingsVerdict(run) {
  if (run.result.status !== "complete" || validityVerdict(run)) return null;
  const ofBaseline = (run.result.gate?.warnings ?? []).filter(({ side }) => side === "baseline");
  const warnings = findingsOf(run).length + ofBaseline.length;
  const count = (path) => formatCount(sum(run.points.map((point) => valueAt(point, path))));
  const text = `${plural(run.points.length, run.search ? "step" : "point")}, with ${count("requests.ok")} measured requests that succeeded and ${count("requests.failed")} that failed.`;
  if (run.search) return { tone: "good", text };
  // Warnings leave a run valid, so they do not displace the gate's verdict.
  if (warnings)
    return {
      tone: run.result.gate ? "good" : "warning",
      title: `Valid, with ${plural(warnings, "warning")}`,
      text,
    };
  return { tone: "good", title: "Valid, with no findings", text };
}

function verdictsOf(run) {
  return present([
    statusVerdict(run),
    validityVerdict(run),
    gateVerdict(run.result.gate),
    searchVerdict(run),
    sloVerdict(run),
    findingsVerdict(run),
  ]).sort((a, b) => TONES_BY_GRAVITY.indexOf(a.tone) - TONES_BY_GRAVITY.indexOf(b.tone));
}

function hasNothingToSay(run) {
  const [first, ...others] = verdictsOf(run);
  return first.tone === "good" && !others.length;
}

function verdictCard(report, run) {
  const [first, ...others] = verdictsOf(run);
  return element(
    `div.card.verdict.${first.tone}`,
    element("h3", ofRun(report, run, first.title)),
    run.points.length > 0 && element("p.conclusion", run.result.conclusion),
    first.text && element("p", first.text),
    others.map(({ title, text }) => element("p", title && element("b", `${title}. `), text)),
    run.result.error && element("pre", run.result.error),
  );
}

/** Of many runs, only those that cannot be trusted keep their cards in view. */
function verdictCards(report) {
  const cardsOf = (run) => [verdictCard(report, run), findingsCard(report, run)];
  const isBad = (run) => verdictsOf(run)[0].tone === "bad";
  const valid = report.runs.filter((run) => !isBad(run));
  if (valid.length <= MOST_VERDICTS_IN_VIEW) return report.runs.map(cardsOf);
  const remarked = valid.filter((run) => !hasNothingToSay(run));
  const titles = groupBy(remarked, (run) => verdictsOf(run)[0].title).map((alike) => [
    verdictsOf(alike[0])[0].title,
    alike.map((run) => run.name).join(", "),
  ]);
  return [
    report.runs.filter(isBad).map(cardsOf),
    element(
      `div.card.verdict.${remarked.length ? "warning" : "good"}`,
      element(
        "h3",
        remarked.length
          ? `${remarked.length} of ${report.runs.length} runs have remarks`
          : `The other ${valid.length} runs are valid, with no findings`,
      ),
      termList(titles),
    ),
    folded(`The verdicts and findings of these ${valid.length} runs`, valid.map(cardsOf)),
  ];
}

function verdictSection(report) {
  const cards =
    report.runs.length > 2 && report.runs.every(hasNothingToSay)
      ? element(
          "div.card.verdict.good",
          element("h3", `All ${report.runs.length} runs are valid, with no findings`),
          folded(
            "Each run's conclusion",
            termList(report.runs.map((run) => [run.name, run.result.conclusion])),
          ),
        )
      : verdictCards(report);
  return section({ id: "verdict", simulated: report.simulated }, cards);
}
