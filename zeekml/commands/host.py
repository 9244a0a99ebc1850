"""`zeekml host`."""

import json
from ipaddress import ip_address
from pathlib import Path

import click

from zeekml.commands import options
lazy from zeekml.commands.host_page import describe_host, host_facts


def _parse_address(context: click.Context, parameter: click.Parameter, text: str) -> str:
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        raise click.BadParameter(f"{text!r} is not an address") from None
    return str(getattr(address, "ipv4_mapped", None) or address)


@click.command()
@click.argument("address", callback=_parse_address)
@options.model
@options.state
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def host(address: str, folder: Path, state: Path, as_json: bool) -> None:
    """Show what a host usually does, what is new lately, and its incidents and stories."""
    facts = host_facts(address, folder, state)
    click.echo(json.dumps(facts.as_json()) if as_json else describe_host(facts))
