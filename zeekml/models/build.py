"""Making a detector from its name and sizes."""

from typing import Any

from zeekml.models.cnn_bilstm_ae import CnnBiLstmAe, CnnBiLstmConfig
from zeekml.models.detector import Detector
from zeekml.models.kinds import SOVAE
from zeekml.models.lstm_ae import LstmAe, LstmConfig
from zeekml.models.one_sided_sovae import OneSidedSovae
from zeekml.models.sovae import Sovae, SovaeConfig


def build_detector(name: str, config: dict[str, Any]) -> Detector:
    if name == SOVAE:
        return (OneSidedSovae if config.get("pairs") else Sovae)(SovaeConfig(**config))
    return CnnBiLstmAe(CnnBiLstmConfig(**config)) if name == "cnn_bilstm_ae" else LstmAe(LstmConfig(**config))
