// What the timeline draws besides its lanes: stages, names, means, and readings under the pointer.

const RIBBON_PX = 6;

function stageEdges({ scales }, stage) {
  return [stage.from, stage.to].map((seconds) => scales.x.getPixelForValue(seconds));
}

function shadeStage(chart, stage) {
  const { ctx, chartArea: area } = chart;
  const [left, right] = stageEdges(chart, stage);
  const colour = stage.point && isInvalid(stage.point) ? "var(--bad)" : `var(--${stage.kind})`;
  ctx.save();
  ctx.fillStyle = paint(colour, STAGES[stage.kind].opacity);
  ctx.fillRect(left, area.top, right - left, area.bottom - area.top);
  ctx.fillStyle = paint(colour);
  ctx.fillRect(left, area.top - RIBBON_PX, right - left, RIBBON_PX);
  ctx.restore();
  if (stage.point?.segment > 1)
    drawLine(ctx, [left, area.top - RIBBON_PX], [left, area.bottom], {
      colour: "var(--muted)",
      dash: [2, 3],
    });
}

function shadeRecovery(chart, recovery) {
  const { ctx, chartArea: area } = chart;
  const [left, right] = stageEdges(chart, recovery);
  ctx.save();
  ctx.fillStyle = paint("var(--warning)", 0.16);
  ctx.fillRect(left, area.top, right - left, area.bottom - area.top);
  ctx.fillStyle = paint("var(--warning)");
  ctx.fillRect(left, area.top - RIBBON_PX, right - left, RIBBON_PX);
  ctx.restore();
}

/** From the longest to the shortest, for as much room as there is. */
function stageNames(run, { point, from, to }) {
  if (!point) return [`start-up ${formatFigure(to - from)} s`, "start-up"];
  const { phase, load, workload } = point;
  if (point.segment) return [describeSegment(point), segmentRates(point), `${point.segment}`];
  if (phase?.role === "prefill") return [`prefill ${workload.input_tokens?.max}`, "prefill"];
  if (phase) return [`${phase.role} × ${load.value}`, `× ${load.value}`];
  return present([
    run.curves.length > 1 && joined([describeLoad(point), describeLengths(point)]),
    describeLoad(point),
    formatExact(load.value),
  ]);
}

function nameStages(chart, run, stages) {
  const { ctx, chartArea: area } = chart;
  const named = stages
    .filter((stage) => stage.point || stage.kind === "startup")
    .sort((a, b) => a.from - b.from);
  const best = run.curves.flatMap((curve) => curve.best?.points ?? []);
  ctx.font = `600 11.5px ${Chart.defaults.font.family}`;
  let freeFrom = 0;
  for (const stage of named) {
    const [left, right] = stageEdges(chart, stage);
    const names = stageNames(run, stage);
    const name =
      names.find((text) => ctx.measureText(text).width < right - left + 8) ?? names.at(-1);
    const [middle, half] = [(left + right) / 2, ctx.measureText(name).width / 2];
    if (middle - half < freeFrom || middle + half > chart.width) continue;
    const colour = !stage.point
      ? "var(--muted)"
      : isInvalid(stage.point)
        ? "var(--bad)"
        : best.includes(stage.point)
          ? "var(--good)"
          : "var(--ink)";
    drawText(ctx, name, middle, area.top - RIBBON_PX - 11, {
      colour,
      align: "center",
      weight: 600,
    });
    freeFrom = middle + half + 4;
  }
}

function markLane(chart, lane, scale, stages, pointedS) {
  const { ctx, chartArea: area } = chart;
  for (const stage of stages.filter(({ point }) => point && isKnown(lane.meanOf(point)))) {
    const [left, right] = stageEdges(chart, stage);
    const y = scale.getPixelForValue(lane.meanOf(stage.point));
    drawLine(ctx, [left, y], [right, y], { colour: "var(--ink)", width: 1.25 });
  }
  const step = lane.pieces.flat().find(({ from, to }) => from <= pointedS && pointedS < to);
  const reading = isKnown(pointedS) ? `${formatFigure(step?.value)} ${lane.unit}` : lane.unit;
  const [x, y] = [area.left + 8, scale.top + 16];
  const width = drawText(ctx, lane.name, x, y, { colour: lane.colour, weight: 700, size: 12.5 });
  drawText(ctx, reading, x + width + 7, y, {
    colour: isKnown(pointedS) ? "var(--ink)" : "var(--muted)",
  });
}

function timelineMarks(run, stages, lanes) {
  const stalls = stallsOf(run);
  let pointedS;
  return {
    id: "timelineMarks",
    beforeDraw(chart) {
      for (const stage of stages) shadeStage(chart, stage);
      for (const recovery of recoveriesOf(stages)) shadeRecovery(chart, recovery);
    },
    afterDatasetsDraw(chart) {
      const { ctx, chartArea: area, scales } = chart;
      nameStages(chart, run, stages);
      markStalls(chart, stalls);
      for (const [place, lane] of lanes.entries())
        markLane(chart, lane, scales[`y${place}`], stages, pointedS);
      if (!isKnown(pointedS)) return;
      const x = scales.x.getPixelForValue(pointedS);
      drawLine(ctx, [x, area.top], [x, area.bottom], { colour: "var(--muted)" });
    },
    afterEvent({ chartArea: area, scales }, happening) {
      const { type, x } = happening.event;
      pointedS =
        type !== "mouseout" && x >= area.left && x <= area.right
          ? scales.x.getValueForPixel(x)
          : undefined;
      happening.changed = true;
    },
  };
}
