"""Files of format version 1, made by undoing what version 2 changed."""

import hashlib
import json
import shutil

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tests.processes import stop, until
from tests.support import write, zeekml


def old_names(tensors):
    return {name.replace("cnn_bilstm_ae", "sequence"): values for name, values in tensors.items()}


def test_a_version_1_model_scores_the_same_and_can_be_shown_and_reported(model_folder, attacked, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / "history").unlink()
    manifest = json.loads((folder / "versions/1/model.json").read_text())
    members, path = manifest.pop("members"), folder / "versions/1/tensors.safetensors"
    del manifest["sha256"], manifest["training"]["services"], manifest["training"]["selection"]["edges"]
    del members["sovae"]["config"]["rho"], members["cnn_bilstm_ae"]["config"]["kernel"]
    manifest |= {"format_version": 1, "sovae": members["sovae"], "sequence": members["cnn_bilstm_ae"]}
    save_file(old_names(load_file(path)), path)
    manifest["sha256"] = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode() + path.read_bytes()).hexdigest()
    write(folder / "versions/1/model.json", json.dumps(manifest))
    old, new = (zeekml("score", attacked, "--model", each, "--scores", "-").stdout for each in (folder, model_folder))
    assert old == new
    assert "CNN-BiLSTM-AE, on" in zeekml("model", "show", "--model", folder).stdout
    assert "5 incidents" in zeekml("report", attacked, "--model", folder, "--out", tmp_path / "report.html").stderr


def test_version_1_state_keeps_its_place_and_its_episodes(sensor, attacked, tmp_path):
    lines = attacked.read_text().splitlines(keepends=True)
    cut = [at for at, line in enumerate(lines) if "203.0.113.9\t" in line][100]
    daemon = sensor.daemon("--follow", log := write(tmp_path / "conn.log", "".join(lines[:cut])))
    until(lambda: sensor.scored() == cut - 8)
    stop(daemon)
    for path in (tmp_path / "state").glob("*.safetensors"):
        with safe_open(path, "numpy") as file:
            record = json.loads(file.metadata()["record"]) | {"format_version": 1}
        record.pop("drift", None)
        tensors = {
            name: values[..., :2].copy() if name.endswith("peaks") else values
            for name, values in old_names(load_file(path)).items()
            if not name.startswith(("strong", "lstm", "denoising"))
        }
        save_file(tensors, path, {"record": json.dumps(record)})
    write(log, "".join(lines))
    sensor.daemon("--follow", log)
    until(lambda: sensor.scored() == len(lines) - cut - 1)
    assert sorted(sensor.notes("state/notice.log")) == ["Beacon", "Flood", "Flood", "Scan", "Unusual_Transfer"]
