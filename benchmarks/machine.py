"""The machine that a benchmark runs on. Linux only."""

import os
import re
import subprocess
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))


def describe_machine() -> str:
    info = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    family = f" (family {info['cpu family']}, model {info['model']})" if "cpu family" in info else ""
    return f"{len(CORES)} cores of {info.get('model name', 'an unnamed processor')}{family}"


def available_transports() -> tuple[str, ...]:
    """Broker needs Zeek's Python bindings, which not every Zeek has."""
    folder = subprocess.run(["zeek-config", "--python_dir"], capture_output=True, text=True, check=True).stdout.strip()
    return ("websocket", *["broker"] * Path(folder, "broker").is_dir())
