"""llmdyno compare on the results of vllm bench sweep and of SGLang's client."""

import json

import pytest

COMMON = {"total_input_tokens": 6400, "total_output_tokens": 1600, "request_throughput": 5.0}


def vllm(ttft_ms=40, **changes):
    setup = {"model_id": "m", "backend": "openai", "request_rate": "inf", "max_concurrency": 4}
    counts = {"num_prompts": 100, "completed": 100, "failed": 0}
    return COMMON | setup | counts | {"output_throughput": 80, "mean_ttft_ms": ttft_ms} | changes


def sglang(e2e_ms=900, **changes):
    setup = {"backend": "sglang", "dataset_name": "random", "request_rate": float("inf")}
    lengths = {"random_input_len": 64, "random_output_len": 16, "random_range_ratio": 1.0}
    figures = {"completed": 100, "total_output_tokens_retokenized": 1590, "output_throughput": 80}
    return COMMON | setup | lengths | figures | {"mean_e2e_latency_ms": e2e_ms} | changes


@pytest.fixture
def sweep(tmp_path):
    def sweep(name, **ttfts_ms):
        for combination, ttft_ms in ttfts_ms.items():
            folder = tmp_path / name / f"SERVE--{combination}"
            folder.mkdir(parents=True)
            runs = [vllm(ttft_ms + i / 10, run_number=i) for i in range(3)]
            for i, run in enumerate(runs):
                (folder / f"run={i}.json").write_text(json.dumps(run))
            (folder / "warmup.json").write_text(json.dumps(vllm(9000)))
            (folder / "summary.json").write_text(json.dumps(runs, indent=4))
        (tmp_path / name / "summary.csv").write_text(",date\n")
        return tmp_path / name

    return sweep


@pytest.fixture
def lines(tmp_path):
    def lines(name, *results):
        (tmp_path / name).write_text("".join(json.dumps(result) + "\n" for result in results))
        return name

    return lines


def rows(run):
    return json.loads(run.stdout)["rows"]


def test_a_sweeps_combinations_are_cases_and_its_runs_repeats(dyno, sweep):
    old, new = sweep("old", a=40, b=80), sweep("new", a=40, b=120)
    run = dyno(f"compare {old} {new} --gate ttft.mean --format json")
    assert run.status == 1
    assert [(row["case"], row["baseline"], row["measured"]) for row in rows(run)] == [
        ("SERVE--a", pytest.approx(40.1), pytest.approx(40.1)),
        ("SERVE--b", pytest.approx(80.1), pytest.approx(120.1)),
    ]
    assert dyno(f"compare {old}/SERVE--a/summary.json {new}/SERVE--a").status == 0
    assert dyno(f"compare {old}/SERVE--a {old}/SERVE--b").status == 1
    dyno(f"compare {old} {sweep('part', a=40)}").refused("SERVE--b")
    dyno(f"compare {old}/summary.csv {new}").refused("name the folder")


@pytest.mark.parametrize("mark", ["SERVE--b/run=3.failure.json", "SERVE-c-failure.json", None])
def test_a_sweep_with_a_failure_does_not_pass(dyno, sweep, mark):
    folder = sweep("one", a=40, b=80)
    if mark:
        (folder / mark).write_text("{}")
    else:
        (folder / "SERVE--b/summary.json").unlink()
    run = dyno(f"compare {folder} {folder}")
    assert run.status == 3 and "resume the sweep" in run.stderr


def test_fewer_requests_than_prompts_need_not_be_failures(dyno, lines):
    whole_file = lines("all", vllm(num_prompts=-1))
    assert dyno(f"compare {whole_file} {whole_file}").status == 0
    batches = vllm(num_prompts=800, total_input_sequences=800)
    del batches["failed"]
    good, bad = lines("good", batches), lines("bad", batches | {"total_input_sequences": 792})
    assert dyno(f"compare {good} {good}").status == 0
    assert dyno(f"compare {good} {bad}").status == 3


def test_a_ramp_is_not_taken_for_an_endless_rate(dyno, lines):
    ramp = vllm(ramp_up_strategy="linear", ramp_up_start_rps=1, ramp_up_end_rps=9)
    old = lines("old", ramp)
    dyno(f"compare {old} {lines('flat', vllm())}").refused("ramp_up_strategy")
    dyno(f"compare {old} {lines('steep', ramp | {'ramp_up_end_rps': 20})}").refused("ramp=1-9")


def test_sglangs_lines_are_points(dyno, lines):
    old = lines("old", sglang(), sglang(2000, random_input_len=512), sglang(request_rate=2.0))
    new = lines("new", sglang(), sglang(2600, random_input_len=512), sglang(request_rate=2.0))
    run = dyno(f"compare {old} {new} --gate e2e.mean --format json")
    assert run.status == 1
    assert [(row["point"], row["baseline"], row["measured"]) for row in rows(run)] == [
        ("rate=inf random=64:16 ratio=1 completed=100", 900, 900),
        ("rate=inf random=512:16 ratio=1 completed=100", 2000, 2600),
        ("rate=2 random=64:16 ratio=1 completed=100", 900, 900),
    ]
    assert dyno(f"baseline {old} kept.json --platform h100 --force").status == 0
    assert dyno(f"compare kept.json {new}").status == 1


def test_older_sglang_results_have_no_rate_of_requests(dyno, lines):
    result = sglang()
    del result["request_throughput"]
    old, new = lines("old", result), lines("new", result | {"output_throughput": 60})
    assert dyno(f"compare {old} {new}").status == 1


def test_what_sglangs_results_cannot_be_compared_with(dyno, lines):
    old = lines("old", sglang())
    dyno(f"compare {old} {lines('a', vllm())}").refused("definitions of sglang")
    dyno(f"compare {old} {lines('b', sglang(completed=97))}").refused("completed=100")
    dyno(f"compare {old} {lines('c', sglang(random_range_ratio=0))}").refused("ratio=1")
    dyno(f"compare {old} {lines('d', sglang(), vllm())}").refused("line 2")
    assert dyno(f"compare {old} {lines('e', sglang(errors=[''] * 100 + ['x']))}").status == 3


def test_a_zero_is_a_figure_that_the_client_could_not_measure(dyno, lines):
    old, new = lines("old.json", vllm(rtfx=0.0)), lines("new.json", vllm(ttft_ms=0, rtfx=0.0))
    dyno(f"compare {old} {new}").refused("ttft_ms.mean is missing")
    run = dyno(f"compare {new} {new} --format json")
    assert [row["metric"] for row in rows(run)] == ["output_tokens_per_s"]


def test_audio_throughput_is_gated(dyno, lines):
    run = dyno(f"compare {lines('old.json', vllm(rtfx=300))} {lines('new.json', vllm(rtfx=200))}")
    assert run.status == 1 and "audio_s_per_s" in run.stdout
