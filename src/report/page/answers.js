// What the answer check found.

const ANSWER_TONES = { same: "good", changed: "bad" };

function answerVerdict(title, verdict) {
  if (!verdict) return null;
  return element(
    "div.finding",
    element(
      "p",
      tag(ANSWER_TONES[verdict.verdict] ?? "plain", verdict.verdict),
      " ",
      element("b", title),
    ),
    element("p", verdict.reason),
    note(verdict.example),
  );
}

function answerReplies(fingerprint, _place, all) {
  const replies = Object.entries(fingerprint.replies ?? {});
  return folded(
    joined(
      [
        `The idle server's replies to ${plural(replies.length, "prompt")}`,
        fingerprint.class && `for the class ${fingerprint.class}`,
        all.some(({ replica }) => replica) && `on replica ${fingerprint.replica + 1}`,
      ],
      ", ",
    ),
    termList(replies.map(([prompt, { text }]) => [prompt, text.trim() || "(nothing)"])),
  );
}

function answersSection(report) {
  return section(
    {
      id: "answers",
      title: "Answers",
      intro:
        "A few built-in prompts at temperature 0. This finds damage, and is no test of accuracy.",
    },
    report.runs.map((run, place) => {
      const { answers } = run.result;
      return (
        answers &&
        card(
          ofRun(report, run, "Answer check"),
          answerVerdict("Against the baseline", answers.against_baseline),
          place > 0 && answerVerdict("Against A", report.ab?.answers),
          answerVerdict(
            `${answers.streams ? `With ${plural(answers.streams, "stream")}` : "Under load"}, against the idle server`,
            answers.under_load,
          ),
          note(answers.notes ?? []),
          (answers.fingerprints ?? []).map(answerReplies),
        )
      );
    }),
  );
}
