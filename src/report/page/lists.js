// Small helpers for lists and for figures that may be unknown.

function unique(items) {
  return [...new Set(items)];
}

/** The groups, in the order in which they first appear. */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

/** The first of the highest, among items whose score is known. */
function highest(items, scoreOf) {
  const scored = items.filter((item) => isKnown(scoreOf(item)));
  return scored.reduce((best, item) => (scoreOf(item) > scoreOf(best) ? item : best), scored[0]);
}

/** Unknown if any part is, since JavaScript would count a null as 0. */
function sum(values) {
  return values.length && values.every(isKnown)
    ? values.reduce((total, value) => total + value)
    : null;
}

function mean(values) {
  const total = sum(values);
  return isKnown(total) ? total / values.length : null;
}

function valueAt(object, path) {
  return path.split(".").reduce((inner, key) => inner?.[key], object) ?? null;
}
