// All that is needed to judge the run, and to make it again.

function settingText(value) {
  if (value === null || value === undefined) return null;
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function known(value, describe) {
  return isKnown(value) ? describe(value) : null;
}

function describeResume({ after_points, earlier_server, earlier_url }) {
  return (
    after_points > 0 &&
    `after point ${after_points}, until then with ${earlier_server} at ${earlier_url}`
  );
}

function serverTerms(result) {
  const { server, host, power, plan } = result;
  const unmetered = unique(result.points.map((point) => point.energy_reason));
  return termList([
    ["Engine", describeEngine(result)],
    ["Model", server?.model],
    ["Address", plan?.url],
    ["Context", known(server?.context_tokens, (tokens) => `${formatCount(tokens)} tokens`)],
    ["Start-up", known(server?.startup_s, (seconds) => `${formatFigure(seconds)} s`)],
    ["Metered", joined([describeDevices(chargedDevices(result)), power?.chosen_by], ": ")],
    ["No GPU energy", joined(unmetered, "; ")],
    ["Platform", result.platform],
    // The server may be on another machine, so this is not called its hardware.
    [
      "Client's machine",
      joined(
        [
          host?.cpu,
          known(host?.cores, (cores) => plural(cores, "core")),
          known(host?.memory_bytes, (bytes) => `${formatFigure(bytes / 2 ** 30)} GiB`),
        ],
        ", ",
      ),
    ],
    [
      "Client's system",
      joined([host?.name, host?.kernel && `Linux ${host.kernel}`, host?.architecture], ", "),
    ],
    ["llmdyno", result.llmdyno],
    ["Started", formatDate(result.start_unix_s)],
    ["Resumed", joined((result.resumes ?? []).map(describeResume), "; ")],
  ]);
}

function describeData({ data, points }) {
  if (!data) return null;
  return joined(
    [
      `${data.file} (${data.kind}) gave ${plural(data.rows, "row")}`,
      data.empty_rows > 0 && `${formatCount(data.empty_rows)} empty ones were left out`,
      data.rows_over_context > 0 &&
        `${formatCount(data.rows_over_context)} over the context limit were left out`,
      data.lengthened_rows > 0 &&
        `${formatCount(data.lengthened_rows)} were made longer to hold their images`,
      data.read_whole === false && "the rest was not read",
      points.some((point) => point.prompts?.cycled) && "its prompts were cycled",
    ],
    "; ",
  );
}

function workloadTerm(key) {
  const names = new Map([
    ["api", "API"],
    ["slo", "SLO"],
    ["length", "measured length"],
    ["request", "request fields"],
  ]);
  return names.get(key) ?? key.replaceAll("_", " ");
}

function workloadTerms(run) {
  const nameOf = (key) => workloadTerm(key).replace(/^./, (letter) => letter.toUpperCase());
  const fingerprint = Object.entries(run.result.workload ?? {}).map(([key, value]) => [
    nameOf(key),
    settingText(value),
  ]);
  return termList([
    ...fingerprint,
    ["File", describeData(run.result)],
    ["SLO", run.slo && describeSlo(run)],
  ]);
}

function runSetup(report, run) {
  const { plan, command_line: command } = run.result;
  const flags = Object.entries(plan ?? {})
    .filter(([, value]) => value !== false)
    .map(([flag, value]) => [flag, settingText(value)]);
  return [
    card(
      ofRun(report, run, "Repeat this run"),
      command && element("pre.command", command),
      folded("Every setting", termList(flags)),
    ),
    columns(
      card(ofRun(report, run, "Server and hardware"), serverTerms(run.result)),
      card(ofRun(report, run, "Workload"), workloadTerms(run)),
    ),
  ];
}

function setupSection(report) {
  const setups = report.runs.map((run) =>
    report.runs.length > 2 ? folded(run.name, runSetup(report, run)) : runSetup(report, run),
  );
  return section({ id: "setup", title: "Setup" }, setups);
}
