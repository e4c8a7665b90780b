"""What each power source reads. The devices hold steady, so a late sample changes no figure."""

import itertools
import shutil

import pytest
from pytest import approx

from support.gpus import Gpus, write
from support.harness import stand_in
from support.replies import document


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


GPU = 'gpu="0",UUID="GPU-a",hostname="n1"'
STATE = ("utilization_percent", "peak_memory_mib", "sm_clock_mhz", "peak_temperature_c")
OLD = {"POWER_USAGE": 500, "GPU_UTIL": 90, "FB_USED": 40960, "SM_CLOCK": 2520, "GPU_TEMP": 60}
NEW = {
    "BOARD_POWER_WATTS": 500,
    "GPU_UTIL_RATIO": 0.9,
    "FB_USED_BYTES": 40 << 30,
    "SM_CLOCK_HERTZ": 2520 * 10**6,
    "GPU_TEMP_CELSIUS": 60,
}
OLD_COUNTER = {"TOTAL_ENERGY_CONSUMPTION": lambda at: int(3e12 + 500_000 * at)}
NEW_COUNTER = {"GPU_ENERGY_JOULES_TOTAL": lambda at: 3e9 + 500 * at}


@pytest.fixture
def exported(dyno, mock):
    """Monitors a page of (labels, fields) rows. A field's value may be a function of the time."""

    def watch(*rows):
        def page(request):
            lines = [
                f"DCGM_FI_DEV_{name}{{{labels}}} "
                f"{value(request.arrived) if callable(value) else value}\n"
                for labels, fields in rows
                for name, value in fields.items()
            ]
            return document("".join(lines), content_type="text/plain")

        return monitor(dyno, f"dcgm={mock(everything=page).url}")

    return watch


@pytest.mark.parametrize(
    "fields",
    [
        OLD | OLD_COUNTER,
        NEW | NEW_COUNTER,
        OLD | NEW | NEW_COUNTER | OLD_COUNTER,
        dict.fromkeys(OLD | OLD_COUNTER, 2**63 - 14) | NEW | NEW_COUNTER,
        NEW | NEW_COUNTER | {"GPU_UTIL_RATIO": 90},
    ],
    ids=["4.8", "4.9", "both", "old-ones-blank", "ratio-in-percent"],
)
def test_dcgm_fields_by_either_name(exported, fields):
    [device] = devices_of(exported((GPU, fields)))
    assert [device[key] for key in STATE] == [90, 40960, 2520, 60]
    assert device["power_joules"] == approx(device["counter_joules"], rel=0.2)
    assert device["peak_w"] == 500


@pytest.mark.parametrize("blank", [2**31 - 14, 2**47 + 2, 2**63 - 14])
@pytest.mark.parametrize("converted", [False, True])
def test_dcgm_blanks_in_either_unit(exported, blank, converted):
    scales = {"GPU_UTIL_RATIO": 0.01, "FB_USED_BYTES": 2**20, "SM_CLOCK_HERTZ": 10**6}
    blanks = {name: blank * (scales.get(name, 1) if converted else 1) for name in OLD | NEW}
    [device] = devices_of(exported((GPU, blanks | {"BOARD_POWER_WATTS": 500})))
    assert [device[key] for key in (*STATE, "mean_w")] == [None] * 4 + [approx(500)]


def test_mig_slices_share_their_power_and_add_up_their_memory(exported):
    slices = [
        (
            f'{GPU},GPU_I_ID="{part}",pod="{pod}"',
            NEW | {"FB_USED_BYTES": gib << 30, "GPU_UTIL_RATIO": 0},
        )
        for part, pod, gib in [(1, "a", 2), (2, "b", 10), (2, "c", 10)]
    ]
    [device] = devices_of(exported(*slices))
    assert [device[key] for key in ("mean_w", *STATE[:2])] == [approx(500), None, 12 << 10]


def test_a_pods_share_is_not_taken_for_its_gpus(exported):
    share = OLD | {"GPU_UTIL": 30, "FB_USED": 1024}
    [device] = devices_of(exported((GPU, OLD), *((f'{GPU},pod="{pod}"', share) for pod in "ab")))
    assert [device[key] for key in ("mean_w", *STATE[:2])] == [approx(500), 90, 40960]


@pytest.mark.parametrize(
    "labels", ['UUID="GPU-{0}{1}"', 'Hostname="{0}"', 'UUID="",instance="{0}:9400"']
)
def test_nodes_on_one_page_stay_apart(exported, labels):
    rows = [(f'gpu="{gpu}",' + labels.format(node, gpu), NEW) for node in "ab" for gpu in (0, 1)]
    assert [each["mean_w"] for each in devices_of(exported(*rows))] == approx([500] * 4)


def test_rows_that_no_known_label_tells_apart_are_refused(exported):
    exported(*((f'gpu="0",rack="{rack}"', NEW) for rack in "ab")).refused("tells apart", "UUID")


def test_a_live_gpu_that_mostly_reads_0_w_has_no_figure(exported):
    readings = itertools.chain([500] * 3, itertools.repeat(0))
    run = exported((GPU, {"BOARD_POWER_WATTS": lambda _: next(readings)}))
    assert run.result["total"]["energy"] is None
    assert "0 W" in run.result["total"]["energy_reason"]
