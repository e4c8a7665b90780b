// Numbers as text. What is unknown is a dash, never 0.

const DASH = "–";

function isKnown(value) {
  return Number.isFinite(value);
}

function withDecimals(value, decimals) {
  return value.toLocaleString("en-US", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
  });
}

/** Three digits or more, as in the terminal. */
function formatFigure(value) {
  if (!isKnown(value)) return DASH;
  const size = Math.abs(value);
  if (size > 0 && size < 0.01) return value.toPrecision(2);
  return withDecimals(
    value,
    size >= 99.95 || size === 0 ? 0 : size >= 9.995 ? 1 : size >= 0.9995 ? 2 : 3,
  );
}

function formatCount(value) {
  return isKnown(value) && value >= 1 ? withDecimals(value, 0) : formatFigure(value);
}

/** For what was chosen rather than measured: loads, limits and ticks. */
function formatExact(value) {
  return isKnown(value) ? value.toLocaleString("en-US", { maximumSignificantDigits: 8 }) : DASH;
}

function formatPercent(share) {
  return isKnown(share) ? formatFigure(100 * share) : DASH;
}

/** Rounded down, so that a near miss never reads as the target. */
function formatAttainment(share) {
  return isKnown(share) ? withDecimals(Math.floor(1000 * share + 1e-9) / 10, 1) : DASH;
}

function formatChange(share) {
  return isKnown(share)
    ? `${share < 0 ? "−" : "+"}${withDecimals(Math.abs(100 * share), 1)}%`
    : DASH;
}

function formatInterval(ends, format) {
  if (!ends) return DASH;
  return ends.map((end) => (isKnown(end) ? format(end) : "any")).join(" to ");
}

/** The distance to the farther bound. Null if a bound is missing, or over 100% away. */
function marginPercent([low, high], value) {
  const percent = (100 * Math.max(value - low, high - value)) / value;
  return isKnown(low) && isKnown(high) && percent <= 100 ? percent : null;
}

/** As in the terminal, rounded up. */
function formatMargin(ends, value) {
  const percent = marginPercent(ends, value);
  if (percent === null) return "±?";
  const tenths = Math.max(Math.ceil(10 * percent), 1);
  return `±${tenths < 100 ? withDecimals(tenths / 10, 1) : Math.ceil(percent)}%`;
}

/** A share's interval is too lopsided for a ±. */
function formatShareRange([low, high]) {
  return `(${Math.floor(100 * (low ?? 0))}–${Math.ceil(100 * Math.min(high ?? 1, 1))})`;
}

function formatDate(unixSeconds) {
  const date = new Date((unixSeconds ?? Number.NaN) * 1000);
  return isKnown(date.getTime())
    ? `${date.toISOString().slice(0, 16).replace("T", " ")} UTC`
    : null;
}

function plural(count, noun) {
  return `${formatExact(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function joined(parts, separator = " · ") {
  return present(parts).join(separator);
}
