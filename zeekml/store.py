"""The model folder. Each training adds a version, and the file `current` names the one in use."""

import hashlib
import json
import os
import re
import secrets
import shutil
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

FORMAT, FORMAT_VERSION = "zeekml-model", 2
_MANIFEST, _TENSORS = "model.json", "tensors.safetensors"
_PEAKS = ENTRY.names or ()


def check_folder(folder: Path) -> None:
    """Called before training too, so that a wrong path does not cost the user the wait."""
    if folder.exists() and not (folder / "versions").is_dir() and (not folder.is_dir() or any(folder.iterdir())):
        raise ZeekmlError(f"{folder} is not a zeekml model folder and is not empty; choose another with --model")
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise ZeekmlError(f"cannot write a model to {folder}: {existing} is not a folder that you may write to")


def save_model(model: Model, folder: Path) -> int:
    """Return the new version's number. A crash at any point leaves the previous version in use."""
    tensors: Tensors = {"knowledge.keys": model.knowledge.keys}
    tensors |= {"habits.hosts": model.habits.hosts, "habits.bars": model.habits.bars}
    tensors |= {f"knowledge.{name}": model.knowledge.entries[name][:-1].copy() for name in _PEAKS}
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "seed": model.seed,
        "budget": asdict(model.budget),
        "locality": {"networks": list(map(str, model.locality.networks)), "exclusive": model.locality.exclusive},
        "members": {name: _pack(member, name, tensors) for name, member in model.members.items()},
        "training": model.training,
    }
    data = save(tensors)
    manifest["sha256"] = _checksum(manifest, data)

    check_folder(folder)
    versions = folder / "versions"
    draft = versions / f".draft-{secrets.token_hex(8)}"
    draft.mkdir(parents=True)
    try:
        _write(draft / _TENSORS, data)
        _write(draft / _MANIFEST, json.dumps(manifest, indent=1).encode())
        version = 1 + max((int(path.name) for path in versions.iterdir() if path.name.isdecimal()), default=0)
        _write(draft / "current", f"{version}\n".encode())
        draft.rename(versions / str(version))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    (versions / str(version) / "current").replace(folder / "current")
    return version


def load_model(folder: Path, device: torch.device, notices_per_day: float | None = None) -> Model:
    """`folder` is a model folder, or one of its versions."""
    path = _version_path(folder)
    damaged = f"the model in {path} is damaged: {{}}; train again, or give an earlier version's folder to --model"
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise ZeekmlError(f"{path} does not hold a zeekml model: its {_MANIFEST} is another program's")
        if isinstance(version := manifest.get("format_version"), int) and version > FORMAT_VERSION:
            raise ZeekmlError(
                f"the model in {path} has format version {version}, from a newer zeekml; "
                f"this one reads up to {FORMAT_VERSION}, so upgrade it or train again"
            )
        data = (path / _TENSORS).read_bytes()
    except FileNotFoundError as error:
        raise ZeekmlError(damaged.replace("{}", f"{Path(error.filename).name} is missing")) from None
    except (ValueError, RecursionError):
        raise ZeekmlError(damaged.replace("{}", f"{_MANIFEST} is not valid JSON")) from None
    if (checksum := manifest.pop("sha256", None)) != _checksum(manifest, data):
        raise ZeekmlError(damaged.replace("{}", "its files do not match their checksum"))
    manifest, tensors = upgrade_model(manifest, load(data))
    if unknown := {name for entry in manifest["members"].values() for name in entry["features"]} - {*FEATURES}:
        raise ZeekmlError(f"the model in {path} is from a newer zeekml: it needs {', '.join(sorted(unknown))}")

    peaks = np.stack([tensors[f"knowledge.{name}"] for name in _PEAKS], 1)
    return Model(
        members={name: _unpack(name, entry, tensors, device) for name, entry in manifest["members"].items()},
        knowledge=index_knowledge(tensors["knowledge.keys"].copy(), peaks),
        locality=Locality(tuple(map(ip_network, manifest["locality"]["networks"])), manifest["locality"]["exclusive"]),
        habits=Habits(tensors["habits.hosts"], tensors["habits.bars"]),
        budget=Budget(**manifest["budget"]).of(notices_per_day),
        seed=manifest["seed"],
        training=manifest["training"],
        version=f"{path.absolute()} ({checksum[:8]})",
    )


def _version_path(folder: Path) -> Path:
    if (folder / _MANIFEST).is_file():
        return folder
    if (folder / "current").is_file():
        if not re.fullmatch(rb"[0-9]{1,9}", version := (folder / "current").read_bytes().strip()):
            raise ZeekmlError(f"the model in {folder} is damaged: the file `current` does not hold a version number")
        return folder / "versions" / version.decode()
    if any((folder / "versions").glob("[0-9]*")):
        raise ZeekmlError(f"the model in {folder} is damaged: the file `current`, with a version's number, is missing")
    if folder.exists() and not (folder / "versions").is_dir():
        raise ZeekmlError(f"{folder} does not hold a zeekml model; give --model the folder that `zeekml train` wrote")
    raise ZeekmlError(f"no model in {folder}; learn one first with: zeekml train conn.log")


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


def _checksum(manifest: dict[str, Any], data: bytes) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode() + data).hexdigest()


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
