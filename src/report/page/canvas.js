// Puts charts on the page. A canvas cannot follow CSS, so each is drawn again when the theme changes.

const plots = [];

/** Resolves a colour such as "var(--ink)" in the current theme. */
function paint(colour, opacity = 1) {
  const variable = colour.match(/^var\((.*)\)$/)?.[1];
  const value = variable
    ? getComputedStyle(document.documentElement).getPropertyValue(variable).trim()
    : colour;
  return Chart.helpers.color(value).alpha(opacity).rgbString();
}

/** Keys are {name, colour, look}. */
function legend(keys) {
  const entries = groupBy(
    present(keys).filter((key) => key.name),
    (key) => key.name,
  ).map(([{ name, colour, look }]) => {
    const swatch = element(joined(["i.key", look], "."));
    swatch.style.color = colour;
    return element("span", swatch, name);
  });
  return entries.length ? element("div.legend", entries) : null;
}

/** `configure` gives Chart.js's configuration, in the colours of the moment. */
function chartCard({ title, keys, configure, heightPx, caption }) {
  const canvas = element("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", title);
  const box = element("div.plot", canvas);
  if (heightPx) box.style.height = `${heightPx}px`;
  plots.push({ canvas, configure });
  return element(
    "figure.card",
    element("div.titled", element("h3", title), legend(keys)),
    box,
    note(caption),
  );
}

function drawText(context, text, x, y, { colour, align = "left", weight = 500, size = 11.5 }) {
  context.save();
  context.font = `${weight} ${size}px ${Chart.defaults.font.family}`;
  context.fillStyle = paint(colour);
  context.textAlign = align;
  context.textBaseline = "middle";
  context.fillText(text, x, y);
  const { width } = context.measureText(text);
  context.restore();
  return width;
}

function drawLine(context, from, to, { colour, width = 1, dash = [] }) {
  context.save();
  context.strokeStyle = paint(colour);
  context.lineWidth = width;
  context.setLineDash(dash);
  context.beginPath();
  context.moveTo(...from);
  context.lineTo(...to);
  context.stroke();
  context.restore();
}

/** Inside the canvas, so that it stays with a picture that is copied out. */
const simulatedStamp = {
  id: "simulatedStamp",
  afterDraw({ canvas, ctx, width }) {
    const text = canvas.closest("[data-simulated]")?.dataset.simulated;
    const style = { colour: "var(--simulated)", align: "right", weight: 700, size: 10 };
    if (text) drawText(ctx, text.toUpperCase(), width - 2, 6, style);
  },
};

function drawCharts() {
  drawPlots(plots);
}

function drawPlots(some) {
  Object.assign(Chart.defaults, {
    animation: false,
    maintainAspectRatio: false,
    locale: "en-US",
    color: paint("var(--muted)"),
    borderColor: paint("var(--rule)"),
    // Sharp on paper, and in a screenshot that is enlarged.
    devicePixelRatio: Math.max(2, devicePixelRatio),
  });
  Object.assign(Chart.defaults.font, {
    family: getComputedStyle(document.body).fontFamily,
    size: 11.5,
  });
  Chart.defaults.plugins.legend.display = false;
  for (const { canvas, configure } of some.filter((plot) => plot.canvas.isConnected)) {
    Chart.getChart(canvas)?.destroy();
    const { plugins, ...config } = configure();
    new Chart(canvas, { ...config, plugins: [...plugins, simulatedStamp] });
  }
}
