"""The detectors by name. This needs no torch, so that options can list them."""

from collections.abc import Iterable

from zeekml.errors import ZeekmlError

SOVAE = "sovae"  # it judges single flows; the others judge windows
# Saved episodes keep each detector's evidence by its place here, so new ones go last.
TITLES = {
    SOVAE: "SOVAE",
    "cnn_bilstm_ae": "CNN-BiLSTM-AE",
    "lstm_ae": "LSTM-AE",
    "denoising_lstm_ae": "Denoising LSTM-AE",
}
DETECTORS = tuple(TITLES)
DEFAULT_DETECTORS = DETECTORS[:2]


def choose_detectors(texts: Iterable[str]) -> tuple[str, ...]:
    names = {name.strip().lower().replace("-", "_") for text in texts for name in text.split(",")} or {""}
    if unknown := sorted(names - {*DETECTORS, "all"}):
        raise ZeekmlError(f"{unknown[0]!r} is not a detector; choose all, or some of {', '.join(DETECTORS)}")
    return tuple(name for name in DETECTORS if {name, "all"} & names)
