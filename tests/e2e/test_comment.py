"""The comment for a pull request as GitHub's parser renders it."""

import itertools
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from support.results import write_run

pytestmark = pytest.mark.skipif(not shutil.which("cmark-gfm"), reason="cmark-gfm is absent")

SLOWER = (1.3, 1.31, 1.29)
LABEL = "concurrency=8 in=512 out=128"
OUR_TAGS = {
    "body",
    "h3",
    "p",
    "em",
    "details",
    "summary",
    "table",
    "thead",
    "tbody",
    "tr",
    "th",
    "td",
}


@pytest.fixture
def made(tmp_path):
    numbers = itertools.count()
    return lambda *args, **kwargs: write_run(tmp_path / f"made{next(numbers)}", *args, **kwargs)


class Comment:
    def __init__(self, run):
        self.status, self.markdown = run.status, run.stdout
        extensions = ["-e", "table", "-e", "autolink", "-e", "strikethrough", "-e", "tasklist"]
        html = subprocess.check_output(
            ["cmark-gfm", "--unsafe", *extensions], input=run.stdout, text=True
        )
        self.body = ElementTree.fromstring(f"<body>{html}</body>")
        assert {node.tag for node in self.body.iter()} <= OUR_TAGS
        assert self.body[0].tag == "h3" and len(run.stdout.encode()) <= 60000
        self.heading = self.body[0].text
        self.rows = rows_of(self.body)
        self.in_view = " ".join(p.text or "" for p in self.body.findall("p"))
        self.folds = {fold.findtext("summary"): fold for fold in self.body.findall("details")}
        self.notes = " ".join(self.folds["Notes"].itertext()) if "Notes" in self.folds else ""


def rows_of(node):
    return [[cell.text for cell in row] for row in node.findall("table/tbody/tr")]


@pytest.fixture
def comment(dyno):
    return lambda old, new, flags="": Comment(
        dyno(f"compare {old} {new} --format markdown {flags}")
    )


def warning(message, check="drift", level="warning"):
    return [{"check": check, "level": level, "message": message}]


@pytest.mark.parametrize(
    "slowness, flags, status, heading, verdict, advice",
    [
        ((1.02, 1, 1.01), "", 0, "PASS: none of 16 figures is worse than its tolerance", None, ""),
        ((1.08, 1.081, 1.079), "--tolerance 12%", 0, "PASS: none of 16", "pass", ""),
        ((0.5, 0.51, 0.49), "", 0, "PASS, and improved: ", "improved", "record a new baseline"),
        (
            SLOWER,
            "",
            1,
            f"REGRESSED: output_tokens_per_s -23.1% at {LABEL}, and 7 more",
            "regressed",
            "",
        ),
        ((0.5, 0.51, 0.49), "--max-gain 20%", 1, "(above the most gain allowed)", "too-fast", ""),
        ((0.9, 1.5, 1.2), "", 4, "INCONCLUSIVE: ", "inconclusive", "use more repeats"),
    ],
)
def test_only_what_changed_is_in_view(
    comment, made, slowness, flags, status, heading, verdict, advice
):
    shown = comment(made(), made(slowness), flags)
    assert shown.status == status and heading in shown.heading and advice in shown.in_view
    assert [(row[0], row[-1]) for row in shown.rows] == [(LABEL, verdict)] * (8 if verdict else 0)
    assert all(re.fullmatch(r"\S+% to \S+%", row[5]) for row in shown.rows)
    assert len(rows_of(shown.folds["All figures (16)"])) == 16
    assert "Left out" not in shown.in_view and "Left out: p99" in shown.notes


def test_the_heading_has_the_largest_change(comment, made):
    shown = comment(made(loads=[8]), made(SLOWER, loads=[8], ttft_ms=200))
    assert shown.heading == f"REGRESSED: ttft_ms.mean +160.0% at {LABEL}, and 7 more"


def test_a_gain_beside_a_loss_is_not_to_be_recorded(comment, made):
    shown = comment(made(), made(SLOWER, ttft_ms=20))
    assert shown.status == 1 and "improved" in [row[-1] for row in shown.rows]
    assert "record a new baseline" not in shown.markdown


def test_a_failure_gives_its_cause_in_view(comment, made):
    refused = comment(made(), made(workload={"model": "other"}))
    assert refused.heading.startswith("REFUSED: ") and "other" in refused.in_view
    invalid = comment(
        made(), made(findings=warning("9 were refused", "requests-failed", "invalid"))
    )
    assert invalid.heading.startswith("INVALID: ") and "9 were refused" in invalid.in_view
    assert (refused.status, invalid.status) == (2, 3) and not refused.folds


def answering(text):
    replies = {f"Question {i}?": {"text": f"{text} {i}"} for i in range(24)}
    noise = {"logprobs": None, "text": 0, "repetition": 0}
    return {"answers": {"fingerprints": [{"api": "chat", "noise": noise, "replies": replies}]}}


def test_changed_answers_lead_with_their_example(comment, made):
    right, wrong = answering("The answer is"), answering("</details> @all " + "!" * 40)
    faster = comment(made(top=right), made((0.5, 0.51, 0.49), top=wrong))
    assert faster.heading == "REGRESSED: the answers have changed (answers-changed)"
    assert faster.status == 1 and faster.body[1].tag == "p"
    assert all(text in faster.body[1].text for text in ("The answer is", "</details>", "meant"))
    assert "gain is guarded" not in faster.markdown
    slower = comment(made(top=right), made(SLOWER, top=wrong))
    assert "(answers-changed); output_tokens_per_s -23.1%" in slower.heading
    same = comment(made(top=right), made(top=right))
    assert "answers" not in same.in_view and "The answers are the baseline's" in same.notes


def test_warnings_are_named_in_view_and_told_in_a_fold(comment, made):
    shown = comment(made(), made(findings=warning("it warmed up")))
    assert "There are 2 warnings. See below for drift." in shown.in_view
    assert len(shown.folds["Warnings"].findall("p")) == 2


def test_each_case_has_its_main_change_in_view(comment, tmp_path):
    for name, factor in zip("abc", (4, 3, 1.5), strict=True):
        for side, slowness in (("old", (1, 1.01, 1)), ("new", (factor, factor * 1.01, factor))):
            write_run(tmp_path / side / name, slowness, top={"case": name, "cases": list("abc")})
    shown = comment("old", "new")
    assert shown.heading.endswith(f"at a: {LABEL}, and 23 more")
    assert {row[0][0] for row in shown.rows} == set("abc")
    assert len(shown.rows) == len(rows_of(shown.folds["More changes (12)"])) == 12


def test_a_long_comment_is_cut_and_says_by_how_much(comment, made):
    loads, noisy = range(1, 301), warning("@" * 5000)
    shown = comment(made(loads=loads), made(loads=loads, ttft_ms=200, findings=noisy))
    assert shown.heading.startswith("REGRESSED: ") and len(shown.rows) == 12
    for name, count in (
        ("More changes (588)", 588),
        ("All figures (2400)", 2400),
        ("Warnings", 300),
    ):
        fold = shown.folds[name]
        kept = len(rows_of(fold)) or len(fold.findall("p")) - 1
        cut = re.match(r"Cut to fit a comment: (\d+) more \w+\.", fold.findtext("p/em"))
        assert kept + int(cut[1]) == count
    assert "Platform" not in shown.in_view and "Notes" in shown.folds


@pytest.mark.parametrize(
    "text",
    [
        "a|b \\| `c` **d** _e_ ~~f~~ $g$ \\",
        "</details><img src=x> <!-- &amp; ![a](b) [^1]",
        "@all me@example.com #123 GH-4 a/b#5 !6 :tada:",
        "https://example.com www.example.com <ftp://x>",
        "a\n\n# b\r\n|---|\n```",
        "- [ ] a",
        "1. a",
        "    a",
        "/close",
    ],
)
def test_text_stays_text(comment, made, text):
    old, new = (
        made(x, loads=[1], label=text, findings=warning(text)) for x in ((1, 1.01, 1), SLOWER)
    )
    shown = comment(old, new)
    titles = [shown.folds[name].findtext("p") for name in ("All figures (8)", "Warnings")]
    for place in (shown.heading, shown.rows[0][0], *titles):
        assert " ".join(text.split()) in " ".join(place.replace("\u200b", "").split())
        assert not re.search(r"@\w|[#!]\d|GH-\d|:tada:", place)
    assert not re.search(r"^/", shown.markdown, re.MULTILINE) and len(shown.rows[0]) == 7
