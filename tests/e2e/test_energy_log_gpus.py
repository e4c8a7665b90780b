"""`llmdyno energy` never merges a log's GPUs, and never counts one twice."""

import random

import pytest
from pytest import approx

from support.harness import strict_json

START, TICKS, GPUS = 1801400700, 41, 8
WINDOW = f"--from {START + 5} --to {START + 35}"
TOTAL_J = 30 * sum(100 + 10 * gpu for gpu in range(GPUS))


def log_of(header, row, step_s=0.0, gpus=GPUS, ticks=range(TICKS)):
    """`row` is a format with the GPU's number g, its host h, its index there i, and its watts w."""
    lines = [f"timestamp,{header}"]
    for tick in ticks:
        for gpu in range(gpus):
            watts = 100 + 10 * gpu - (tick == 0)
            cells = row.format(
                g=gpu, h="ab"[gpu // 4], i=gpu % 4, w=watts, t=tick, n=tick * gpus + gpu
            )
            lines.append(f"{START + tick + gpu * step_s:.3f},{cells}")
    return "\n".join(lines) + "\n"


def wide(name, extra_name="", extra=""):
    header = ",".join(name.format(gpu) for gpu in range(GPUS)) + extra_name
    return log_of(header, ",".join(str(100 + 10 * gpu) for gpu in range(GPUS)) + extra, gpus=1)


def each_row(log, change):
    header, *rows = log.splitlines(keepends=True)
    return header + "".join(change(number, row) for number, row in enumerate(rows))


@pytest.fixture
def energy(dyno, tmp_path):
    def read(log, flags=""):
        (tmp_path / "log.csv").write_text(log)
        return dyno(f"energy log.csv --json {WINDOW} {flags}")

    return read


def sound(run):
    assert run.status == 0 and not run.stderr, run.stderr
    found = strict_json(run.stdout)
    return found["joules"], len(found["devices"])


def with_totals(header, row, total):
    return each_row(
        log_of(header, row),
        lambda n, line: line + (f"{START + n // 8},{total},1080\n" if n % 8 == 7 else ""),
    )


def for_gpu_3(change):
    return each_row(PLAIN, lambda n, row: change(row) if n % 8 == 3 else row)


PLAIN = log_of("index,power.draw", "{g},{w}")
WITH_UUID = log_of("index,uuid,power.draw", "{g},GPU-u{g},{w}")
RIGHT = {
    "constant-index": log_of("gpu,index,power.draw", "{g},0,{w}"),
    "constant-gpu": log_of("gpu,index,power.draw", "0,{g},{w}"),
    "only-the-bus": log_of("index,pci.bus_id,power.draw", "0,00:{g}a,{w}"),
    "only-the-serial": log_of("name,serial,power.draw", "H100,16{g},{w}"),
    "host-and-index": log_of("host,index,power.draw", "{h},{i},{w}"),
    "second-host-column": log_of("hostname,node,index,power.draw", "localhost,{h},{i},{w}"),
    "two-indices-together": log_of("gpu,index,power.draw", "{h},{i},{w}"),
    "a-runs-uuid": log_of("uuid,gpu_id,power_draw_w", "5f3a,{g},{w}"),
    "only-the-name": log_of("name,power.draw", "Model {g},{w}", 0.003),
    "name-of-a-stage": log_of("name,index,power.draw", "stage {t},{g},{w}"),
    "cuda-device": log_of("device,power", "cuda:{g},{w}"),
    "index-counts-rows": log_of("index,gpu,power.draw", "{n},{g},{w}"),
    "index-counts-ticks": log_of("index,gpu,power.draw", "{t},{g},{w}", 0.003),
    "gpu-is-a-percentage": each_row(
        log_of("gpu,index,power", "busy,{g},{w}"),
        lambda n, row: row.replace("busy", random.Random(n).choice(["99", "100"])),
    ),
    "uuid-sometimes-lost": each_row(
        WITH_UUID, lambda n, row: row.replace("GPU-u3", "[Unknown Error]") if n % 16 < 8 else row
    ),
    "uuid-never-known": log_of("index,uuid,power.draw", "{g},[N/A],{w}"),
    "gpu-lost-for-a-row": PLAIN.replace("20.000,3,130", "20.000,[GPU is lost],[N/A]"),
    "later-header-adds-uuid": log_of("index,power.draw", "{g},{w}", ticks=range(20))
    + log_of("power.draw,uuid,index", "{w},GPU-u{g},{g}", ticks=range(20, TICKS)),
    "renumbered": log_of("index,uuid,power", "{g},GPU-u{g},{w}", ticks=range(20))
    + log_of("index,uuid,power", "1{g},GPU-u{g},{w}", ticks=range(20, TICKS)),
    "rows-doubled": each_row(PLAIN, lambda _, row: row * 2),
    "two-loggers-with-uuids": WITH_UUID + WITH_UUID.replace(".000,", ".400,"),
    "rows-of-totals": with_totals("index,power", "{g},{w}", "total"),
    "total-by-name": with_totals("name,power", "GPU{g},{w}", "Total"),
    "total-by-uuid": with_totals("uuid,power", "GPU-u{g},{w}", "all_gpus"),
    "total-with-an-index": with_totals("index,name,power", "{g},H100,{w}", "8,Sum"),
    "total-of-hosts": with_totals("host,index,power", "{h},{i},{w}", "TOTAL,"),
    "time-once-a-tick": each_row(PLAIN, lambda n, row: row.split(",", 1)[1] if n % 8 else row),
    "time-left-blank": each_row(PLAIN, lambda n, row: row[row.index(",") :] if n % 8 else row),
    "two-torn-lines": PLAIN.replace("20.000,3,130", "20.000,3").replace("25.000,3,", "2,3,1,"),
    "notices-and-a-footer": each_row(PLAIN, lambda _, row: row + "# 1,2\nstage 2\n") + ",,9999\n",
    "first-power-missing": log_of("index,power.draw,power.draw.instant", "{g},[N/A],{w}"),
    "third-power-in-mw": log_of("gpu,power_mw,socket_power,power_usage", "{g},{w}000,0,N/A"),
    "power-column-by-gpu": each_row(
        log_of("gpu,current_socket_power,average_socket_power", "{g},{w},{w}"),
        lambda n, row: row.replace(",3,130,", ",3,N/A,").replace(",140\n", ",999\n"),
    ),
    "wide-spelled-apart": wide("gpu{}_power_w")
    .replace("gpu1_power_w", "gpu1_watts")
    .replace("gpu2_power_w", "GPU 2 (W)")
    .replace("gpu3_power_w", "gpu3_w"),
    "wide-with-limits": wide("gpu{}_power", ",gpu0_power_limit,psu9_power,fan9", ",700,900,50"),
    "brief-zeros": PLAIN.replace("20.000,3,130", "20.000,3,0.00"),
    "wide": wide("gpu{}_power_w"),
    "wide-spelled-out": wide("GPU {} Power (W)"),
    "wide-in-brackets": wide("power (GPU {})"),
    "wide-with-a-total": wide("power_{}", ",power,cpu0_power_w", ",1080,90"),
    "microwatts": log_of("index,power [uW]", "{g},{w}000000"),
    "unit-in-the-name": log_of("index,power_mw", "{g},{w}000"),
    "unit-in-the-cell": log_of("index,power.draw [W]", "{g},0.{w} kW"),
    "with-its-limit": log_of("index,power", "{g},{w}W / 700W"),
    "one-power-in-two-units": log_of("index,power [%],power_w,power_mw", "{g},50,{w},{w}000"),
}


@pytest.mark.parametrize("case", RIGHT)
def test_the_total_is_right(energy, case):
    assert sound(energy(RIGHT[case])) == (approx(TOTAL_J), GPUS)


def test_a_gpu_is_picked_by_the_column_that_tells_them_apart(energy):
    for case in "constant-index", "constant-gpu", "wide":
        assert sound(energy(RIGHT[case], "--gpus 3")) == (approx(30 * 130), 1)


STEPS_S = [0, 0.002, 0.06, 0.11, 0.125]


@pytest.mark.parametrize("step_s", STEPS_S)
@pytest.mark.parametrize(("header", "row"), [("", ""), ("name,", "H100,"), ("uuid,", "N/A,")])
def test_gpus_without_a_column_are_refused(energy, step_s, header, row):
    run = energy(log_of(f"{header}power.draw", row + "{w}", step_s))
    run.refused("no column tells them apart", "log the index")


@pytest.mark.parametrize("step_s", STEPS_S)
@pytest.mark.parametrize(("header", "row"), [("slot", "{g}"), ("index,slot", "{i},{h}")])
def test_a_column_of_an_unknown_name_is_pointed_out(energy, step_s, header, row):
    log = log_of(f"{header},power.draw", row + ",100", step_s)
    energy(log).refused("'slot'", "rename it")
    assert sound(energy(log.replace("slot", "host"))) == (approx(30 * 800), GPUS)


def two_hosts(offset_s, ticks=range(TICKS)):
    """Joined and sorted, with nothing to say which row is whose."""
    other = [f"{START + t + offset_s:.3f},{gpu},300\n" for t in ticks for gpu in range(GPUS)]
    header, *rows = PLAIN.splitlines(keepends=True)
    return header + "".join(sorted(rows + other))


REFUSED = {
    "equal-gpus": (log_of("power.draw", "100"), "tells them apart"),
    "equal-gpus-one-index": (log_of("index,power.draw", "0,100"), "rows of GPU 0"),
    "hosts-in-step": (two_hosts(0), "uuid or the host"),
    "hosts-a-little-apart": (two_hosts(0.3), "uuid or the host"),
    "hosts-nearly-half-a-tick-apart": (two_hosts(0.45).replace(",300", ",100"), "rows of GPU 0"),
    "hosts-half-a-tick-apart": (two_hosts(0.5), "uuid or the host"),
    "hosts-for-a-while": (two_hosts(0.3, range(10, 24)), "uuid or the host"),
    "files-joined": (PLAIN + PLAIN.replace(".000,", ".500,"), "same times twice"),
    "mig-slices": (log_of("index,uuid,power", "{i},MIG-{g},100"), "rows of GPU 0"),
    "one-uuid-for-all": (log_of("uuid,gpu,power", "GPU-x,{g},{w}"), "two indices"),
    "index-missing": (PLAIN.replace("20.000,3,", "20.000,,"), "lack the index"),
    "not-a-gpu": (PLAIN.replace(",7,", ",cpu,"), "'cpu'"),
    "cpu-and-gpu": (log_of("device,power", "{h}pu{i},{w}"), "'device'"),
    "pasted-side-by-side": (wide("power.draw [W]"), "gpu0_power"),
    "numbered-by-pandas": (wide("power.draw [W].{}").replace("[W].0", "[W]"), "gpu0_power"),
    "unknown-unit": (log_of("index,power [dBm]", "{g},50"), "power [dBm]"),
    "unknown-unit-in-cells": (log_of("index,power", "{g},50 %"), "'50 %'"),
    "a-cell-fewer": (for_gpu_3(lambda row: row.replace(",3,", ",")), "has fewer cells"),
    "a-cell-more": (for_gpu_3(lambda row: row[:-1] + ",hot\n"), "line 5: '1801400700.000,3,129,h"),
    "a-gpu-without-times": (for_gpu_3(lambda row: "N/A" + row[14:]), "line 5: 'N/A' is not a time"),
    "wide-with-a-stray": (wide("gpu{}_power").replace("gpu1_power", "gpu1_draw"), "'gpu1_draw'"),
    "wide-with-a-host": (wide("gpu{}_power", ",node1_gpu0_power", ",90"), "'node1_gpu0_power'"),
    "total-of-any-name": (with_totals("name,power", "GPU{g},{w}", "Gesamt"), "total of the others"),
    "thousands-points": (log_of("gpu,power [mW]", "{g},{w}.000").replace(",", ";"), "thousands"),
    "thousands-in-watts": (PLAIN.replace(",", ";").replace(";170", ";1.170"), "'1.170'"),
    "kilowatts-unsaid": (log_of("index,power", "{g},0.{w}"), "too low for a GPU"),
    "milliwatts-unsaid": (log_of("index,power", "{g},1{g}999{i}"), "[mW]"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_may_be_merged_is_refused(energy, case):
    log, phrase = REFUSED[case]
    energy(log).refused("log.csv", phrase)


@pytest.mark.parametrize(
    ("period_s", "jitter", "decimals"),
    [(0.01, 0.1, 3), (0.1, 0.6, 3), (0.15, 0, 1), (0.9, 0, 0), (1.25, 0, 0), (1, 0.3, 3)],
)
def test_one_gpu_is_not_taken_for_several(energy, period_s, jitter, decimals):
    chance, at_s, log = random.Random(1), 0, "timestamp,power.draw,pstate,fan\n"
    while at_s < 400 * period_s + 40:
        noisy = f"{chance.gauss(300, 3):.2f},P{chance.randrange(2)},{int(at_s) // 7}"
        log += f"{START + at_s:.{decimals}f},{noisy}\n"
        at_s += period_s * chance.uniform(1 - jitter, 1 + jitter)
    assert sound(energy(log + f"{START + 9000},300,P0,0\n")) == (approx(30 * 300, rel=0.01), 1)


def each_second(watts):
    return "timestamp,power\n" + "".join(f"{START + t},{watts(t)}\n" for t in range(120))


@pytest.mark.parametrize("levels", [(600, 70), (600, 70, 300)])
def test_slow_rows_that_alternate_need_the_users_word(energy, levels):
    log = each_second(lambda t: levels[t % len(levels)] + t % 5)
    energy(log).refused("no column tells them apart", "--trust-ids")
    mean_w = sum(levels) / len(levels) + 2
    assert sound(energy(log, "--trust-ids")) == (approx(30 * mean_w), 1)


@pytest.mark.parametrize("period_s", [2.3, 3, 4, 5, 10, None])
def test_a_bursty_gpu_is_one_gpu(energy, period_s):
    def watts(t):
        phase = t / period_s % 1 if period_s else random.Random(t).random()
        return 600 if phase < 0.5 else 70

    joules = sum(watts(t) + watts(t + 1) for t in range(5, 35)) / 2
    assert sound(energy(each_second(watts))) == (approx(joules), 1)


def test_one_gpu_sampled_faster_than_its_timestamps_needs_the_users_word(energy):
    log = log_of("index,power.draw", "0,{w}", gpus=3)
    energy(log).refused("--trust-ids")
    assert sound(energy(log, "--trust-ids")) == (approx(30 * 110), 1)


@pytest.mark.parametrize(
    ("is_zero", "status"),
    [(lambda t: t > 10, 3), (lambda t: t % 3, 0), (lambda t: 10 < t < 18, 0)],
    ids=["mostly", "two-in-three", "for-a-while"],
)
def test_a_gpu_that_reads_0_w_is_never_sound(energy, is_zero, status):
    log = each_row(PLAIN, lambda n, row: row.replace(",130", ",0") if is_zero(n // 8) else row)
    run = energy(log)
    assert run.status == status and "GPU 3" in run.stderr and "0 W" in run.stderr
    if status == 0:
        found = strict_json(run.stdout)
        assert found["joules"] == approx(TOTAL_J) and found["uncertain"]
    assert sound(energy(log, "--gpus 0,1")) == (approx(30 * 210), 2)
