"""The daemon: flows from a running Zeek or a growing log, through the engine, to notices."""
