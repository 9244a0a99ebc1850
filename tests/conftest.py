import os
import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings

from tests.processes import Sensor
from tests.support import zeekml
from zeekml.models.device import prepare_device
from zeekml.simulator.attacks import lay_attacks
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import Office
from zeekml.store import load_model
from zeekml_training import learn, presets

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data-home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config-home"))
    for name in [name for name in os.environ if name.startswith("ZEEKML_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def office():
    return Office(hosts=8, seed=3)


@pytest.fixture(scope="session")
def attacks(office):
    return {attack.name: attack for attack in lay_attacks(office, hour=33)}


@pytest.fixture(scope="session")
def monday(office, tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "monday.log"
    write_conn_log(path, office.hours(range(24)))
    return path


@pytest.fixture(scope="session")
def attacked(office, attacks, monday):
    path = monday.with_name("attacked.log")
    write_conn_log(path, office.hours(range(32, 38)), [attack.flows for attack in attacks.values()])
    return path


@pytest.fixture(scope="session")
def training(monday):
    return zeekml("train", monday, "--model", monday.with_name("model"), "--device", "cpu")


@pytest.fixture(scope="session")
def model_folder(monday, training):
    return monday.with_name("model")


@pytest.fixture(scope="session")
def model(model_folder):
    return load_model(model_folder, prepare_device("cpu"))


@pytest.fixture
def quick_training(monkeypatch):
    """Fewer rows, steps and neurons, for tests of what is done around the fitting."""
    monkeypatch.setattr(learn, "_MIC_ROWS", 300)
    for preset in (presets.SENSOR, presets.PAPER):
        for name, recipe in preset.items():
            schedule = replace(recipe.schedule, steps=recipe.schedule.steps // 5, epochs=recipe.schedule.epochs // 3)
            sizes = recipe.sizes | {"width": 8} if "width" in recipe.sizes else recipe.sizes
            monkeypatch.setitem(preset, name, presets.Recipe(schedule, sizes))


@pytest.fixture
def sensor(tmp_path, model_folder):
    with closing(Sensor(tmp_path, shutil.copytree(model_folder, tmp_path / "model"))) as sensor:
        yield sensor
