// Times at which no request got any output: their marks on the timeline, and their table.

const MOST_SHOWN_STALLS = 12;
const LEAST_STALL_PX = 2;

/** The run's longest, in time order and numbered from 1. */
function stallsOf({ points }) {
  return points
    .flatMap((point) => (point.stalls?.longest ?? []).map((stall) => ({ ...stall, point })))
    .sort((a, b) => b.duration_ms - a.duration_ms)
    .slice(0, MOST_SHOWN_STALLS)
    .sort((a, b) => a.start_s - b.start_s)
    .map((stall, place) => ({
      ...stall,
      number: place + 1,
      from: stall.start_s,
      to: stall.start_s + stall.duration_ms / 1000,
    }));
}

function markStalls(chart, stalls) {
  const { ctx, chartArea: area } = chart;
  let freeFrom = 0;
  for (const stall of stalls) {
    const [left, right] = stageEdges(chart, stall);
    const width = Math.max(right - left, LEAST_STALL_PX);
    ctx.save();
    ctx.fillStyle = paint("var(--bad)", width > 3 * LEAST_STALL_PX ? 0.16 : 0.5);
    ctx.fillRect(left, area.top, width, area.bottom - area.top);
    ctx.fillStyle = paint("var(--bad)");
    ctx.fillRect(left, area.top, width, RIBBON_PX / 2);
    ctx.restore();
    const middle = left + width / 2;
    if (middle < freeFrom) continue;
    drawText(ctx, `${stall.number}`, middle, area.top - RIBBON_PX - 26, {
      colour: "var(--bad)",
      align: "center",
      weight: 700,
    });
    freeFrom = middle + 2 * TICK_DIGIT_PX;
  }
}

function stallPlace({ point, replica, from, to }) {
  const { window_start_s, window_end_s } = point.charts;
  const outside =
    !isKnown(window_start_s) || to <= window_start_s
      ? "warm-up"
      : from >= window_end_s && "cool-down";
  return joined([describeLoad(point), replica && `replica ${replica}`, outside]);
}

function stallsCard(report, run) {
  const stalls = stallsOf(run);
  const count = run.points.reduce((sum, point) => sum + (point.stalls?.count ?? 0), 0);
  const headings = [
    { name: "Start", unit: "s" },
    { name: "Time of day", unit: "UTC" },
    { name: "No output for", unit: "ms" },
    { name: "Held", unit: "requests" },
    { name: "Meanwhile" },
  ];
  const rows = stalls.map((stall) => ({
    head: `${stall.number}: ${stallPlace(stall)}`,
    cells: [
      element("td", formatFigure(stall.start_s)),
      element("td", new Date(Math.round(stall.start_unix_s * 1000)).toISOString().slice(11, 23)),
      element("td", formatFigure(stall.duration_ms)),
      element("td", formatCount(stall.paused_requests + stall.waiting_requests)),
      element("td.prose", stall.meanwhile.text || "nothing that was recorded"),
    ],
  }));
  return tableCard(
    ofRun(report, run, "Stalls"),
    table("Stall", headings, rows),
    count > stalls.length && `These are the longest ${stalls.length} of ${formatCount(count)}.`,
    "In a stall, no request got any output. llmdyno report --slowest 5 gives ids and the server's log.",
  );
}
