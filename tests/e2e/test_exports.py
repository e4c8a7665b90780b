"""The Perfetto trace and the Prometheus page, each held against the run's own files."""

import collections
import csv
import json
import re
import signal

import pytest

from support.harness import strict_json, wait_for
from support.replay import replayed, unhindered
from support.replies import document, refusal

SHORT = "--lengths 16:8 --requests 12"
SAMPLE = re.compile(r'(llmdyno_[a-z0-9_]+)(?:\{((?:\w+="(?:[^"\\\n]|\\["\\])+",?)+)\})? (\S+)')


def trace_of(dyno, *folders):
    """The spans by process and lane, each with its `children`; and the counters by name."""
    shown = dyno(f"report {' '.join(map(str, folders))} --format perfetto").stdout
    events = strict_json(shown)["traceEvents"]
    named = [e for e in events if e["name"] in ("process_name", "thread_name")]
    names = {e["tid"]: e["args"]["name"] for e in named}
    assert len(names) == len(named)
    lanes, counters = collections.defaultdict(list), collections.defaultdict(list)
    for event in events:
        if event["ph"] == "C":
            counters[event["name"]].extend(event["args"].values())
        if event["ph"] != "X":
            continue
        lane = lanes[names[event["pid"]], names[event["tid"]]]
        event |= {"end": event["ts"] + event["dur"], "children": []}
        if event["cat"] not in ("request", "stage"):
            assert lane[-1]["ts"] <= event["ts"] < event["end"] <= lane[-1]["end"]
            lane = lane[-1]["children"]
        assert not lane or lane[-1]["end"] <= event["ts"]
        lane.append(event)
    return lanes, counters


def requests_in(lanes):
    return [span for lane in lanes.values() for span in lane if span["cat"] == "request"]


def parts(request):
    return {c["name"]: c["dur"] / 1e3 for c in request["children"] if c["name"] != "client wait"}


def test_a_trace_has_a_lane_for_each_stream_and_every_requests_times(dyno):
    url = dyno.sim()
    flags = f"--lengths 16:8 --concurrency 3 --duration 2.5s --power dcgm={url}/dcgm/metrics"
    run = dyno.start_run(url, flags, with_power=True).finish()
    lanes, counters = trace_of(dyno, run.folder)
    assert [name for _, name in lanes] == ["stages", "stream 1", "stream 2", "stream 3"]
    assert all("(simulated)" in process for process, _ in lanes)
    spans = {span["args"]["id"]: span for span in requests_in(lanes)}
    lines = run.lines("requests.jsonl")
    assert len(spans) == len(lines)
    for line in (line for line in lines if line["stage"] == "measure"):
        span = spans[line["id"]]
        assert span["ts"] == pytest.approx(1e6 * line["start_s"], abs=1)
        assert span["dur"] == pytest.approx(1e3 * line["e2e_ms"], abs=2)
        wait_ms, output_ms = line["ttft_ms"] - line["sent_ms"], line["e2e_ms"] - line["ttft_ms"]
        assert sum(parts(span).values()) == pytest.approx(wait_ms + output_ms, abs=0.003)
        assert next(iter(parts(span).values())) == pytest.approx(wait_ms, abs=0.002)
    assert max(counters["client: unfinished"]) == 3 and counters["client: unfinished"][-1] == 0
    assert all(100 <= watts <= 700 for watts in counters["power: GPU 0 (simulated)"] or [0])
    with (run.folder / "server_metrics.csv").open() as scrapes:
        waiting = [float(row["waiting"]) for row in csv.DictReader(scrapes)]
    assert counters["server: queued"] == (waiting[1:] if len(waiting) > 2 else [])


@pytest.mark.parametrize(
    "change, expected",
    [
        ({"server_prefill_ms": 30}, {"before prefill": 70, "prefill": 30, "decode": 70}),
        (
            {"server_prefill_ms": 30, "server_queue_ms": 50},
            {"queue": 50, "prefill": 30, "decode": 70},
        ),
        ({"server_prefill_ms": 300}, {"queue + prefill": 100, "decode": 70}),
        ({"hidden_tokens": 5}, {"until first output": 100, "output": 70}),
        ({"hidden_tokens": 5, "server_decode_ms": 150}, {"queue + prefill": 20, "decode": 150}),
    ],
)
def test_spans_say_only_what_is_known(dyno, mock, change, expected):
    def retime(lines):
        for line in lines:
            line |= {"sent_ms": 0, "ttft_ms": 100, "e2e_ms": 170, "done_ms": 170, "burst_gaps": 0}
            line |= {"hidden_tokens": 0, "together_gaps": 0, "together_ms": 0} | change

    server = mock(load=lambda request: request.plain(gap_ms=20))
    run = dyno.run(server.url, "--lengths 16:8 --concurrency 1 --requests 1 --warmup 0")
    lanes, counters = trace_of(dyno, replayed(dyno, run, retime).folder)
    assert parts(*requests_in(lanes)) == pytest.approx(expected, abs=0.002)
    assert not any(name.startswith(("server", "power")) for name in counters)


def test_whole_replies_and_failures_have_no_prefill_or_decode(dyno, mock):
    failure = refusal('a "bad" \\ day', "500 Internal Server Error")
    server = mock(load=lambda request: request.number == 2 and failure)
    run = dyno.run(server.url, f"{SHORT} --rate 50 --warmup 0 --window whole --no-stream")
    lanes, counters = trace_of(dyno, run.folder)
    kinds = collections.Counter((span["name"], *parts(span)) for span in requests_in(lanes))
    assert kinds == {("request", "whole reply"): 11, ("request (failed: http)", "no output"): 1}
    assert any('a "bad" \\ day' in span["args"].get("error", "") for span in requests_in(lanes))
    assert "client: unanswered" not in counters


def test_each_session_has_a_lane_and_each_run_its_processes(dyno):
    run = dyno.run(dyno.sim(), f"{SHORT} --concurrency 2 --turns 3")
    sessions = collections.defaultdict(set)
    for line in run.lines("requests.jsonl"):
        if "session" in line:
            sessions[line["session"]].add(line["id"])
    lanes, _ = trace_of(dyno, run.folder)
    found = [
        {s["args"]["id"] for s in lane} for (_, name), lane in lanes.items() if "session" in name
    ]
    assert sorted(map(sorted, found)) == sorted(map(sorted, sessions.values()))
    both, _ = trace_of(dyno, run.folder, replayed(dyno, run, list).folder)
    assert len(both) == 2 * len(lanes)


def metrics_of(dyno, *folders):
    """Each sample as a dict of its labels, `name` and `value`, from a page that keeps the rules."""
    samples, families, seen = [], [], set()
    page = dyno(f"report {' '.join(map(str, folders))} --format prometheus").stdout
    assert page.endswith("\n")
    for line in page.splitlines():
        if line.startswith("# TYPE"):
            families.append(line.split()[2])
        if line.startswith("#"):
            assert "\\" not in line
            continue
        name, text, value = SAMPLE.fullmatch(line).groups()
        pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)+)"', text or "")
        labels = {key: re.sub(r"\\(.)", r"\1", each) for key, each in pairs}
        assert name == families[-1] and len(labels) == len(pairs)
        assert (name, frozenset(pairs)) not in seen
        assert not re.search(r"_(ms|s|w|hour|share)(_|$)|_(count|sum|total|bucket)$", name)
        seen.add((name, frozenset(pairs)))
        samples.append(labels | {"name": name.removeprefix("llmdyno_"), "value": json.loads(value)})
    assert len(set(families)) == len(families)
    return samples


def values(samples, name, **labels):
    return [s["value"] for s in samples if s["name"] == name and labels.items() <= s.items()]


def test_metrics_are_the_results_figures_in_base_units(dyno):
    run = dyno.run(dyno.sim(), f"{SHORT} --concurrency 1,2 --turns 2 --slo ttft=10s")
    samples = metrics_of(dyno, run.folder)
    for point in run.points:
        expected = {
            ("ttft_seconds", "mean"): point["ttft_ms"]["mean"] / 1e3,
            ("e2e_seconds", "p50"): point["e2e_ms"]["p50"] / 1e3,
            ("output_tokens_per_second", None): point["output_tokens_per_s"],
            ("sessions_finished_per_second", None): point["sessions"]["finished_per_hour"] / 3600,
            ("slo_attainment_ratio", None): 1,
            ("requests_ok", None): point["requests"]["ok"],
        }
        own = [s for s in samples if s.get("point") == point["label"]]
        found = {(s["name"], s.get("stat")): s["value"] for s in own}
        assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-9)
        bounds = [bound / 1e3 for bound in point["intervals"]["e2e_ms.mean"] if bound is not None]
        assert values(own, "interval_e2e_seconds", stat="mean") == pytest.approx(bounds, rel=1e-9)
    assert not values(samples, "ttft_seconds", stat="p99")
    assert all(s["simulated"] == "true" and "run" not in s for s in samples)


def test_unknown_figures_have_no_series(dyno, mock):
    run = dyno.run(mock().url, f"{SHORT} --concurrency 1 --no-stream")
    names = {sample["name"] for sample in metrics_of(dyno, run.folder)}
    assert "e2e_seconds" in names
    assert not [n for n in names if re.search("ttft|tpot|itl|energy|cost|slo|sessions|cached", n)]


def test_a_point_with_only_failures_has_no_latency_and_is_marked(dyno, mock):
    server = mock(load=lambda _: document({}, "500 Internal Server Error"))
    samples = metrics_of(dyno, dyno.run(server.url, f"{SHORT} --concurrency 1 --warmup 0").folder)
    assert values(samples, "requests_failed", invalid="true") == [12]
    assert values(samples, "finding", check="requests-failed", level="invalid") == [1]
    assert not values(samples, "e2e_seconds")


def test_odd_names_stay_text_and_no_series_is_there_twice(dyno, mock):
    model = 'a"b\\c\nd}é'
    server = mock(pages={"/health": {}, "/v1/models": {"data": [{"id": model}]}})
    labels = "--label a.b=1 --label a_b=2 --label 'job=x\"y'"
    run = dyno.run(server.url, f"{SHORT} --concurrency 1 --repeats 2 {labels}")
    samples = metrics_of(dyno, run.folder, run.folder)
    assert len(values(samples, "requests_ok", model=run.result["server"]["model"])) == 4
    info = next(sample for sample in samples if sample["name"] == "run_info")
    assert (info["label_a_b"], info["label_a_b_"], info["label_job"]) == ("1", "2", 'x"y')


def test_classes_and_segments_have_labels_of_their_own(dyno):
    mix = json.dumps({"a": {"lengths": "16:4"}, "b": {"lengths": "32:4"}})
    run = dyno.run(dyno.sim(), f"--mix '{mix}' --rate-plan 40:500ms,60:500ms")
    samples = [s for s in metrics_of(dyno, run.folder) if s["name"] == "requests_ok"]
    counts = {(s.get("class"), s.get("segment")): s["value"] for s in samples}
    assert len(counts) == len(samples) and not any("copy" in s for s in samples)
    total = run.point["requests"]["ok"]
    assert counts[None, None] == counts["a", None] + counts["b", None] == total
    assert counts[None, "1"] + counts[None, "2"] == total


def test_a_stopped_point_is_labelled_and_its_run_is_not_complete(dyno, mock):
    server = mock()
    running = dyno.start_run(server.url, "--lengths 16:8 --concurrency 1 --duration 60s --warmup 0")
    wait_for(lambda: len(server.loaded) > 20)
    running.process.send_signal(signal.SIGINT)
    samples = metrics_of(dyno, running.finish().folder)
    assert values(samples, "run_complete") == [0]
    assert {sample["ending"] for sample in samples if "point" in sample} == {"interrupted"}


def test_a_search_gives_its_load_with_the_interval(dyno):
    url = dyno.sim("--overhead 0s --step-cost 1ms")
    run = dyno.run(
        url,
        "--lengths 16:4 --find-max --concurrency 1,2 --slo e2e=60s --attainment 50% --requests 20",
    )
    run = unhindered(dyno, run)
    samples, found = metrics_of(dyno, run.folder), run.result["max_load"]
    assert values(samples, "max_load", kind="concurrency") == [found["value"]]
    assert values(samples, "interval_max_load") == [b for b in found["interval"] if b is not None]
