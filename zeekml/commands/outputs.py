"""Options that say which notices go where."""

from ipaddress import IPv4Network, IPv6Network, ip_network

import click


def _parse_hosts(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(text, strict=False) if text else None
    except ValueError:
        raise click.BadParameter(f"{text!r} is not an address or a network, such as 10.0.0.5 or 10.0.0.0/16") from None


host = click.option("--host", metavar="ADDRESS", callback=_parse_hosts, help="Only this host's, or this network's.")
notice_format = click.option(
    "--notice-format",
    type=click.Choice(["tsv", "json"]),
    help="The form of the notices' file, whatever its name.",
)
send = click.option(
    "--send",
    multiple=True,
    metavar="[SEVERITY=]URL",
    help="Send notices of at least that severity to chat, mail, syslog or a webhook, as in high=slack://TOKEN.",
)
