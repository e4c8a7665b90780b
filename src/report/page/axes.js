// Axes for line charts. An axis is {title} and any of: ticks, names, max, isCropped (a linear
// one otherwise starts at 0) and logAbove, the ratio of its ends from which it is logarithmic.

const LEAST_TICK_SHARE = 1 / 14;

function roundTicks(low, high) {
  const steps = high / low > 300 ? [1] : high / low > 12 ? [1, 2, 5] : [1, 2, 3, 5, 7];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
    ticks.push(...steps.map((step) => step * 10 ** power));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

/** Leaves out ticks that would touch, as the last steps of a search do. Earlier ones win. */
function spacedTicks(values, position) {
  const least = (position(Math.max(...values)) - position(Math.min(...values))) * LEAST_TICK_SHARE;
  const kept = [];
  for (const value of unique(values)) {
    if (kept.every((other) => Math.abs(position(value) - position(other)) >= least))
      kept.push(value);
  }
  return kept.sort((a, b) => a - b);
}

function fixedTicks(values) {
  return (scale) => {
    scale.ticks = values.map((value) => ({ value }));
  };
}

function scaleOf(axis, drawn) {
  const values = [...drawn, ...(axis.ticks ?? [])];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const isLog = low > 0 && high / low >= axis.logAbove;
  const scale = {
    type: isLog ? "logarithmic" : "linear",
    title: { display: Boolean(axis.title), text: axis.title + (isLog ? " (log scale)" : "") },
    grid: { drawBorder: false, drawTicks: false },
    ticks: { padding: 8, maxRotation: 0, maxTicksLimit: 7, callback: formatExact },
  };
  if (axis.names) {
    Object.assign(scale, {
      min: -0.5,
      max: axis.names.length - 0.5,
      afterBuildTicks: fixedTicks([...axis.names.keys()]),
    });
    Object.assign(scale.ticks, {
      autoSkip: false,
      maxRotation: 60,
      callback: (place) => axis.names[place],
    });
    return scale;
  }
  if (isLog) {
    const margin = (high / low) ** 0.06;
    Object.assign(scale, { min: low / margin, max: high * margin });
  } else {
    Object.assign(
      scale,
      axis.isCropped ? {} : { beginAtZero: true, max: axis.max, suggestedMax: high * 1.04 },
    );
  }
  const ticks = axis.ticks
    ? spacedTicks(axis.ticks, isLog ? Math.log : Number)
    : isLog && roundTicks(scale.min, scale.max);
  if (ticks) {
    scale.afterBuildTicks = fixedTicks(ticks);
    scale.ticks.maxTicksLimit = ticks.length + 1;
    if (!isLog) scale.max = high * 1.06;
  }
  return scale;
}
