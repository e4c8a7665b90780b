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

function showParts(title, parts) {
  document.title = `${title} · llmdyno`;
  document.querySelector("main").replaceChildren(...parts);
  drawCharts();
}

function showReport(data) {
  const report = makeReport(data);
  const sections = present(SECTIONS.map((build) => build(report)));
  showParts(titleOf(report), [pageHeader(report, sections), ...sections]);
}

// Half a page must not pass for a whole one.
addEventListener("error", ({ error }) => {
  if (!error) return;
  const text = `This page could not be drawn in full (${error}). Go by result.json.`;
  document.querySelector("main").prepend(element("p.card.verdict.bad", text));
});

const DATA = JSON.parse(document.getElementById("data").textContent);
if (DATA.history) showParts("History", historyParts(DATA.history));
else if (DATA.tune) showParts("Tuning", tuneParts(DATA.tune));
else showReport(DATA);
prepareForPrinting();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
