"""Follows the CPU and memory of a process's descendants while they run."""

import bisect
import contextlib
import os
import time
from pathlib import Path


def process_ids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


class Family:
    def __init__(self) -> None:
        """Make it before the first of the family starts."""
        self.seen = process_ids()
        self.cpu_s: dict[int, float] = {}  # one that has ended keeps its last reading
        self.history = [(time.time(), 0.0)]
        self.peak_mb = 0.0

    def find_members(self, ancestor: int) -> None:
        parents = {}
        for pid in process_ids() - self.seen:
            self.seen.add(pid)
            with contextlib.suppress(OSError):
                parents[pid] = int(Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[1])
        while new := [p for p, up in parents.items() if up == ancestor or up in self.cpu_s]:
            for pid in new:
                self.cpu_s[pid] = 0
                del parents[pid]

    def sample_cpu(self) -> None:
        for pid in self.cpu_s:
            with contextlib.suppress(OSError):
                self.cpu_s[pid] = time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid does
        self.history.append((time.time(), sum(self.cpu_s.values())))

    def sample_memory(self) -> None:
        """Shared pages count once. A lone process is left in peace, as the kernel has its peak."""
        if len(self.cpu_s) < 2:
            return
        kib = 0
        for pid in self.cpu_s:
            with contextlib.suppress(OSError, IndexError):
                kib += int(
                    Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
                )
        self.peak_mb = max(self.peak_mb, kib * 1024 / 1e6)

    def cpu_s_at(self, unix_s: float) -> float:
        after = bisect.bisect(self.history, (unix_s, 0.0))
        if after == len(self.history):
            return self.history[-1][1]
        (then_s, then_cpu_s), (next_s, next_cpu_s) = self.history[after - 1 : after + 1]
        return then_cpu_s + (next_cpu_s - then_cpu_s) * (unix_s - then_s) / (next_s - then_s)
