"""The settings file. An option comes before the environment, and that before the file."""

import difflib
import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from zeekml.errors import ZeekmlError
from zeekml.homes import expand_home, user_folder

# Those that describe a site, not one run.
KEYS = (
    "model", "state", "allowlist", "local-nets", "notices-per-day", "exclude", "detectors", "without", "device", "jobs",
    "follow", "shadow", "shard", "zeek", "transport", "broker-port", "websocket-port", "tls-ca", "tls-cert", "tls-key",
    "metrics-port", "columns", "notice-format", "send", "remember",
)  # fmt: skip


def _default_path() -> Path | None:
    with suppress(ZeekmlError):  # a user with no home has no settings there
        return user_folder("XDG_CONFIG_HOME", "~/.config") / "settings.toml"
    return None


def _variable(key: str) -> str:
    return f"ZEEKML_{key.upper().replace('-', '_')}"


def _check_environment() -> None:
    """One that is like no setting may be another program's: Kubernetes names variables after services."""
    known = {key: _variable(key) for key in (*KEYS, "settings")}
    for name in sorted(name for name in os.environ if name.startswith("ZEEKML_") and name not in known.values()):
        if close := difflib.get_close_matches(name.removeprefix("ZEEKML_").lower().replace("_", "-"), known, 1, 0.7):
            raise ZeekmlError(f"the variable {name} is not a setting; did you mean {known[close[0]]}?")
        click.echo(f"The variable {name} is not a setting, and is ignored.", err=True)


def offer_settings(main: click.Group) -> None:
    """Give each setting a variable in the environment, and each command --settings."""
    for command in _commands(main):
        if settings := dict(_settings_of(command)):
            for key, option in settings.items():
                option.envvar = _variable(key)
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
    if context.resilient_parsing:
        return
    _check_environment()
    if not (path := given or _default_path()) or not path.exists():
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
    try:
        if isinstance(option.type, click.Path):
            items = [str(path.parent / expand_home(item)) for item in items]
        elif key == "local-nets":
            items = [str(file) if (file := path.parent / expand_home(item)).is_file() else item for item in items]
        typed = items if option.multiple else ",".join(items)
        if isinstance(value, dict) or (isinstance(value, list) and isinstance(option.type, click.Path)):
            raise click.BadParameter("it takes one plain value")
        option.process_value(context, typed)
    except (click.BadParameter, ZeekmlError) as error:
        raise ZeekmlError(f"{path}: {key}: {error}") from None
    return typed
