"""Only a timing miss is tried again. Each case runs in a pytest of its own, on a fake program."""

import os
import subprocess
import sys

import pytest

from support.harness import MOST_CASES_ON_THE_CLOCK, ROOT, TRIES

# It has the fault that FAULT names only once, so a second try would pass.
PROGRAM = """#!/bin/sh
ulimit -c 0
fault() {
    [ ! -e happened ] || return 0
    : >happened
    case $FAULT in
    race) echo 'WARNING: ThreadSanitizer: data race' >&2 ;;
    undefined) echo 'a.c:1:1: runtime error: signed integer overflow' >&2 ;;
    logged) echo 'ERROR: AddressSanitizer: heap-use-after-free' >"$out/server.log" ;;
    crash) kill -SEGV $$ ;;
    killed) kill -KILL $$ ;;
    status) exit 1 ;;
    esac
}
if [ "$1" = sim ]; then
    trap 'fault; exit 143' TERM
    echo 'simulated engine at http://127.0.0.1:1; a fake' >&2
    while :; do sleep 0.02; done
fi
out=$3
mkdir "$out"
cp "$RESULT" "$out"
fault
"""
TEST = """
import pytest
from support.harness import on_the_clock, timing

tries = []

{decorator}
def test_it(dyno{arguments}):
    tries.append(1)
    with open("tries", "a") as file:
        file.write("x")
    is_first = len(tries) == 1
    {body}
"""
RUN = "dyno.run('http://127.0.0.1:1', '')"
MISS_ONCE = "with timing(): assert not is_first, 'late'"


@pytest.fixture
def attempt(tmp_path):
    def attempt(*body, fault="", decorator="@on_the_clock", flags=(), required="", arguments=""):
        (program := tmp_path / "program").write_text(PROGRAM)
        program.chmod(0o755)
        test = TEST.format(decorator=decorator, arguments=arguments, body="\n    ".join(body))
        (tmp_path / "tries").touch()
        (tmp_path / "test_one.py").write_text(test)
        env = {name: value for name, value in os.environ.items() if "PYTEST" not in name} | {
            "LLMDYNO": str(program),
            "FAULT": fault,
            "RESULT": str(ROOT / "tests/fixtures/format-1/run/result.json"),
            "PYTHONPATH": str(ROOT / "tests"),
            "REQUIRE_EVERY_TEST": required,
        }
        words = [sys.executable, "-m", "pytest", "-q", "-p", "conftest", "--basetemp=tmp", *flags]
        done = subprocess.run(words, cwd=tmp_path, env=env, text=True, capture_output=True)
        attempt.output = done.stdout + done.stderr
        return done.returncode, len((tmp_path / "tries").read_text())

    return attempt


def test_the_fake_passes_without_a_fault(attempt):
    assert attempt("dyno.sim()", f"{RUN}.succeeded()") == (0, 1)
    assert "timing retries: 0\n" in attempt.output


@pytest.mark.parametrize("fault", ["race", "undefined", "logged", "crash", "killed"])
def test_a_report_or_a_crash_is_not_retried_even_as_timing(attempt, fault):
    assert attempt(f"with timing(): {RUN}", fault=fault) == (1, 1)
    assert "harness.Crash" in attempt.output


@pytest.mark.parametrize("fault", ["race", "crash"])
def test_nor_is_a_helpers_when_the_try_also_misses(attempt, fault):
    assert attempt("dyno.sim()", MISS_ONCE, fault=fault) == (1, 1)
    assert "harness.Crash" in attempt.output


def test_a_helpers_report_fails_a_test_that_had_passed(attempt):
    assert attempt("dyno.sim()", fault="race") == (1, 1)
    assert "harness.Crash" in attempt.output


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (f"assert {RUN}.status == 0", "assert 1 == 0"),
        (f"with timing(): {RUN}.succeeded()", "Fault: (1, 'complete'), not 0"),
        (f"assert len({RUN}.points) == 3 + is_first", "assert 3 == (3 + True)"),
        (f"with timing(): {RUN}.point", "Fault: 3 points"),
    ],
    ids=["status", "status-as-timing", "count", "count-as-timing"],
)
def test_a_wrong_status_or_count_is_not_retried(attempt, body, phrase):
    assert attempt(body, fault="status") == (1, 1)
    assert phrase in attempt.output


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_timing_miss_is_retried_and_counted(attempt, tmp_path, workers):
    assert attempt(MISS_ONCE, flags=["-n", workers, "--retries-file=count"]) == (0, 2)
    summary = "timing retries: 1\n  1 in test_one.py::test_it: late\n"
    assert summary in attempt.output and summary in (tmp_path / "count").read_text()


def test_a_miss_on_every_try_fails(attempt):
    assert attempt("with timing(): assert False") == (1, TRIES)
    assert "TimingMiss" in attempt.output and f"timing retries: {TRIES - 1}\n" in attempt.output


def test_timing_fails_a_test_that_is_not_on_the_clock(attempt):
    assert attempt("with timing(): pass", decorator="") == (1, 1)
    assert "only for tests that are @on_the_clock" in attempt.output


@pytest.mark.parametrize(("required", "status"), [("", 0), ("1", 1)])
def test_a_skip_fails_where_every_test_is_required(attempt, required, status):
    assert attempt("pytest.skip('busy')", required=required) == (status, 1)


@pytest.mark.parametrize(("extra", "workers"), [(0, "0"), (1, "0"), (1, "1")])
def test_too_many_cases_on_the_clock_fail_the_collection(attempt, extra, workers):
    count = MOST_CASES_ON_THE_CLOCK + extra
    decorator = f"@pytest.mark.parametrize('case', range({count}))\n@on_the_clock"
    flags = ["-n", workers, "--deselect", "test_one.py::test_it[0]"]
    status, tries = attempt("pass", decorator=decorator, arguments=", case", flags=flags)
    assert (status != 0, tries) == ((True, 0) if extra else (False, count - 1))
    assert (f"{count} cases are @on_the_clock" in attempt.output) == bool(extra)
