"""The detectors and the other scorers, by name. This needs no torch, so that options can list them."""

from collections.abc import Iterable

from zeekml.errors import ZeekmlError

COUNTERS, SOVAE = "counters", "sovae"  # these score relations; the others score hosts
# Saved incidents keep each scorer's surprise by its place here, so new ones go last.
TITLES = {
    COUNTERS: "Counters",
    SOVAE: "SOVAE",
    "cnn_bilstm_ae": "CNN-BiLSTM-AE",
    "lstm_ae": "LSTM-AE",
    "denoising_lstm_ae": "Denoising LSTM-AE",
}
SCORERS = tuple(TITLES)
DETECTORS = SCORERS[1:]  # the neural networks
DEFAULT_DETECTORS = DETECTORS[:2]


def choose_detectors(texts: Iterable[str]) -> tuple[str, ...]:
    names = _names(texts) or {""}
    if unknown := sorted(names - {*DETECTORS, "all"}):
        raise ZeekmlError(f"{unknown[0]!r} is not a detector; choose all, or some of {', '.join(DETECTORS)}")
    return tuple(name for name in DETECTORS if {name, "all"} & names)


def choose_scorers(texts: Iterable[str]) -> tuple[str, ...]:
    if unknown := sorted((names := _names(texts)) - {*SCORERS}):
        raise ZeekmlError(f"{unknown[0]!r} is not a scorer; choose among {', '.join(SCORERS)}")
    return tuple(name for name in SCORERS if name in names)


def _names(texts: Iterable[str]) -> set[str]:
    return {name.strip().lower().replace("-", "_") for text in texts for name in text.split(",")}
