"""Where the models run."""

import logging
import warnings

import torch

from zeekml.errors import ZeekmlError

_LEAST_FREE_BYTES = 2**30
_log = logging.getLogger(__name__)


def prepare_device(name: str) -> torch.device:
    """Also sets torch up so that a seed or a log always gives the same result."""
    if name not in ("auto", "cpu", "cuda"):
        raise ZeekmlError(f"the device must be auto, cpu or cuda, not {name!r}")
    torch.set_num_threads(1)  # sums depend on the thread count, and the models are too small to gain from more
    torch.backends.cudnn.deterministic = True
    with warnings.catch_warnings(action="ignore"):  # torch explains an old card or driver at length
        has_gpu = name != "cpu" and torch.cuda.is_available()
        fault = _gpu_fault() if has_gpu else None
    if name == "cuda" and not has_gpu:
        raise ZeekmlError("--device cuda: PyTorch finds no GPU here; use --device cpu, or install a CUDA build")
    if name == "cuda" and fault:
        raise ZeekmlError(f"--device cuda: the GPU cannot be used ({fault}); use --device cpu")
    if fault:
        _log.warning("Using the CPU, because the GPU cannot be used: %s", fault)
    return torch.device("cuda" if has_gpu and not fault else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """Half precision on a GPU. A CPU keeps fp32: the models are too small for less to pay."""
    return torch.autocast(device.type, torch.float16, enabled=device.type == "cuda")


def _gpu_fault() -> str | None:
    """torch counts a card that it has no code for, so each kind of layer that the models use is tried."""
    try:
        if (free := torch.cuda.mem_get_info()[0]) < _LEAST_FREE_BYTES:
            return f"only {free >> 20} MB of its memory is free"
        with torch.random.fork_rng(devices=[]):
            layers = torch.nn.Sequential(torch.nn.Conv1d(4, 4, 1), torch.nn.Linear(4, 4), torch.nn.LSTM(4, 4))
        layers.cuda()(torch.ones(4, 4, 4, device="cuda"))[0].sum().item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None
