"""The machine that a benchmark runs on. Linux only."""

import os
import re
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))


def describe_machine() -> str:
    info = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    family = f" (family {info['cpu family']}, model {info['model']})" if "cpu family" in info else ""
    return f"{len(CORES)} cores of {info.get('model name', 'an unnamed processor')}{family}"
