// The page travels without the docs, so it says what its figures mean. docs/metrics.md is the source.

const DEFINITIONS = [
  [
    "Point",
    "One load at one pair of lengths: a warm-up, a measured window and a cool-down. Latencies are those of the measured requests that succeeded.",
  ],
  [
    "Window",
    "A steady window keeps the load on before and after it, so neither the opening burst nor the drain bends a figure. A whole one runs from the first request's start to the last one's end.",
  ],
  [
    "Throughput",
    "Tokens that arrived inside the window, from requests that did not fail, over its length. Tokens are counted by the server, unless a finding says otherwise.",
  ],
  [
    "TTFT",
    "From a request's start to its first output, queueing included. At a rate, a request starts when it is due.",
  ],
  [
    "TPOT",
    "From a request's first output to its last, over the tokens that came after the first output.",
  ],
  ["Speed per user", "One over the mean TPOT. It leaves out the wait for the first token."],
  ["ITL", "Each gap between two outputs. Under speculative decoding, a gap covers several tokens."],
  ["E2E", "From a request's start to its last output."],
  ["Goodput", "The throughput of requests that succeeded within every limit of the SLO."],
  [
    "Best",
    "Of the points that are valid, are not overloaded and meet any SLO, the lowest load within 2% of their highest throughput. In a search, the highest load that held.",
  ],
  [
    "Energy",
    "That of the metered devices over the window, idle power included. J/token divides it by the output tokens, or for embeddings by the input tokens.",
  ],
  [
    "Invalid",
    "A check found that the point's figures cannot be trusted. They are shown in red, and never as the best.",
  ],
  ["A dash", "Unknown. It never means 0."],
];

function definitionsSection({ runs }) {
  const hasFigures = runs.some((run) => run.points.length);
  return section(
    { id: "definitions", title: "Definitions" },
    hasFigures && card(null, termList(DEFINITIONS)),
  );
}
