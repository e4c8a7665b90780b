// Charts of figures against the load. A trait is {path, name, look}: one line for each curve.

function curveKeys(curves) {
  return curves.map(({ name, colour }) => ({ name, colour }));
}

function traitLines(curve, traits, xOf) {
  return traits.flatMap(({ path, name, look, showsRepeats, hasBars = true }, place) => {
    const dots = curve.cells.map((cell) => ({
      x: xOf(cell),
      y: cell.mean(path),
      yEnds: hasBars ? cell.interval(path) : null,
      cell,
      isBest: !place && cell === curve.best,
    }));
    const repeats = curve.cells
      .filter((cell) => showsRepeats && cell.points.length > 1 && !cell.isInvalid)
      .flatMap((cell) => cell.values(path).map((y) => ({ x: xOf(cell), y, cell })));
    return [
      { name, look, colour: curve.colour, dots },
      { name: "one repeat", look: "scatter", colour: curve.colour, dots: repeats },
    ];
  });
}

function loadChart(curves, { traits: wanted, limitsOf = () => [], ...chart }) {
  const cells = curves.flatMap((curve) => curve.cells);
  if (cells.length < 2) return null;
  const measured = wanted.filter(({ path }) => cells.some((cell) => isKnown(cell.mean(path))));
  const loads = unique(cells.map((cell) => cell.load));
  // With one load, what varies is the run or the lengths.
  const byName = loads.length === 1;
  // A lone dot has no line to dash.
  const traits = measured.map((trait) =>
    byName ? { ...trait, look: trait.look ? "hollow" : "dot" } : trait,
  );
  const x = byName
    ? {
        title: `At ${describeLoad(cells[0].points[0])}`,
        names: curves.map((curve) => curve.name.slice(-24)),
      }
    : {
        title: LOAD_KINDS[curves[0].kind].axis,
        ticks: [...present(curves.map((curve) => curve.best?.load)), ...loads],
        logAbove: 6,
      };
  const xOf = (cell) => (byName ? curves.indexOf(cell.curve) : cell.load);
  const colour = curves.length > 1 ? "var(--muted)" : curves[0].colour;
  const traitKeys = traits.map(({ name, look }) => ({ name, look, colour }));
  const lines = curves.flatMap((curve) => traitLines(curve, traits, xOf));
  // A line that simply stops would hide the loads at which the server did worst.
  const absent = cells
    .filter((cell) => !isKnown(cell.mean(traits[0].path)))
    .map((cell) => describeCell(cell) + (cell.isOverloaded ? " (overloaded)" : ""));
  const lacksPercentile = wanted.some(({ path }) =>
    cells.some((cell) => cell.points.some((point) => !supportsPath(point, path))),
  );
  const caption = [
    absent.length > 0 && `Unknown at ${absent.join("; ")}.`,
    lacksPercentile && percentileNote(),
  ];
  return lineChart({
    ...chart,
    caption,
    x,
    lines,
    limits: limitsOf(curves),
    keys: [curveKeys(curves), traitKeys],
  });
}

/** Streams and requests per second cannot share an axis, so each kind of load has its own chart. */
function loadCharts(curves, chart) {
  const having = curves.filter((curve) =>
    curve.cells.some((cell) => chart.traits.some(({ path }) => isKnown(cell.mean(path)))),
  );
  return groupBy(having, (curve) => curve.kind).map((alike) => loadChart(alike, chart));
}
