"""Learning a model from conn logs. Installed as `zeekml_training`."""
