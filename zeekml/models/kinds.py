"""The detectors by name. This needs no torch, so that options can list them."""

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
