"""What a run prints: one table, its findings and a conclusion."""

import csv
import io
import json
import re

import pytest

from support.harness import ROOT, SMALL
from support.replies import refusal

FAST = "--step-cost 1ms"
MARGIN = re.compile(r"([\d.]+) ±([\d.]+%|\?)")


def rows_of(text):
    """The rows of the first table."""
    return text.partition("\nstreams ")[2].partition("\n\n")[0].splitlines()[1:]


def assert_covers(cell, value, interval):
    shown, margin = cell
    assert float(shown) == pytest.approx(value, rel=0.006)
    if None in interval:
        assert margin == "?"
    else:
        percent = 100 * max(value - interval[0], interval[1] - value) / value
        assert percent > 100 if margin == "?" else percent - 1e-6 <= float(margin[:-1]) <= 100


def test_one_table_then_findings_then_the_conclusion(dyno):
    run = dyno.run(dyno.sim(FAST), f"--concurrency 1,4 {SMALL} --requests 8 --slo e2e=1m")
    assert run.stdout.count("\nstreams ") == 1
    assert " ".join(run.stdout.split()).endswith(run.result["conclusion"])
    for row, point in zip(rows_of(run.stdout), run.points, strict=True):
        output, ttft, *_ = MARGIN.findall(row)
        intervals = point["intervals"]
        assert_covers(output, point["output_tokens_per_s"], intervals["output_tokens_per_s"])
        assert_covers(ttft, point["ttft_ms"]["mean"], intervals["ttft_ms.mean"])
    verbose = dyno(f"report {run.folder} --verbose").stdout
    assert "Against the SLO" in verbose and "Against the SLO" not in run.stdout
    assert rows_of(verbose) == rows_of(run.stdout)


def test_repeats_are_one_row(dyno, mock):
    run = dyno.run(mock().url, f"--concurrency 1 --requests 4 --repeats 2 {SMALL}")
    (row,), (load,) = rows_of(run.stdout), run.result["repeats"]
    mean = sum(point["output_tokens_per_s"] for point in run.points) / 2
    assert load["points"] == [0, 1]
    assert load["means"]["output_tokens_per_s"] == pytest.approx(mean)
    assert_covers(MARGIN.findall(row)[0], mean, load["intervals"]["output_tokens_per_s"])
    assert dyno(f"report {run.folder}").stdout == run.stdout


@pytest.mark.parametrize("requests, repeats", [(299, 1), (150, 2), (300, 1)])
def test_a_p99_needs_300_requests_in_each_point(dyno, requests, repeats):
    flags = f"--concurrency 8 {SMALL} --requests {requests} --repeats {repeats}"
    run = dyno.run(dyno.sim(FAST), flags)
    is_supported = requests >= 300
    assert "-" not in rows_of(run.stdout)[0].split()
    assert (" p50" not in run.stdout) == is_supported
    each_point = dyno(f"report {run.folder} --verbose").stdout.partition("Each point")[2]
    assert (each_point.count(" p99") >= 3) == is_supported  # ITL has values enough either way
    assert ("a p99 needs 300" not in run.stdout) == is_supported
    row = next(csv.DictReader(io.StringIO(dyno(f"report {run.folder} --format csv").stdout)))
    point = run.points[0]
    assert float(row["ttft_ms.p99"]) == pytest.approx(point["ttft_ms"]["p99"])
    bounds = [float(row[f"ttft_ms.mean.{end}"]) for end in ("low", "high")]
    assert bounds == pytest.approx(point["intervals"]["ttft_ms.mean"])


def test_a_table_with_every_kind_of_column_fits(dyno):
    url = dyno.sim(FAST)
    flags = "--rate 20.125,40.0625 --lengths 100-200:4-8,16:4 --requests 4 --slo e2e=1m"
    flags += f" --power dcgm={url}/dcgm/metrics --gpu-hour-price 2"
    run = dyno.run(url, flags, with_power=True)
    assert "SLO met" in run.stdout and "100-200:4-8" in run.stdout
    both = dyno(f"report {run.folder} {ROOT}/tests/fixtures/format-1/run").stdout
    assert max(map(len, both.splitlines())) <= 100


def test_invalid_points_support_no_conclusion(dyno, mock):
    server = mock(lambda request: refusal("no") if request.number % 2 else None)
    run = dyno.run(server.url, f"--concurrency 1,2 {SMALL} --requests 8")
    assert run.result["best"] is None and "no conclusion" in run.result["conclusion"]


def test_quiet_prints_only_the_result(dyno, mock):
    run = dyno.run(mock().url, f"--concurrency 1,2 {SMALL} --requests 4 --quiet --verbose")
    assert run.stderr == "" and len(rows_of(run.stdout)) == 2


def test_a_simulated_meter_beside_a_real_server_is_labelled(dyno, mock):
    flags = f"--concurrency 1 {SMALL} --duration 1s --power dcgm={dyno.sim()}/dcgm/metrics"
    assert "energy is SIMULATED" in dyno.run(mock().url, flags, with_power=True).stdout


def test_a_capped_point_is_marked_and_explained(dyno, mock):
    run = dyno.run(mock().url, f"--concurrency 1 {SMALL} --precision 0.001% --budget 3s")
    assert run.point["cap"] == "budget" or run.point["ending"] == "out-of-time"
    (sign,) = set(rows_of(run.stdout)[0].split()[1]) & set("~/")
    assert re.search(rf"^{sign}: .*--budget", run.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    "slo, shown, exported",
    [("e2e.p50=1m", "yes", "true"), ("e2e.p50=0.1ms", "no", "false"), ("e2e.p99=1m", "?", "")],
)
def test_an_slo_with_a_percentile_has_a_verdict(dyno, slo, shown, exported):
    run = dyno.run(dyno.sim(FAST), f"--concurrency 2 {SMALL} --requests 8 --slo {slo}")
    assert shown in rows_of(run.stdout)[0].split() and "in limits" in run.stdout
    row = next(csv.DictReader(io.StringIO(dyno(f"report {run.folder} --format csv").stdout)))
    assert row["slo.met"] == exported


def test_cache_hits_are_shown_where_the_workload_shares(dyno):
    url, flags = dyno.sim(FAST), "--concurrency 1 --input-tokens 128 --output-tokens 4 --requests 4"
    assert "hit %" not in dyno.run(url, flags).stdout
    run = dyno.run(url, f"{flags} --shared-prefix 64")
    assert "hit %" in run.stdout
    assert f"{100 * run.point['cache']['achieved_share']:.1f}" in rows_of(run.stdout)[0].split()


def test_a_search_marks_the_steps_that_it_left_and_counts_hidden_findings(dyno):
    run = dyno.run(dyno.sim(FAST), f"--find-max --concurrency 1,2 {SMALL} --slo e2e=0.1ms")
    left = {p["load"]["value"] for p in run.points if p["ending"] == "abandoned"}
    assert left and left == {float(r.split()[0]) for r in rows_of(run.stdout) if "/" in r}
    has_findings = any(point["findings"] for point in run.points)
    assert ("No findings." in run.stdout) != has_findings


def test_a_format_of_the_report_points_there(dyno):
    dyno("run --url http://127.0.0.1:1 --dry-run --format csv").refused("report RUN --format csv")


def test_a_slow_start_that_became_warm_up_is_told(dyno, mock):
    run = dyno.run(mock().url, f"--concurrency 1 {SMALL} --requests 4")
    assert run.point["slow_start"] is None and "became warm-up" not in run.stdout
    file = run.folder / "points.jsonl"
    slow = {"slow_start_s": 12.0, "slow_start_slowdown": 2.5}
    file.write_text(json.dumps(json.loads(file.read_text()) | slow) + "\n")
    text = " ".join(dyno(f"report {run.folder}").stdout.split())
    assert "2.5 times as long as later ones, so the first 12 s became warm-up" in text
    (point,) = json.loads(dyno(f"report {run.folder} --format json").stdout)["points"]
    assert point["slow_start"] == {"duration_s": 12, "slowdown": 2.5}
