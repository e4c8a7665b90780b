"""The gate shows what it knows, and is not taken in by a run that only looks faster."""

import itertools
import json
import os
from xml.etree import ElementTree

import pytest

from support.browser import Browser, Tab
from support.harness import ONE_REQUEST, SMALL, strict_json
from support.lockstep import exactly_timed
from support.replies import DONE, Case, counts, sse, tokens
from support.results import write_run

ONCE = "--concurrency 1 --requests 3 --warmup 0 --window whole --power none"
SAME, FASTER, SLOWER = (1, 1.01, 0.99), (0.5, 0.51, 0.49), (1.3, 1.31, 1.29)
LABEL = "concurrency=8 in=512 out=128"


def warning(check, message="so it seems"):
    return [{"check": check, "level": "warning", "message": message}]


FLATTERED = {
    "served from the prefix cache": {"findings": warning("cache-hits")},
    "cut short (overloaded)": {"ending": "overloaded"},
    "cut short (refused)": {"ending": "refused"},
}


@pytest.fixture
def made(tmp_path):
    numbers = itertools.count()
    return lambda *args, **kwargs: write_run(tmp_path / f"made{next(numbers)}", *args, **kwargs)


@pytest.fixture
def record(dyno, tmp_path):
    def record(run, change=lambda result: None):
        """Where the figures do not matter, neither does a stall that made them invalid."""
        for point in run.succeeded().points:
            point["findings"] = [f for f in point["findings"] if f["check"] in run.checks]
        change(run.result)
        (run.folder / "result.json").write_text(json.dumps(run.result))
        assert dyno(f"baseline {run.folder} b.json --force").status == 0
        return strict_json((tmp_path / "b.json").read_text())

    return record


def only_case(baseline):
    (platform,) = baseline["platforms"].values()
    return platform["cases"]["default"]


def prose(run, style):
    if style == "junit":
        return ElementTree.fromstring(run.stdout).findtext("*/system-out", "")
    return " ".join(run.stdout.replace("\\", "").split())


@pytest.fixture
def warned(dyno, made):
    old = made(loads=[8], findings=warning("drift", "it warmed up"))
    assert dyno(f"baseline {old} b.json").status == 0
    return old, made(loads=[8], findings=warning("preemptions", "memory ran short"))


@pytest.mark.parametrize("style", ["table", "markdown", "junit"])
@pytest.mark.parametrize("stored", [True, False], ids=["file", "folder"])
def test_every_format_has_both_sides_warnings_once(dyno, warned, style, stored):
    run = dyno(f"compare {'b.json' if stored else warned[0]} {warned[1]} --format {style}")
    text = prose(run, style)
    assert text.count(f"Warning in the baseline, drift at {LABEL}: it warmed up") == 1
    assert text.count(f"Warning in the run, preemptions at {LABEL}: memory ran short") == 1
    assert run.status == 0 and (style == "junit" or "There are 2 warnings." in text)


def test_and_so_has_json(dyno, warned):
    found = strict_json(dyno(f"compare b.json {warned[1]} --json").stdout)["warnings"]
    assert sorted((w["side"], w["point"], w["check"], w["message"]) for w in found) == [
        ("baseline", LABEL, "drift", "it warmed up"),
        ("run", LABEL, "preemptions", "memory ran short"),
    ]


def test_a_baseline_stores_its_warnings_until_a_clean_run_replaces_it(dyno, warned, made, tmp_path):
    stored = only_case(strict_json((tmp_path / "b.json").read_text()))["warnings"]
    assert stored == [{"point": LABEL, "check": "drift", "message": "it warmed up"}]
    assert dyno(f"baseline {made()} b.json").status == 0
    run = dyno(f"compare b.json {made()}")
    assert run.status == 0 and "warning" not in run.stdout.lower()


@pytest.fixture
def gated(dyno, mock, record):
    """A run of a model that is not listed, against a baseline with a warning of its own."""

    def gated(flags=""):
        url = mock().url
        extra = warning("preemptions", "memory ran short")
        record(dyno.run(url, f"{ONCE} {SMALL}"), lambda r: r["points"][0]["findings"].extend(extra))
        return dyno.run(
            url, f"{ONCE} {SMALL} --model x --baseline b.json --tolerance 1000% {flags}"
        )

    return gated


@pytest.mark.parametrize("style", ["table", "markdown", "junit"])
def test_a_gated_run_prints_both_sides_warnings(gated, style):
    text = prose(gated(f"--format {style}"), style)
    assert "Warning in the baseline, preemptions" in text and "memory ran short" in text
    assert "Warning in the run, model-unlisted" in text


@pytest.mark.skipif(not os.environ.get("CHROMIUM"), reason="CHROMIUM is not set")
def test_the_page_shows_both_sides_warnings(gated, tmp_path):
    page = gated().folder / "report.html"
    browser = Browser(os.environ["CHROMIUM"], tmp_path / "profile")
    try:
        text = Tab(browser, page).text("#gate")
    finally:
        browser.close()
    assert "Warning in the baseline, preemptions" in text and "memory ran short" in text
    assert "Warning in the run, model-unlisted" in text


def cut_to_ten(request):
    return request.plain(n=10 if request.is_load else None)


def without_usage(request):
    steps = request.plain().steps
    return Case("uncounted", request.api, [step for step in steps if b'"usage"' not in step[1]])


@pytest.mark.parametrize("reply", [cut_to_ten, without_usage], ids=["short", "uncounted"])
def test_a_baseline_with_a_warning_admits_the_server_that_made_it(dyno, mock, record, reply):
    url = mock(everything=lambda request: reply(request) if request.generates else None).url
    assert only_case(record(dyno.run(url, f"{ONCE} {SMALL}")))["warnings"]
    run = dyno.run(url, f"{ONCE} {SMALL} --baseline b.json --tolerance 1000%")
    assert run.status != 2, run.stderr
    assert {each["side"] for each in run.result["gate"]["warnings"]} == {"baseline", "run"}


@pytest.mark.parametrize("why", FLATTERED)
@pytest.mark.parametrize("slowness, status", [(FASTER, 3), (SAME, 3), (SLOWER, 1)])
def test_a_flattered_run_can_regress_but_never_pass_or_improve(dyno, made, why, slowness, status):
    line = f"compare {made()} {made(slowness, **FLATTERED[why])}"
    table, comparison = dyno(line), strict_json(dyno(f"{line} --json").stdout)
    assert table.status == status and "record a new baseline" not in prose(table, "table")
    assert comparison["verdict"] == ("regressed" if status == 1 else "invalid")
    assert "improved" not in {row["verdict"] for row in comparison.get("rows", [])}
    assert status == 1 or why in " ".join((table.stdout + table.stderr).split())


@pytest.mark.parametrize("why", FLATTERED)
def test_a_flattered_run_is_never_a_baseline(dyno, made, tmp_path, why):
    assert dyno(f"baseline {made()} b.json").status == 0
    before, run = (tmp_path / "b.json").read_text(), made(FASTER, **FLATTERED[why])
    refusal = dyno(f"baseline {run} b.json --force")
    assert refusal.status == 3 and why in refusal.stderr
    assert (tmp_path / "b.json").read_text() == before
    assert dyno(f"compare {run} {made()}").status == 3


def from_the_cache(request):
    usage = counts(21) | {"prompt_tokens_details": {"cached_tokens": 31}}
    end = [(20, sse({"choices": [], "usage": usage})), (20, DONE)]
    return Case("cached", request.api, tokens(request.api, start=1, gap=0.5) + end)


def test_a_server_that_answers_from_its_cache_fails_the_gate(dyno, lockstep, record):
    record(
        dyno.run(
            lockstep(lambda request: exactly_timed(request, 1000)).url, f"{ONE_REQUEST} {SMALL}"
        )
    )
    flags = f"{ONE_REQUEST} {SMALL} --baseline b.json --gate ttft --format markdown"
    run = dyno.run(lockstep(from_the_cache).url, flags)
    assert (run.status, run.result["gate"]["verdict"]) == (3, "invalid")
    assert "cache-hits" in prose(run, "markdown") and "record a new baseline" not in run.stdout
    assert dyno(f"baseline {run.folder} b.json --force").status == 3
    (run.folder / "vllm.json").write_text(dyno(f"report {run.folder} --format vllm").stdout)
    exported = dyno(f"compare {run.folder}/vllm.json {run.folder}/vllm.json")
    assert exported.status == 3 and "cache-hits" in exported.stdout + exported.stderr


def vllm_results(path, *lengths):
    fixed = {"model_id": "m", "backend": "vllm", "num_prompts": 100, "completed": 100}
    fixed |= {"request_rate": "inf", "request_throughput": 6, "output_throughput": 800}
    with path.open("w") as file:
        for concurrency, inputs, outputs in lengths:
            totals = {"total_input_tokens": 100 * inputs, "total_output_tokens": 100 * outputs}
            print(json.dumps(fixed | totals | {"max_concurrency": concurrency}), file=file)
    return path


@pytest.mark.parametrize(
    "other, field", [((8, 8192, 128), "input_tokens"), ((8, 512, 140), "output_tokens")]
)
def test_vllm_results_of_different_lengths_are_no_repeats(dyno, tmp_path, other, field):
    mixed = vllm_results(tmp_path / "mixed.json", (8, 512, 128), other, (8, 512, 128))
    even = vllm_results(tmp_path / "even.json", (8, 512, 128))
    for sides in f"{mixed} {mixed}", f"{even} {mixed}", f"{mixed} {even}":
        dyno(f"compare {sides}").refused("different lengths", field, "a file of its own")
    dyno(f"baseline {mixed} b.json --force --platform h100").refused("different lengths")


@pytest.mark.parametrize("other", [(8, 525, 130), (16, 8192, 128)], ids=["near", "another-load"])
def test_but_lengths_may_differ_a_little_or_between_points(dyno, tmp_path, other):
    results = vllm_results(tmp_path / "results.json", (8, 512, 128), other)
    assert dyno(f"compare {results} {results}").status == 0


@pytest.mark.parametrize("tokens", [512, 2000])
def test_two_repeats_do_not_make_any_length_alike(dyno, tmp_path, tokens):
    before = vllm_results(tmp_path / "before.json", (8, 1000, 128), (8, 1030, 128))
    now = vllm_results(tmp_path / "now.json", (8, tokens, 128))
    dyno(f"compare {before} {now}").refused("input_tokens")


def test_exported_cases_are_no_repeats(dyno, mock, tmp_path):
    run = dyno.run(mock().url, f"{ONCE} {SMALL} --vary S=8,16 --shared-prefix '${{S}}'")
    (tmp_path / "all.json").write_text(dyno(f"report {run.folder} --format vllm").stdout)
    dyno("baseline all.json b.json --force --platform x").refused("no repeat of", "run folder")


def listing(*names):
    return {"/v1/models": {"data": [{"id": name} for name in names]}}


@pytest.mark.parametrize(
    "listed, served, compared_as",
    [(["small-1B"], "small-1B", "small-1B"), (["a", "b"], None, "Llama-70B (unlisted)")],
)
def test_an_unlisted_name_is_not_taken_for_the_model(
    dyno, mock, record, listed, served, compared_as
):
    flags = f"{ONCE} {SMALL} --model Llama-70B"
    run = dyno.run(mock(pages=listing(*listed)).url, flags).succeeded()
    assert run.checks == {"model-unlisted"} and run.result["server"]["model"] == served
    assert listed[0] in run.finding("model-unlisted")["message"]
    assert only_case(record(run))["workload"]["model"] == compared_as
    real = dyno.run(mock(pages=listing("Llama-70B")).url, f"{flags} --baseline b.json")
    real.refused(f"model is {compared_as} in the baseline and Llama-70B in the run")


@pytest.mark.parametrize("listed", ["llama3", "llama3:latest", "models/llama3", "*"])
def test_a_name_that_is_listed_in_any_spelling_gets_no_warning(dyno, mock, listed):
    run = dyno.run(mock(pages=listing("other", listed)).url, f"{ONCE} {SMALL} --model llama3")
    assert run.succeeded().checks == set() and "llama3" in run.result["server"]["model"]


ROWS = [{"prompt": f"{word} is how many?"} for word in ("One", "Two", "Three")]
SHARED = [{"prompt": "follow these rules " * 20 + row["prompt"]} for row in ROWS]
TIMES = [{"timestamp": 0.02 * i, "input_length": 32, "output_length": 6} for i in range(3)]
DATASET = f"--dataset data {ONCE} --output-tokens 6 --api chat"
RELEASED_DIGEST = "9874e287dec7ce39"  # by 0.1.0, of ROWS with or without fields that it dropped
SCHEMA = {"response_format": {"type": "json_object"}}
WITH_SCHEMA = f"{ONCE} {SMALL} --extra-body '{json.dumps(SCHEMA)}'"


@pytest.mark.parametrize(
    "rows, flags, recorded, field",
    [
        (
            [row | {"system": "Be brief."} for row in ROWS],
            DATASET,
            {"data": RELEASED_DIGEST},
            "data",
        ),
        ([row | {"temperature": 0} for row in ROWS], DATASET, {"data": RELEASED_DIGEST}, "data"),
        (SHARED, DATASET, {"salt": None}, "salt"),
        ([], WITH_SCHEMA, {"request": SCHEMA | {"ignore_eos": True}}, "request"),
        (TIMES, "--trace data --power none", {"data": "6f247647629fd863"}, "data"),
    ],
    ids=["system-prompt", "request-field", "shared-opening", "schema", "trace-in-seconds"],
)
def test_a_baseline_of_other_requests_is_refused_with_the_remedy(
    dyno, mock, record, tmp_path, rows, flags, recorded, field
):
    """`recorded` is what 0.1.0 put in the workload, for the same file and flags."""
    (tmp_path / "data").write_text("".join(json.dumps(row) + "\n" for row in rows))
    record(dyno.run(mock().url, flags), lambda result: result["workload"].update(recorded))
    server = mock()
    run = dyno.run(server.url, f"{flags} --baseline b.json")
    run.refused("record a new baseline", f"--allow-different {field}")
    assert not server.loaded


@pytest.mark.parametrize("more, is_alike", [({"id": 7}, True), ({"top_k": 5}, False)])
def test_only_fields_that_are_sent_change_the_data(dyno, mock, tmp_path, more, is_alike):
    (tmp_path / "data").write_text(json.dumps([row | more for row in ROWS]))
    assert (dyno.run(mock().url, DATASET).result["workload"]["data"] == RELEASED_DIGEST) == is_alike


def test_a_baseline_with_a_bare_mask_is_refused(dyno, made):
    masked = made(workload={"request": {"api_key": "[redacted]"}})
    dyno(f"compare {masked} {masked}").refused("masked value", "record a new baseline")
    assert dyno(f"compare {masked} {masked} --allow-different request").status == 0
