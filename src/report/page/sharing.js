// Prefix-cache hits, allowed beside achieved, why requests missed, and sessions by turn.

function cacheFigures(prefix) {
  return ["cache.allowed_share", "cache.achieved_share"].map((key) => ({
    ...listedFigure(key),
    path: prefix + key,
  }));
}

/** A breakdown is {key, first, last, axis}: its list in a point, and the keys of a group's range. */
const BY_TURN = { key: "turns", first: "turn", last: "last_turn", axis: "Turn" };
const BY_UNCACHED = {
  key: "by_uncached_tokens",
  first: "least_tokens",
  last: "most_tokens",
  axis: "Uncached tokens",
};

/** Repeats are averaged group by group, so where their groups differ, the first stands alone. */
function groupsOf(cell, { key, first, last }) {
  const lists = cell.points.map((point) => point[key] ?? []);
  const areAlike = unique(lists.map((list) => list.map((group) => group[first]).join())).length < 2;
  return lists[0].map((group, place) => ({
    cell: areAlike ? cell : cell.firstRepeat(),
    prefix: `${key}.${place}.`,
    name: unique([group[first], group[last]]).map(formatExact).join("–"),
    last: group[last],
  }));
}

function breakdownChart(cells, breakdown, title, y, traits) {
  const lines = cells.flatMap((cell, index) =>
    traits.map(({ path, name, look, scale = 1 }) => ({
      name,
      look,
      colour: seriesColour(index),
      dots: groupsOf(cell, breakdown).map((group) => {
        const value = group.cell.mean(group.prefix + path);
        return { x: group.last, y: isKnown(value) ? value * scale : null, cell };
      }),
    })),
  );
  const keys = [
    cells.map((cell, index) => ({ name: describeCell(cell), colour: seriesColour(index) })),
    traits.map(({ name, look }) => ({ name, look, colour: "var(--muted)" })),
  ];
  const groups = cells.flatMap((cell) => groupsOf(cell, breakdown));
  const hasRanges = groups.some(({ name }) => name.includes("–"));
  const x = {
    title: breakdown.axis + (hasRanges ? ", up to" : ""),
    ticks: groups.map((group) => group.last),
    logAbove: hasRanges ? 2 : undefined,
  };
  return lineChart({ title, x, y, lines, keys });
}

function breakdownTable(cell, breakdown) {
  const figuresAt = (prefix) => {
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
  const rows = groupsOf(cell, breakdown).map((group) => ({
    head: group.name,
    cells: figuresAt(group.prefix).map((shown) => figureElement("td", group.cell, shown)),
    look: cell.isInvalid && "invalid",
  }));
  return tableCard(
    [`By ${breakdown.axis.toLowerCase()}, at ${describeCell(cell)}`, cellTags(cell)],
    table(breakdown.axis, figuresAt(""), rows),
    breakdown === BY_UNCACHED &&
      !cell.points[0].cache.is_reported &&
      "The server gives no cached tokens, so these are the tokens that an endless cache would leave.",
  );
}

/** Each run's narrowest estimate is marked. */
function reuseChart(cells) {
  const shown = cells.filter((cell) => cell.points[0].cache.by_reuse_distance);
  const lines = shown.map((cell, index) => ({
    name: describeCell(cell),
    colour: seriesColour(index),
    dots: cell.points[0].cache.by_reuse_distance.map((bin) => ({
      x: bin.distance_tokens / 1e3,
      y: 100 * bin.hit_share,
    })),
  }));
  const widthOf = ({ capacity_interval: [low, high] }) => high / low;
  const limits = groupBy(shown, (cell) => cell.run).flatMap((ofRun) =>
    ofRun
      .map((cell) => cell.points[0].cache)
      .filter((cache) => isKnown(cache.capacity_tokens))
      .sort((a, b) => widthOf(a) - widthOf(b))
      .slice(0, 1)
      .map(({ capacity_tokens: value }) => ({
        axis: "x",
        value: value / 1e3,
        name: `about ${formatExact(Number(value.toPrecision(3)))} tokens`,
      })),
  );
  return lineChart({
    title: "Cache hits against reuse distance",
    x: { title: "Reuse distance, in thousands of tokens", logAbove: 8 },
    y: { title: "% of reusable tokens", max: 100 },
    lines,
    limits,
    caption: [
      "The distance is a request's prefix and all that its replica touched since that was last used.",
      "A least-recently-used cache hits up to its size, and misses beyond it.",
    ],
  });
}

function missesCard(cells) {
  const figures = [
    "cache.capacity_tokens",
    "cache.thrash_sessions",
    "cache.missed_tokens",
    "cache.missed_share_of_computed",
    "cache.missed_prefill_s",
  ].map((key) => listedFigure(key));
  const explained = cells.filter((cell) => cell.points[0].cache.explanation);
  return card(
    "Why requests missed the cache",
    cellTable(explained, figures),
    termList(explained.map((cell) => [describeCell(cell), cell.points[0].cache.explanation])),
  );
}

function sharingSection({ cells, simulated }) {
  const sharing = cells.filter((cell) => cell.mean("cache.allowed_share") > 0);
  const talking = cells.filter((cell) => groupsOf(cell, BY_TURN).length);
  const isHeadline = (cell) => cell === cell.curve.headline;
  const tablesOf = (cell) => [BY_UNCACHED, BY_TURN].map((by) => breakdownTable(cell, by));
  return section(
    {
      id: "sharing",
      title: talking.length ? "Conversations and the cache" : "Prefix cache",
      simulated,
    },
    columns(
      reuseChart(cells),
      breakdownChart(
        cells.filter((cell) => groupsOf(cell, BY_UNCACHED).length > 1),
        BY_UNCACHED,
        "TTFT by uncached prompt length",
        { title: "ms", logAbove: 25 },
        [{ path: "ttft_ms.p50", name: "p50" }],
      ),
      breakdownChart(talking, BY_TURN, "TTFT by turn", { title: "ms", logAbove: 25 }, [
        { path: "ttft_ms.p50", name: "p50" },
      ]),
      breakdownChart(
        talking,
        BY_TURN,
        "Cache hits by turn",
        { title: "% of prompt tokens", max: 100 },
        [
          { path: "cache.achieved_share", name: "achieved", scale: 100 },
          { path: "cache.allowed_share", name: "allowed", look: "dashed", scale: 100 },
        ],
      ),
    ),
    tableCard(
      "Cache hits",
      sharing.length > 0 &&
        cellTable(sharing, [
          ...cacheFigures(""),
          listedFigure("cached_input_tokens_per_s"),
          listedFigure("computed_input_tokens_per_s"),
          listedFigure("ttft_ms", "p50"),
        ]),
      "Allowed is what an endless cache could have served.",
      sharing.some((cell) => isKnown(cell.mean("cache.achieved_share")))
        ? "Achieved is the server's own count."
        : "The server does not say what it achieved.",
    ),
    missesCard(cells),
    talking.filter(isHeadline).map(tablesOf),
    folded(
      "By turn, at the other loads",
      talking.filter((cell) => !isHeadline(cell)).map(tablesOf),
    ),
  );
}
