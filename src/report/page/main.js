// The files of this folder are joined into one script, with this one last. The others only declare.

const SECTIONS = [
  rankingSection,
  abSection,
  verdictSection,
  headlineSection,
  sizingSection,
  sweepSection,
  classesSection,
  segmentsSection,
  timelineSection,
  distributionsSection,
  sessionsSection,
  mediaSection,
  sharingSection,
  serverSection,
  phasesSection,
  energySection,
  answersSection,
  gateSection,
  setupSection,
  definitionsSection,
];

function showHistory(history) {
  document.title = "History · llmdyno";
  document.querySelector("main").replaceChildren(...historyParts(history));
  drawCharts();
}

function showReport(data) {
  const report = makeReport(data);
  const sections = present(SECTIONS.map((build) => build(report)));
  document.title = `${titleOf(report)} · llmdyno`;
  document.querySelector("main").replaceChildren(pageHeader(report, sections), ...sections);
  drawCharts();
}

// Half a page must not pass for a whole one.
addEventListener("error", ({ error }) => {
  if (!error) return;
  const text = `This page could not be drawn in full (${error}). Go by result.json.`;
  document.querySelector("main").prepend(element("p.card.verdict.bad", text));
});

const DATA = JSON.parse(document.getElementById("data").textContent);
if (DATA.history) showHistory(DATA.history);
else showReport(DATA);
prepareForPrinting();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
