// The comparison with a baseline.

const GATE_TONES = { pass: "good", improved: "good", inconclusive: "warning" };

function gateTone(verdict) {
  return GATE_TONES[verdict] ?? "bad";
}

function gateVerdict(gate) {
  if (!gate) return null;
  const rows = gate.rows ?? [];
  const share = (tone) =>
    `${rows.filter((row) => gateTone(row.verdict) === tone).length} of ${plural(rows.length, "figure")}`;
  const errors = joined(
    (gate.errors ?? []).map((error) => error.message),
    " ",
  );
  const answersChanged = (gate.answers ?? []).some(({ verdict }) => verdict !== "pass");
  const [title, text] = {
    pass: [
      "Passed the gate",
      `None of ${plural(rows.length, "figure")} is worse than the baseline by more than its tolerance.`,
    ],
    regressed: [
      "Regressed",
      joined(
        [
          answersChanged && "The answers are not the baseline's.",
          rows.some((row) => gateTone(row.verdict) === "bad") &&
            `${share("bad")} failed against the baseline. The gate's table names them.`,
        ],
        " ",
      ),
    ],
    inconclusive: [
      "The gate is inconclusive",
      `${share("warning")} went beyond the tolerance, but within the noise. Use more repeats on both sides.`,
    ],
    invalid: ["The gate had no valid measurement to compare", errors],
  }[gate.verdict] ?? ["The gate refused to compare the runs", errors];
  return { tone: gateTone(gate.verdict), title, text };
}

function gateTable(rows) {
  const figures = [
    figure("baseline", "Baseline"),
    figure("measured", "Measured"),
    figure("change", "Change", null, formatChange),
    figure("interval", "Interval", null, (ends) => formatInterval(ends, formatChange)),
    figure("tolerance", "Tolerance", null, (share) =>
      isKnown(share) ? `${formatExact(100 * share)}%` : DASH,
    ),
    figure("repeats", "Repeats", "run", formatCount),
    figure("baseline_repeats", "Repeats", "baseline", formatCount),
  ];
  const headOf = (row) => [
    element("small.place", joined([row.case, row.point], ": ")),
    row.metric,
    tag(gateTone(row.verdict), row.verdict),
  ];
  return recordTable("Figure", headOf, figures, rows);
}

function gateCard(report, run) {
  const { gate } = run.result;
  if (!gate) return null;
  const rows = gate.rows ?? [];
  const [notable, passed] = [
    rows.filter((row) => row.verdict !== "pass"),
    rows.filter((row) => row.verdict === "pass"),
  ];
  const { title, text } = gateVerdict(gate);
  const node = card(
    ofRun(report, run, title),
    note(text, gate.platform && `Platform: ${gate.platform}.`, gate.notes ?? []),
    (gate.warnings ?? []).map((warning) =>
      note(
        `Warning in the ${warning.side}, ${warning.check} at ${warning.point}: ${warning.message}`,
      ),
    ),
    gateTable(notable.length ? notable : passed),
    notable.length > 0 && folded(`${plural(passed.length, "figure")} passed`, gateTable(passed)),
  );
  node.classList.add("long");
  return node;
}

function gateSection(report) {
  return section(
    { id: "gate", title: "Gate", simulated: report.simulatedWithPower },
    report.runs.map((run) => gateCard(report, run)),
  );
}
