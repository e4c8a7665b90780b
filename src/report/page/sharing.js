// Prefix-cache hits, allowed beside achieved, and conversations by turn.

function cacheFigures(prefix) {
  return ["cache.allowed_share", "cache.achieved_share"].map((key) => ({
    ...listedFigure(key),
    path: prefix + key,
  }));
}

function turnPlaces(cell) {
  return [...(cell.points[0].turns ?? []).keys()];
}

function turnChart(cells, title, y, traits) {
  const lines = cells.flatMap((cell, index) =>
    traits.map(({ path, name, look, scale = 1 }) => ({
      name,
      look,
      colour: seriesColour(index),
      dots: turnPlaces(cell).map((place) => {
        const value = cell.mean(`turns.${place}.${path}`);
        return {
          x: cell.points[0].turns[place].turn,
          y: isKnown(value) ? value * scale : null,
          cell,
        };
      }),
    })),
  );
  const keys = [
    cells.map((cell, index) => ({ name: describeCell(cell), colour: seriesColour(index) })),
    traits.map(({ name, look }) => ({ name, look, colour: "var(--muted)" })),
  ];
  const ticks = cells.flatMap((cell) => cell.points[0].turns.map((turn) => turn.turn));
  return lineChart({ title, x: { title: "Turn", ticks }, y, lines, keys });
}

function turnTable(cell) {
  const figuresAt = (place) => {
    const prefix = `turns.${place}.`;
    const latencies = [
      ["ttft_ms", "p50"],
      ["ttft_ms", "p99"],
      ["tpot_ms", "p50"],
      ["e2e_ms", "p50"],
    ].map((which) => listedFigure(...which));
    return [
      tally(`${prefix}requests`, "Requests"),
      figure(`${prefix}input_tokens.mean`, "Input", "tokens", formatCount),
      ...latencies.map((shown) => ({ ...shown, path: prefix + shown.path })),
      ...cacheFigures(prefix),
    ];
  };
  const rows = turnPlaces(cell).map((place) => ({
    head: String(cell.points[0].turns[place].turn),
    cells: figuresAt(place).map((shown) => figureElement("td", cell, shown)),
    look: cell.isInvalid && "invalid",
  }));
  return tableCard(
    [`By turn, at ${describeCell(cell)}`, cellTags(cell)],
    table("Turn", figuresAt(0), rows),
  );
}

function sharingSection({ cells, simulated }) {
  const sharing = cells.filter((cell) => cell.mean("cache.allowed_share") > 0);
  const talking = cells.filter((cell) => turnPlaces(cell).length);
  const isHeadline = (cell) => cell === cell.curve.headline;
  return section(
    {
      id: "sharing",
      title: talking.length ? "Conversations and the cache" : "Prefix cache",
      simulated,
    },
    columns(
      turnChart(talking, "TTFT by turn", { title: "ms", logAbove: 25 }, [
        { path: "ttft_ms.p50", name: "p50" },
      ]),
      turnChart(talking, "Cache hits by turn", { title: "% of prompt tokens", max: 100 }, [
        { path: "cache.achieved_share", name: "achieved", scale: 100 },
        { path: "cache.allowed_share", name: "allowed", look: "dashed", scale: 100 },
      ]),
    ),
    tableCard(
      "Cache hits",
      sharing.length > 0 &&
        cellTable(sharing, [...cacheFigures(""), listedFigure("ttft_ms", "p50")]),
      "Allowed is what an endless cache could have served.",
      sharing.some((cell) => isKnown(cell.mean("cache.achieved_share")))
        ? "Achieved is the server's own count."
        : "The server does not say what it achieved.",
    ),
    talking.filter(isHeadline).map(turnTable),
    folded(
      "By turn, at the other loads",
      talking.filter((cell) => !isHeadline(cell)).map(turnTable),
    ),
  );
}
