"""The daemon: flows from a running Zeek or a growing log, through the pipeline, to notices."""
