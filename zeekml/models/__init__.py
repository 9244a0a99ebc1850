"""The neural networks. They take plain arrays and return errors."""
