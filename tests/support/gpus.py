"""Two devices behind every kind of meter. Each draws 100 W, and the second 700 W once switched."""

import threading
import time

from support.harness import stand_in
from support.replies import document


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(f"{value}\n")
    draft.replace(path)


class Gpus:
    def __init__(self, folder):
        self.folder, self.switched, self.closed = folder, None, threading.Event()

    def switch(self):
        if self.switched is None:
            self.switched = time.monotonic()
            write(self.folder / "switch", self.switched)

    def answer(self, request):
        self.switch()
        return request.plain(50, 10)

    def is_busy(self, index, at):
        return index == 1 and self.switched is not None and at >= self.switched

    def watts(self, index, at):
        return 700 if self.is_busy(index, at) else 100

    def joules(self, index, at):
        return 100 * at + (600 * (at - self.switched) if self.is_busy(index, at) else 0)

    def nvml(self, **settings):
        settings = {"gpus": 2, "busy": 0b10, "switch": self.folder / "switch"} | settings
        environment = {f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
        return environment | {"LD_LIBRARY_PATH": stand_in("nvidia-ml")}

    def exporter(self, indices=(0, 1), period_s=0.001, host="node"):
        def page(request):
            at, lines = (
                request.arrived // period_s * period_s,
                ["# TYPE DCGM_FI_DEV_POWER_USAGE gauge"],
            )
            for index in indices:
                values = {
                    "POWER_USAGE": self.watts(index, at),
                    "TOTAL_ENERGY_CONSUMPTION": int(self.joules(index, at) * 1000),
                    "GPU_UTIL": 95 * self.is_busy(index, at),
                    "GPU_TEMP": 9223372036854775794,
                }
                labels = f'gpu="0",UUID="GPU-{index}",modelName="X",Hostname="{host}"'
                for name, value in values.items():  # as under MIG, once for each slice
                    lines += [
                        f'DCGM_FI_DEV_{name}{{{labels},GPU_I_ID="{part}"}} {value}'
                        for part in (1, 2)
                    ]
            return document("\n".join(lines) + "\n", content_type="text/plain")

        return page

    def _keep_writing(self, update):
        def loop():
            while not self.closed.wait(0.005):
                update(time.monotonic())

        update(time.monotonic())
        threading.Thread(target=loop, daemon=True).start()
        return {"LLMDYNO_SYSFS": str(self.folder / "sys")}

    def amd(self, with_library):
        devices = [self.folder / f"sys/devices/0001:c{1 + index}:00.0" for index in (0, 1)]
        for index, device in enumerate(devices):
            write(device / "hwmon/hwmon7/name", "amdgpu")
            write(device / "unique_id", f"abc{index}")
            card = self.folder / f"sys/class/drm/card{9 - index}"
            card.mkdir(parents=True, exist_ok=True)
            (card / "device").unlink(missing_ok=True)
            (card / "device").symlink_to(device)

        def update(at):
            for index, device in enumerate(devices):
                write(device / "hwmon/hwmon7/power1_average", self.watts(index, at) * 10**6)
                write(device / "gpu_busy_percent", 95 * self.is_busy(index, at))

        library = self.nvml() | {"LD_LIBRARY_PATH": stand_in("rocm_smi64")} if with_library else {}
        return self._keep_writing(update) | library

    def rapl(self):
        range_uj = 1000 * 10**6  # so it wraps several times in a window
        shares = {
            "0": ("package-0", 0.8),
            "0:0": ("core", 0.5),
            "0:1": ("dram", 0.2),
            "1": ("psys", 2),
        }
        zones = {self.folder / f"sys/class/powercap/intel-rapl:{z}": s for z, s in shares.items()}
        for zone, (name, _) in zones.items():
            write(zone / "name", name)
            write(zone / "max_energy_range_uj", range_uj)

        def update(at):
            for zone, (_, share) in zones.items():
                write(zone / "energy_uj", int(self.joules(1, at) * share * 1e6) % range_uj)

        return self._keep_writing(update)
