"""A model to and from its stored form."""

from dataclasses import asdict
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load, save

from zeekml.errors import ZeekmlError
from zeekml.features.catalog import FEATURES
from zeekml.features.knowledge import ENTRY, index_knowledge
from zeekml.logs.locality import Locality
from zeekml.migrations import Tensors, upgrade_model
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.models.budget import Budget
from zeekml.models.build import build_detector
from zeekml.models.ensemble import Member, Scaler
from zeekml.models.habits import Habits
from zeekml.models.model import Model
from zeekml.versions import add_version, read_version

_PEAKS = ENTRY.names or ()


def save_model(model: Model, folder: Path) -> int:
    """Return the new version's number. It is not yet in use."""
    tensors: Tensors = {"knowledge.keys": model.knowledge.keys}
    tensors |= {"habits.hosts": model.habits.hosts, "habits.bars": model.habits.bars}
    tensors |= {f"knowledge.{name}": model.knowledge.entries[name][:-1].copy() for name in _PEAKS}
    manifest: dict[str, Any] = {
        "seed": model.seed,
        "budget": asdict(model.budget),
        "locality": {"networks": list(map(str, model.locality.networks)), "exclusive": model.locality.exclusive},
        "members": {name: _pack(member, name, tensors) for name, member in model.members.items()},
        "training": model.training,
    }
    return add_version(folder, manifest, save(tensors))


def load_model(folder: Path, device: torch.device, notices_per_day: float | None = None) -> Model:
    """`folder` is a model folder, or one of its versions."""
    stored = read_version(folder)
    manifest, tensors = upgrade_model(stored.manifest, load(stored.tensors))
    if unknown := {name for entry in manifest["members"].values() for name in entry["features"]} - {*FEATURES}:
        raise ZeekmlError(f"the model in {stored.path} is from a newer zeekml: it needs {', '.join(sorted(unknown))}")

    peaks = np.stack([tensors[f"knowledge.{name}"] for name in _PEAKS], 1)
    return Model(
        members={name: _unpack(name, entry, tensors, device) for name, entry in manifest["members"].items()},
        knowledge=index_knowledge(tensors["knowledge.keys"].copy(), peaks),
        locality=Locality(tuple(map(ip_network, manifest["locality"]["networks"])), manifest["locality"]["exclusive"]),
        habits=Habits(tensors["habits.hosts"], tensors["habits.bars"]),
        budget=Budget(**manifest["budget"]).of(notices_per_day),
        seed=manifest["seed"],
        training=manifest["training"],
        version=f"{stored.path.absolute()} ({stored.checksum[:8]})",
    )


def _pack(member: Member, name: str, tensors: Tensors) -> dict[str, Any]:
    tensors |= {f"{name}.{key}": value.cpu().numpy() for key, value in member.detector.state_dict().items()}
    tensors |= {f"{name}.scaler.low": member.scaler.low, f"{name}.scaler.span": member.scaler.span}
    return {
        "config": asdict(member.detector.config),
        "features": member.features,
        "odd_from": member.odd_from,
        "bars": {kind.name: float(bar) for kind, bar in zip(BEHAVIOURS, member.bars, strict=True)},
    }


def _unpack(name: str, entry: dict[str, Any], tensors: Tensors, device: torch.device) -> Member:
    detector = build_detector(name, entry["config"]).to(device)
    detector.load_state_dict({key: torch.tensor(tensors[f"{name}.{key}"]) for key in detector.state_dict()})
    scaler = Scaler(tensors[f"{name}.scaler.low"], tensors[f"{name}.scaler.span"])
    bars = np.array([entry["bars"][kind.name] for kind in BEHAVIOURS], np.float32)
    return Member(detector.eval(), tuple(entry["features"]), scaler, bars, entry["odd_from"])
