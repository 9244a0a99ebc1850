"""Simulated attacks on the simulated office."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.simulator.office import FILE_SERVER, MONDAY, WEB_SERVER, Office
from zeekml.simulator.traffic import connections, public_addresses
from zeekml.units import HOUR, MINUTE


@dataclass(frozen=True)
class Attack:
    name: str
    story: str
    flows: pl.DataFrame


def lay_attacks(office: Office, hour: int) -> list[Attack]:
    """Return five loud attacks, which start within the given hour and end within three more."""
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


def lay_intrusion(office: Office, hour: int) -> list[Attack]:
    """Return the five steps of one intrusion, which starts within the given hour and ends within six more."""
    random = np.random.default_rng([office.seed, hour, 3])
    flows, start = partial(connections, random), MONDAY + hour * HOUR
    # The first half have fixed addresses on a campus too.
    first, second = map(str, random.choice(office.workstations[: len(office.workstations) // 2], 2, replace=False))
    calls = start + np.cumsum(random.uniform(100, 140, 170))
    neighbours = [f"10.0.200.{host}" for host in range(1, 61)]
    commands, fetches = start + 2 * HOUR + MINUTE * np.arange(4), start + 3 * HOUR + MINUTE * np.arange(10)
    web = partial(flows, port=443, service="ssl")
    return [
        Attack(
            "foothold",
            f"{first} calls its controller",
            web(calls, first, "198.18.7.7", duration=0.4, sent=700, received=900),
        ),
        Attack(
            "discovery",
            f"{first} looks for WinRM",
            flows(start + HOUR + 2 * np.arange(len(neighbours), dtype=np.float64), first, neighbours, 5985, state="S0"),
        ),
        Attack(
            "move",
            f"{first} runs commands on {second}",
            flows(commands, first, second, 5985, service="http", duration=20, sent=9000, received=6000),
        ),
        Attack(
            "collection",
            f"{second} copies the file server's shares",
            flows(fetches, second, FILE_SERVER, 445, service="smb", duration=50, sent=40_000, received=3e8),
        ),
        Attack(
            "theft",
            f"{second} uploads them",
            web(np.array([start + 4 * HOUR]), second, "198.19.8.8", duration=30 * MINUTE, sent=1e9, received=9000),
        ),
    ]


def lay_quiet_attacks(office: Office, hour: int) -> list[Attack]:
    """Return five slow, small or single attacks, which start within the given hour and end within 16 more."""
    random = np.random.default_rng([office.seed, hour, 2])
    flows, start = partial(connections, random), MONDAY + hour * HOUR
    web = partial(flows, port=443, service="ssl", duration=0.3)
    sleeper, rotator, mover, target, shell, dripper = map(str, random.choice(office.workstations, 6, replace=False))

    def every(period: float, count: int) -> NDArray[np.float64]:
        return start + period * (np.arange(count) + random.uniform(0, 0.4, count))

    addresses = np.array([f"100.{index}.7.{random.integers(1, 255)}" for index in range(60)])
    return [
        Attack(
            "slow beacon",
            f"{sleeper} calls its controller about twice an hour",
            web(every(30 * MINUTE, 30), sleeper, "198.18.40.9", sent=640, received=random.integers(300, 340, 30)),
        ),
        Attack(
            "rotating beacon",
            f"{rotator} calls a different address every 15 min",
            web(every(15 * MINUTE, 60), rotator, addresses, sent=910, received=random.integers(500, 600, 60)),
        ),
        Attack(
            "lateral movement",
            f"{mover} runs commands on {target} over WinRM",
            flows(
                every(MINUTE, 4) + 8 * HOUR, mover, target, 5985, service="http", duration=20, sent=9000, received=6000
            ),
        ),
        Attack(
            "shell",
            f"{shell} keeps a remote shell open for 8 h",
            flows(every(HOUR, 1), shell, "198.19.3.66", 4444, duration=8 * HOUR, sent=60_000, received=4000),
        ),
        Attack(
            "drip",
            f"{dripper} sends a stranger 1 MB each hour",
            web(every(HOUR, 15), dripper, "192.0.2.200", sent=random.uniform(8e5, 1.2e6, 15), received=5000),
        ),
    ]
