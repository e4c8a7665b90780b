// Tables. A column with nothing but dashes is left out, and so is a table with no other.

const MOST_UNBROKEN_ROWS = 20;

/** `headings` are {name, unit}, and a row is {head, cells, look}, whose cells are td elements. */
function table(corner, headings, rows) {
  const isShown = headings.map((_, column) =>
    rows.some((row) => row.cells[column].textContent !== DASH),
  );
  if (!isShown.includes(true)) return null;
  const shown = (items) => items.filter((_, column) => isShown[column]);
  const headingCells = shown(headings).map(({ name, unit }) =>
    element("th", name, element("small", unit)),
  );
  const lines = rows.map(({ head, cells, look }) =>
    element(joined(["tr", look], "."), element("th", head), shown(cells)),
  );
  const box = element(
    "div.scrolls",
    element(
      "table",
      element("thead", element("tr", element("th", corner), headingCells)),
      element("tbody", lines),
    ),
  );
  box.tabIndex = 0;
  return box;
}

function tableCard(title, body, ...notes) {
  if (!body) return null;
  const node = card(title, body, note(notes));
  node.classList.toggle("long", body.querySelectorAll("tr").length > MOST_UNBROKEN_ROWS);
  return node;
}

/** For lists in result.json that are not points. */
function recordTable(corner, headOf, figures, records) {
  const cellsOf = (record) =>
    figures.map(({ path, format }) => element("td", format(valueAt(record, path))));
  return table(
    corner,
    figures,
    records.map((record) => ({ head: headOf(record), cells: cellsOf(record) })),
  );
}

function cellTags(cell, marksBest = true) {
  const has = (level) =>
    cell.points.some((point) => point.findings.some((finding) => finding.level === level));
  return [
    marksBest && cell === cell.curve.best && tag("good", "best"),
    cell.isInvalid && tag("bad", "invalid"),
    cell.isPartial ? tag("plain", "partial") : cell.isCapped && tag("plain", "capped"),
    cell.isOverloaded ? tag("warning", "overloaded") : has("warning") && tag("warning", "warning"),
  ];
}

function cellRow(cell, figures, marksBest = true) {
  return {
    head: [
      cell.curve.name && element("small.place", cell.curve.name),
      cell.name,
      cellTags(cell, marksBest),
    ],
    cells: figures.map((shown) => figureElement("td", cell, shown)),
    look: cell.isInvalid ? "invalid" : marksBest && cell === cell.curve.best && "best",
  };
}

/** A row for each cell that has any of the figures. */
function cellTable(cells, figures) {
  const having = cells.filter((cell) => figures.some((shown) => figureText(cell, shown) !== DASH));
  return table(
    "Load",
    figures,
    having.map((cell) => cellRow(cell, figures)),
  );
}
