"""The settings file. An option comes before the environment, and that before the file."""

import difflib
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from zeekml.errors import ZeekmlError

# Those that describe a site, not one run.
KEYS = (
    "model", "state", "allowlist", "local-nets", "notices-per-day", "exclude", "detectors", "without", "device", "jobs",
    "follow", "shadow", "shard", "zeek", "transport", "broker-port", "websocket-port", "tls-ca", "tls-cert", "tls-key",
    "metrics-port", "columns", "notice-format", "send",
)  # fmt: skip


def _default_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "zeekml", "settings.toml")


def offer_settings(main: click.Group) -> None:
    """Give each setting a variable in the environment, and each command --settings."""
    for command in _commands(main):
        if settings := dict(_settings_of(command)):
            for key, option in settings.items():
                option.envvar = f"ZEEKML_{key.upper().replace('-', '_')}"
            click.option(
                "--settings",
                type=click.Path(exists=True, dir_okay=False, path_type=Path),
                envvar="ZEEKML_SETTINGS",
                is_eager=True,
                expose_value=False,
                callback=_apply,
                help="A TOML file of defaults for the options.  [default: ~/.config/zeekml/settings.toml]",
            )(command)


def _commands(command: click.Command) -> Iterator[click.Command]:
    yield command
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        yield from _commands(inner)


def _settings_of(command: click.Command) -> Iterator[tuple[str, click.Parameter]]:
    return ((key, option) for option in command.params if (key := option.opts[0].removeprefix("--")) in KEYS)


def _apply(context: click.Context, _: click.Parameter, given: Path | None) -> None:
    path = given or _default_path()
    if context.resilient_parsing or not path.exists():
        return
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ZeekmlError(f"{path}: not TOML in UTF-8: {error}") from None
    values = {name.replace("_", "-"): value for name, value in table.items()}
    if len(values) < len(table):
        raise ZeekmlError(f"{path}: a setting is given twice, once with - and once with _")
    for key in sorted(values.keys() - set(KEYS)):
        close = difflib.get_close_matches(key.lower(), KEYS, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(KEYS)}"
        raise ZeekmlError(f"{path}: {key!r} is not a setting; {hint}")
    context.default_map = {
        str(option.name): _convert(values[key], option, context, path, key)
        for key, option in _settings_of(context.command)
        if key in values
    }


def _convert(value: Any, option: click.Parameter, context: click.Context, path: Path, key: str) -> str | list[str]:
    """Return the value as it would be typed. A path is taken from the file's own folder."""
    if key == "columns" and isinstance(value, dict):
        value = [f"{own}={name}" for own, name in value.items()]
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    if isinstance(option.type, click.Path):
        items = [str(path.parent / Path(item).expanduser()) for item in items]
    typed = items if option.multiple else ",".join(items)
    try:
        if isinstance(value, dict) or (isinstance(value, list) and isinstance(option.type, click.Path)):
            raise click.BadParameter("it takes one plain value")
        option.process_value(context, typed)
    except click.BadParameter as error:
        raise ZeekmlError(f"{path}: {key}: {error.message}") from None
    return typed
