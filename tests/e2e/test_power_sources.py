"""What each power source reads. The devices hold steady, so a late sample changes no figure."""

import pytest

from support.gpus import Gpus


@pytest.fixture
def gpus(tmp_path):
    gpus = Gpus(tmp_path)
    yield gpus
    gpus.closed.set()


def monitor(dyno, power, env=None):
    line = f"monitor --power {power} --gpus all -- sleep 2"
    return dyno.start(line, with_out=True, env=env).finish()


def devices_of(run):
    assert run.status == 0, run.stderr
    return run.result["total"]["energy"]["devices"]


@pytest.mark.parametrize(("old_driver", "memory_mib"), [(0, 1024), (1, 1536)])
def test_nvml_prefers_its_newer_calls(dyno, gpus, old_driver, memory_mib):
    [device] = devices_of(monitor(dyno, "nvml", gpus.nvml(gpus=1, old_driver=old_driver)))
    assert (device["peak_memory_mib"], device["peak_temperature_c"]) == (memory_mib, 60)
