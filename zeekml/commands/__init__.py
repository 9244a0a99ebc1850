"""The command line. Heavy libraries are imported inside each command, so that --help is instant."""
