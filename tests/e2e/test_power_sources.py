"""What each power source reads. The devices hold steady, so a late sample changes no figure."""

import shutil

import pytest
from pytest import approx

from support.gpus import Gpus, write
from support.harness import stand_in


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


def amd_with(gpus, libraries, **settings):
    """The second GPU is busy from the start."""
    gpus.switch()
    path = ":".join(map(str, libraries))
    return gpus.amd(with_library=False) | gpus.nvml(**settings) | {"LD_LIBRARY_PATH": path}


@pytest.mark.parametrize(
    ("libraries", "settings", "method"),
    [
        (["amd_smi"], {}, "counter"),
        (["rocm_smi64"], {}, "counter"),
        (["amd_smi", "rocm_smi64"], {"init_code": 1}, "counter"),
        (["amd_smi"], {"init_code": 1}, "power"),
        (["amd_smi"], {"no_counter": 1}, "power"),
    ],
)
def test_amd_counters_come_from_either_library(dyno, gpus, libraries, settings, method):
    devices = devices_of(monitor(dyno, "amd", amd_with(gpus, map(stand_in, libraries), **settings)))
    assert [(each["uuid"], each["method"]) for each in devices] == [
        ("GPU-abc0", method),
        ("GPU-abc1", method),
    ]
    assert [each["mean_w"] for each in devices] == approx([100, 700], rel=0.1)


def test_amd_smi_is_found_without_its_development_link(dyno, gpus, tmp_path):
    shutil.copy(f"{stand_in('amd_smi')}/libamd_smi.so.27", tmp_path)
    devices = devices_of(monitor(dyno, "amd", amd_with(gpus, [tmp_path])))
    assert [each["method"] for each in devices] == ["counter", "counter"]


def test_amd_gpus_with_one_unique_id_stay_apart(dyno, gpus, tmp_path):
    env = amd_with(gpus, [])
    for path in tmp_path.glob("sys/devices/*/unique_id"):
        write(path, "ffff")
    assert [each["mean_w"] for each in devices_of(monitor(dyno, "amd", env))] == approx([100, 700])
