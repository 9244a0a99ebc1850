"""A model to and from its stored form."""

from dataclasses import asdict
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load, save

from zeekml.baseline.baseline import SEEN, Baseline, HostBaseline, make_baseline
from zeekml.baseline.profiles import read_profiles
from zeekml.errors import ZeekmlError
from zeekml.logs.locality import Locality
from zeekml.migrations import Tensors, upgrade_model
from zeekml.models.build import build_detector
from zeekml.models.kinds import COUNTERS, SOVAE
from zeekml.scoring import hosts, relations
from zeekml.scoring.budget import Budget
from zeekml.scoring.busy_hosts import BusyHosts
from zeekml.scoring.counters import Counters
from zeekml.scoring.findings import Scorer
from zeekml.scoring.hosts import HostScorer
from zeekml.scoring.model import Model
from zeekml.scoring.relations import RelationScorer
from zeekml.summaries.measures import HOST_MEASURES, RELATION_MEASURES
from zeekml.versions import add_version, read_version

_SEEN = SEEN.names or ()


def save_model(model: Model, folder: Path) -> int:
    """Return the new version's number. It is not yet in use."""
    tensors = _pack_baseline("baseline", model.baseline)
    tensors |= _pack_baseline("own_baseline", model.own_baseline) if model.own_baseline else {}
    tensors |= {"busy_hosts.sides": model.busy_hosts.sides, "busy_hosts.room": model.busy_hosts.room}
    if of_hosts := model.host_baseline:
        tensors["hosts.keys"] = of_hosts.hosts
        tensors |= {f"hosts.usual.{each.name}": of_hosts.usual[:, at].copy() for at, each in enumerate(HOST_MEASURES)}
    tensors |= model.profiles.to_tensors() if model.profiles else {}
    tensors["machines"] = np.array([(mac, *address) for mac, address in model.locality.machines], np.uint64)
    manifest: dict[str, Any] = {
        "seed": model.seed,
        "budget": asdict(model.budget),
        "locality": {"networks": list(map(str, model.locality.networks)), "exclusive": model.locality.exclusive},
        "uses_names": model.locality.uses_names,
        "scorers": {name: _pack(scorer, name, tensors) for name, scorer in model.scorers.items()},
        "training": model.training,
    }
    return add_version(folder, manifest, save(tensors))


def load_model(folder: Path, device: torch.device, notices_per_day: float | None = None) -> Model:
    """`folder` is a model folder, or one of its versions."""
    stored = read_version(folder)
    manifest, tensors = upgrade_model(stored.manifest, load(stored.tensors))
    needed = {name for entry in manifest["scorers"].values() for name in entry.get("features", ())}
    if unknown := needed - {*relations.FEATURES, *hosts.FEATURES}:
        raise ZeekmlError(f"the model in {stored.path} is from a newer zeekml: it needs {', '.join(sorted(unknown))}")

    machines = tuple((mac, (high, low)) for mac, high, low in tensors.get("machines", np.empty(0)).tolist())
    return Model(
        scorers={name: _unpack(name, entry, tensors, device) for name, entry in manifest["scorers"].items()},
        baseline=_unpack_baseline("baseline", tensors),
        busy_hosts=BusyHosts(tensors["busy_hosts.sides"], tensors["busy_hosts.room"]),
        locality=Locality(
            tuple(map(ip_network, manifest["locality"]["networks"])),
            manifest["locality"]["exclusive"],
            manifest.get("uses_names", False),
            machines,
        ),
        budget=Budget(**manifest["budget"]).of(notices_per_day),
        seed=manifest["seed"],
        training=manifest["training"],
        profiles=read_profiles(tensors),
        version=stored.name,
    )


def load_own_baseline(folder: Path, version: int) -> Baseline:
    """Return what a version learned from its own log."""
    stored = read_version(folder, version)
    _, tensors = upgrade_model(stored.manifest, load(stored.tensors))
    return _unpack_baseline("own_baseline" if "own_baseline.keys" in tensors else "baseline", tensors)


def _pack_baseline(name: str, baseline: Baseline) -> Tensors:
    tensors: Tensors = {f"{name}.keys": baseline.keys}
    tensors |= {f"{name}.seen.{field}": baseline.seen[field][:-1].copy() for field in _SEEN}
    for measure, values in zip(RELATION_MEASURES, baseline.usual[:-1].T, strict=True):
        tensors |= {f"{name}.usual.{measure.name}": values.copy()} if values.any() else {}
    return tensors


def _unpack_baseline(name: str, tensors: Tensors) -> Baseline:
    keys, nothing = tensors[f"{name}.keys"], np.zeros(len(tensors[f"{name}.keys"]), np.float32)
    seen = np.stack([tensors[f"{name}.seen.{field}"] for field in _SEEN], 1)
    usual = np.stack([tensors.get(f"{name}.usual.{measure.name}", nothing) for measure in RELATION_MEASURES], 1)
    return make_baseline(keys, seen, usual)


def _pack(scorer: Scorer, name: str, tensors: Tensors) -> dict[str, Any]:
    if isinstance(scorer, Counters):
        return {"errors_of_one": scorer.errors_of_one}
    assert isinstance(scorer, RelationScorer | HostScorer)
    tensors |= {f"{name}.{key}": value.cpu().numpy() for key, value in scorer.detector.state_dict().items()}
    return {"config": asdict(scorer.detector.config), "features": scorer.features, "error_of_one": scorer.error_of_one}


def _unpack(name: str, entry: dict[str, Any], tensors: Tensors, device: torch.device) -> Scorer:
    if name == COUNTERS:
        return Counters(entry["errors_of_one"])
    detector = build_detector(name, entry["config"]).to(device).eval()
    detector.load_state_dict({key: torch.tensor(tensors[f"{name}.{key}"]) for key in detector.state_dict()})
    if name == SOVAE:
        return RelationScorer(detector, tuple(entry["features"]), entry["error_of_one"])
    nothing = np.zeros(len(tensors["hosts.keys"]) + 1, np.float32)
    usual = np.stack([tensors.get(f"hosts.usual.{measure.name}", nothing) for measure in HOST_MEASURES], 1)
    baseline = HostBaseline(tensors["hosts.keys"], usual)
    return HostScorer(name, detector, tuple(entry["features"]), entry["error_of_one"], baseline)
