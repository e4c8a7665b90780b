"""Nothing finished is lost, and --resume goes on from there."""

import json
import os
import pty
import random
import resource
import shutil
import signal
import subprocess
import threading
import time

import pytest

from support.harness import (
    PROGRAM,
    ROOT,
    SMALL,
    clean_environment,
    free_port,
    invalid_checks_of,
    is_listening,
    strict_json,
    wait_for,
)

SWEEP = f"--concurrency 1,2,4 --requests 4x --repeats 2 {SMALL}"
POINTS = [(load, repeat) for repeat in (1, 2) for load in (1, 2, 4)]


def status_due(results):
    is_sound = all(
        result["status"] == "complete" and not any(map(invalid_checks_of, result["points"]))
        for result in results
    )
    return 0 if is_sound else 3


def reported(dyno, folder):
    run = dyno(f"report {folder} --json")
    assert run.stdout, run.stderr
    shown = strict_json(run.stdout)
    assert run.status == status_due(shown if isinstance(shown, list) else [shown]), run.stderr
    return shown


def resumed(dyno, folder, flags=""):
    run = dyno(f"run --resume {folder} {flags}")
    run.folder = folder
    return run


def assert_finishes(dyno, folder, flags=""):
    before = reported(dyno, folder)
    kept = [point for point in before["points"] if point["ending"] == "complete"]
    run = resumed(dyno, folder, flags).succeeded()
    assert [(p["load"]["value"], p["repeat"]) for p in run.points] == POINTS
    assert run.points[: len(kept)] == kept and reported(dyno, folder) == run.result
    assert "cache-hits" not in run.checks
    return run


@pytest.mark.parametrize("seed", range(4))
def test_a_kill_at_any_moment(dyno, seed):
    running = dyno.start_run(dyno.sim("--step-cost 1ms"), f"{SWEEP} --salt fixed")
    wait_for((running.folder / "result.json").exists)
    time.sleep(random.Random(seed).uniform(0, 0.9))
    running.process.kill()
    finished = running.finish().result["points"]
    result = reported(dyno, running.folder)
    assert result["points"][: len(finished)] == finished
    assert len(result["points"]) == 6 or "incomplete" in dyno(f"report {running.folder}").stdout
    assert_finishes(dyno, running.folder)


@pytest.mark.parametrize(
    "name", ["requests.jsonl", "points.jsonl", "server_metrics.csv", "telemetry.csv"]
)
def test_a_kill_in_the_middle_of_a_line(dyno, name):
    running = dyno.start_run(dyno.sim("--step-cost 1ms"), SWEEP, with_power=True)
    wait_for(lambda: running.points_so_far() >= 2)
    running.process.kill()
    running.finish()
    with (running.folder / name).open("r+") as file:
        file.write(file.read().splitlines()[-1][:30])
    assert all(point["energy"] for point in assert_finishes(dyno, running.folder).points)


def test_a_full_disk(dyno):
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))  # noqa: E731
    run = dyno.run(dyno.sim("--step-cost 1ms"), SWEEP, preexec_fn=limit)
    assert run.status == 3 and reported(dyno, run.folder)["points"]
    assert_finishes(dyno, run.folder)


def test_a_closed_terminal(dyno, tmp_path):
    ours, theirs = pty.openpty()
    line = f"setsid --ctty {PROGRAM} run --url {dyno.sim()} --power none --out hup {SWEEP}"
    terminal = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = subprocess.Popen(line.split(), cwd=tmp_path, env=clean_environment(), **terminal)
    os.close(theirs)
    wait_for((tmp_path / "hup" / "points.jsonl").exists)
    os.close(ours)
    assert process.wait(60) == 129 and (tmp_path / "hup" / "report.html").exists()
    assert reported(dyno, tmp_path / "hup")["status"] == "interrupted"
    assert_finishes(dyno, tmp_path / "hup")


def test_a_dead_server_is_launched_again_and_its_point_repeated(dyno, tmp_path):
    port = free_port()
    server = f"sh -c 'echo $$ >pid\nexec {PROGRAM} sim --port {port} --load-time 0'"
    running = dyno.start_run(f"http://127.0.0.1:{port}", f"{SWEEP} --power none -- {server}")
    wait_for(lambda: running.points_so_far() >= 2)
    os.kill(int((tmp_path / "pid").read_text()), 9)
    assert running.finish().status == 3
    assert len(assert_finishes(dyno, running.folder).result["launches"]) == 2


def test_another_workload_or_a_lost_secret_is_refused_and_nothing_changes(dyno, mock):
    running = dyno.start_run(mock().url, f"{SWEEP} --repeats 50 --header 'X-Key: hush-hush'")
    wait_for(running.points_so_far)
    running.process.terminate()
    folder = running.finish().folder
    files = {file: file.read_bytes() for file in folder.iterdir()}
    resumed(dyno, folder).refused("--header held a secret")
    resumed(dyno, folder, "--header 'X-Key: hush-hush' --input-tokens 64").refused("--input-tokens")
    assert (
        resumed(
            dyno,
            folder,
            f"--header X-Key:x --url http://127.0.0.1:{free_port()} --ready-timeout 1s",
        ).status
        == 3
    )
    assert {file: file.read_bytes() for file in folder.iterdir()} == files
    resumed(dyno, folder.parent).refused("holds no run")
    resumed(dyno, folder / "absent").refused("is no folder")


def stopped(dyno, line, in_case=".", points=1, **options):
    running = dyno.start(line, with_out=True, **options)
    lines = running.folder / in_case / "points.jsonl"
    wait_for(lambda: lines.exists() and lines.read_text().count("\n") >= points)
    running.process.kill()
    return running.finish().folder


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (f"--baseline {ROOT}/tests/fixtures/format-1/baseline.json", "--baseline was not set"),
        ("--case b", "other cases"),
        ("--lengths 64:4", "a run goes on as it began"),
        ("--repeats 1", "--repeats was"),
        ("--gpu-count 4", "--gpu-count was"),
        ("--power none", "--allow-different power"),
    ],
)
def test_no_case_goes_on_in_another_way(dyno, mock, tmp_path, flags, phrase):
    cases = "{a: {repeats: 2}, b: {repeats: 500}, c: {}}"
    (tmp_path / "p.yaml").write_text(f"url: {mock().url}\ncases: {cases}\n")
    folder = stopped(dyno, f"run p.yaml --concurrency 1 --requests 2 {SMALL}", "b")
    files = contents(folder)
    resumed(dyno, folder, flags).refused(phrase)
    assert contents(folder) == files


def test_a_new_address_is_noted_and_kept_and_a_new_version_refused(dyno, mock):
    def vllm(version):
        models = {"data": [{"id": "m", "owned_by": "vllm"}]}
        pages = {"/v1/models": models, "/version": {"version": version}}
        return mock(lambda request: request.plain(50), pages=pages)

    first, moved, upgraded = vllm("1.0"), vllm("1.0"), vllm("2.0")
    folder = stopped(dyno, f"run --url {first.url} {SWEEP}")
    unsummarised = json.loads((folder / "result.json").read_text()) | {"points": []}
    (folder / "result.json").write_text(json.dumps(unsummarised))
    resumed(dyno, folder, f"--url {upgraded.url}").refused("vllm 1.0", "--allow-different server")
    running = dyno.start(f"run --resume {folder} --url {moved.url}")
    wait_for(lambda: moved.url in (folder / "result.json").read_text())
    running.process.kill()
    running.finish()
    first.close()
    run = assert_finishes(dyno, folder)
    assert [each["earlier_url"] for each in run.result["resumes"]] == [first.url, moved.url]
    assert f"Until then the server was vllm 1.0 at {first.url}." in run.stdout


@pytest.mark.parametrize("flags", ["", "--power none --allow-different power"])
def test_energy_reads_the_same_after_a_resume_on_a_fresh_meter_or_with_none(dyno, flags):
    port = free_port()
    line = f"run --url http://127.0.0.1:{port} {SWEEP} -- {PROGRAM} sim --port {port}"
    folder = stopped(dyno, line)
    wait_for(lambda: not is_listening(port))
    run = assert_finishes(dyno, folder, flags)
    assert run.points[0]["energy"] and run.result["startup"]["energy"] is None


def test_a_complete_run_gets_the_page_that_it_lost(dyno, mock):
    env = {"OPENAI_API_KEY": "token"}  # which is part of --input-tokens
    run = dyno.run(mock().url, f"--concurrency 1 --requests 2 {SMALL}", env=env)
    (run.folder / "report.html").unlink()
    assert "complete already" in dyno(f"run --resume {run.folder}", env=env).stderr
    assert "concurrency=1" in (run.folder / "report.html").read_text()


def test_cases_go_on_from_the_unfinished_one(dyno, mock, tmp_path):
    server = mock(lambda request: request.plain(20))
    (tmp_path / "p.yaml").write_text(f"url: {server.url}\ncases: {{a: {{}}, b: {{}}, c: {{}}}}\n")
    running = dyno.start(f"run p.yaml --concurrency 1,2 --requests 8 {SMALL}", with_out=True)
    wait_for((running.folder / "b" / "points.jsonl").exists)
    running.process.kill()
    running.finish()
    first = (running.folder / "a" / "result.json").read_text()
    status, results = resumed(dyno, running.folder).status, reported(dyno, running.folder)
    assert status == status_due(results)
    assert all(invalid_checks_of(p) <= {"client-overloaded"} for r in results for p in r["points"])
    assert (running.folder / "a" / "result.json").read_text() == first
    assert [(r["status"], len(r["points"])) for r in results] == [("complete", 2)] * 3


def test_the_files_of_format_1_open_whole(dyno, tmp_path):
    """Never change these two: they stand for what users have stored."""
    stored = shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "stored")

    def holds(now, then):
        if isinstance(then, dict):
            return all(key == "llmdyno" or holds(now[key], then[key]) for key in then)
        if isinstance(then, list):
            return all(holds(*pair) for pair in zip(now, then, strict=True))
        return now == pytest.approx(then, rel=1e-9) if isinstance(then, float) else now == then

    assert holds(
        reported(dyno, stored / "run"), json.loads((stored / "run" / "result.json").read_text())
    )
    assert "PASS: none of 8" in dyno(f"compare {stored}/baseline.json {stored}/run").stdout


def test_ctrl_c_keeps_the_point_as_partial_and_a_resume_measures_it_again(dyno, mock):
    goes_on = threading.Event()

    def answer(request):
        if request.number >= 30:
            goes_on.wait()
        return request.plain(20, 1)

    server = mock(answer)
    running = dyno.start_run(server.url, f"--concurrency 2 --requests 60 {SMALL}")
    try:
        wait_for(lambda: len(server.loaded) == 32)
        running.process.send_signal(signal.SIGINT)
        run = running.finish()
    finally:
        goes_on.set()
    assert run.status == 130 and "partial" in run.stderr
    assert run.point["ending"] == "interrupted" and 0 < run.point["requests"]["ok"] < 30
    assert "partial" in dyno(f"report {run.folder}").stdout
    assert reported(dyno, run.folder)["points"] == run.points
    (point,) = resumed(dyno, run.folder).succeeded().points
    assert (point["ending"], point["requests"]["ok"]) == ("complete", 60)


def test_a_kill_after_many_short_points_loses_none(dyno, mock):
    """result.json may lag by then."""
    reached, release = threading.Event(), threading.Event()

    def hang_at_point_41(request):
        if request.number == 40:
            reached.set()
            release.wait(60)

    server = mock(load=hang_at_point_41)
    flags = "--lengths 16:8 --concurrency 1 --requests 1 --warmup 0 --repeats 43 --answers skip"
    running = dyno.start_run(server.url, f"{flags} --power none")
    assert reached.wait(120)
    running.process.send_signal(signal.SIGKILL)
    running.finish()
    release.set()
    assert len(json.loads(dyno(f"report {running.folder} --json").stdout)["points"]) == 40
    dyno(f"run --resume {running.folder}")
    assert (running.points_so_far(), len(server.loaded)) == (43, 44)
