"""Simulated attacks on the simulated office."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from zeekml.simulator.office import FILE_SERVER, MONDAY, WEB_SERVER, Office
from zeekml.simulator.traffic import connections, public_addresses
from zeekml.units import HOUR, MINUTE


@dataclass(frozen=True)
class Attack:
    name: str
    story: str
    flows: pl.DataFrame


def lay_attacks(office: Office, hour: int) -> list[Attack]:
    """Return five attacks, which start within the given hour and end within three more."""
    random = np.random.default_rng([office.seed, hour, 1])
    flows, start = partial(connections, random), MONDAY + hour * HOUR
    scanner, implant, guesser, thief = map(str, random.choice(office.workstations, 4, replace=False))
    targets = [f"10.0.9.{host}" for host in range(1, 201)]
    calls = start + 10 * MINUTE + np.cumsum(random.uniform(40, 60, 200))
    guesses = start + 20 * MINUTE + 0.8 * np.arange(150)
    upload = np.array([start + 30 * MINUTE])
    flood = start + 50 * MINUTE + 30 * random.random(2000)
    return [
        Attack(
            "scan",
            f"{scanner} sweeps a subnet for file shares",
            flows(start + 5 * MINUTE + 0.1 * np.arange(len(targets)), scanner, targets, 445, state="S0"),
        ),
        Attack(
            "beacon",
            f"{implant} calls its controller over HTTPS about every 50 s",
            flows(calls, implant, "203.0.113.9", 443, service="ssl", duration=0.4, sent=620, received=2800),
        ),
        Attack(
            "guessing",
            f"{guesser} guesses SSH passwords on the file server",
            flows(guesses, guesser, FILE_SERVER, 22, service="ssh", duration=2.5, sent=1400, received=1900),
        ),
        Attack(
            "upload",
            f"{thief} uploads 2 GB to a stranger",
            flows(upload, thief, "203.0.113.77", 443, service="ssl", duration=40 * MINUTE, sent=2e9, received=9000),
        ),
        Attack(
            "flood",
            f"{WEB_SERVER} gets a SYN flood from forged addresses",
            flows(flood, public_addresses(random, len(flood)), WEB_SERVER, 443, state="S0"),
        ),
    ]
