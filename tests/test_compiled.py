import os
import shutil
import subprocess
import sys
from pathlib import Path

import zeekml

LOOP = """from zeekml.compiled import loop
from zeekml.constants import QUIET

@loop
def quiet():
    return QUIET
"""


def test_cached_code_is_used_until_an_upgrade_changes_a_file_that_it_depends_on(tmp_path):
    package = shutil.copytree(Path(zeekml.__file__).parent, tmp_path / "zeekml", ignore=lambda *_: ["__pycache__"])
    (package / "example.py").write_text(LOOP)

    def run():
        code = "from zeekml.example import quiet; print(int(quiet()), quiet.stats.cache_hits.total())"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True).split()

    assert [run(), run()] == [["21600", "0"], ["21600", "1"]]
    with (package / "units.py").open("a") as units:
        units.write("HOUR = 1\n")
    assert run() == ["6", "0"]
