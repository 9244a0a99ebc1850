"""Where the models run."""

import torch

from zeekml.errors import ZeekmlError


def prepare_device(name: str) -> torch.device:
    """Also sets torch up so that a seed or a log always gives the same result."""
    if name not in ("auto", "cpu", "cuda"):
        raise ZeekmlError(f"the device must be auto, cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise ZeekmlError("--device cuda: PyTorch finds no GPU here; use --device cpu, or install a CUDA build")
    torch.set_num_threads(1)  # sums depend on the thread count, and the models are too small to gain from more
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """Half precision on a GPU. A CPU keeps fp32: the models are too small for less to pay."""
    return torch.autocast(device.type, torch.float16, enabled=device.type == "cuda")
