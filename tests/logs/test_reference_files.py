import json

import numpy as np
import pytest

from tests.support import SHARED, inspect, needs_shared, read, refusal, zeekml

FORMATS = SHARED / "data" / "formats"
CASES = json.loads((FORMATS / "cases.json").read_text()) if FORMATS.is_dir() else {"none": {}}


@needs_shared
@pytest.mark.parametrize("name", CASES)
def test_reference_file_gives_its_expected_result(name, model_folder, tmp_path):
    case, path = CASES[name], FORMATS / name
    if case["expect"] == "refused":
        message = refusal("inspect", path).replace(str(path), "").lower()
        assert any(words in message for words in case["says"])
        return
    report = inspect(path)
    assert (report["flows"], report["skipped"]) == (case["flows"], case["skipped"])
    assert [problem["line"] for problem in report["problems"] if problem["line"]] == case.get("lines", [])
    assert all(file in str(report["problems"]) for file in case.get("files", []))
    assert all(report[key] == case[key] for key in case.keys() & {"bytes", "first", "last"})
    if case["expect"] == "same":
        clean, outputs = FORMATS / "same" / "clean.log", []
        assert abs(np.sort(read(path)["ts"]) - np.sort(read(clean)["ts"])).max() <= case.get("ts_within", 0)
        for log in (path, clean):
            printed = zeekml("score", log, "--model", model_folder, "--scores", tmp_path / "scores.csv").stdout
            types = [line.split()[3] for line in printed.splitlines() if " uid " in line]
            outputs.append(types if "ts_within" in case else (printed, (tmp_path / "scores.csv").read_text()))
        assert outputs[0] == outputs[1]
