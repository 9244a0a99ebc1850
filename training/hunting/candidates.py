"""Candidates for leads, and how far each exceeds what other hosts and other relations do."""

import math
from enum import StrEnum
from itertools import product, starmap

import polars as pl

from zeekml.constants import (
    COMPANY_EXCUSE,
    KEPT_OPEN_WEIGHT,
    LEAST_PROBES,
    LOCAL_WEIGHT,
    LOOKUP_WEIGHT,
    NEIGHBOUR_EXCUSE,
    ODD_PORT_WEIGHT,
    RELAY_CLIENTS,
    RELAY_PEERS,
    ROLE_WEIGHT,
    ROTATION_PREFIXES,
    ROTATION_WEIGHT,
)
from zeekml.incidents.counting import LISTED
from zeekml.incidents.naming import Type
from zeekml.logs.flows import Direction

from .totals import ENDS, IS_PROBE, MERGED, SLOTS


class Shape(StrEnum):
    RELATION = "relation"
    ROTATION = "rotation"  # a host's calls of one size to changing addresses
    PROBES = "probes"


# The model's inputs in natural-log units, with the type that each suggests.
SIZES = {
    "persistence": Type.Beacon,
    "pace": Type.Beacon,
    "upload": Type.Unusual_Transfer,
    "fetch": Type.Collection,
    "staying": Type.Long_Connection,
    "activity": Type.Long_Connection,
    "probing": Type.Scan,
    "access": Type.Lateral_Movement,
}
KINDS = ("is_outbound", "is_internal", "is_inbound", "is_lookup", "is_spread")


_ADDRESSES = pl.col("addresses").bitwise_or().over("shared").bitwise_count_ones()
_DIRECTION, _FLOWS, _SHAPE = pl.col("direction"), pl.col("flows"), pl.col("shape")
_CALLED, _OPEN = (pl.col(name).bitwise_count_ones().cast(pl.Float64) for name in ("slots", "open_slots"))


def find_candidates(relations: pl.DataFrame, forgotten_probes: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each candidate: its totals, SIZES, KINDS, and the keys of its `relations` and `pairs`."""
    visits = pl.col("visits").clip(1e-3)
    relations = _with_roles(_with_company(relations)).with_columns(
        alike=(pl.col("repeats") / visits).clip(0, 1), steady=(pl.col("beats") / visits).clip(0, 1)
    )
    single = relations.with_columns(
        shape=pl.lit(Shape.RELATION), relations=pl.concat_list("relation"), pairs=pl.concat_list("pair")
    )
    rows = pl.concat([single, _rotations(relations), _probes(relations, forgotten_probes)], how="diagonal_relaxed")
    return rows.with_columns(pl.col(pl.Float32, pl.Float64).fill_null(0)).with_columns(
        **_sizes(),
        is_outbound=_DIRECTION == Direction.OUTBOUND,
        is_internal=_DIRECTION == Direction.INTERNAL,
        is_inbound=_DIRECTION == Direction.INBOUND,
        is_spread=_SHAPE != Shape.RELATION,
    )


def _with_company(relations: pl.DataFrame) -> pl.DataFrame:
    """Other hosts excuse a relation only as far as they stay in touch with the same place as long as it does.

    A large network needs more of them, so that a few infected hosts do not excuse one another.
    """
    hosts = max(relations.filter(_DIRECTION != Direction.INBOUND)["host"].n_unique(), 1)
    callers = relations.group_by("shared", "caller", maintain_order=True).agg(pl.col("open_slots").bitwise_or())
    callers = callers.select(
        "shared",
        "caller",
        others=pl.len().over("shared") - 1,
        others_squares=(_OPEN**2).sum().over("shared") - _OPEN**2,
    )
    company = pl.min_horizontal("others", pl.col("others_squares") / _OPEN**2)
    return relations.join(callers, ["shared", "caller"], maintain_order="left").with_columns(
        company=pl.when(_DIRECTION == Direction.INBOUND).then(company).otherwise(company / math.sqrt(hosts)),
        neighbours=pl.when("is_by_domain").then(_ADDRESSES).otherwise(pl.col("route").n_unique().over("shared")) - 1.0,
        port_users=pl.col("shared").n_unique().over("service") - 1.0,
        answered=(~IS_PROBE).sum().over("side").cast(pl.Float64),
    )


def _with_roles(relations: pl.DataFrame) -> pl.DataFrame:
    """Mark the relations that a host's role explains.

    A resolver passes its clients' calls on, and a mail relay sends much the same amount to hundreds of places.
    """
    served = relations.filter(_DIRECTION == Direction.INTERNAL, ~IS_PROBE).group_by(*ENDS[2:], "resp_p", "proto").len()
    relays = served.filter(pl.col("len") >= RELAY_CLIENTS).rename(dict(zip(ENDS[2:], ENDS[:2], strict=True)))
    each, alike = pl.col("bytes_sent") / _FLOWS, ("host", "service")
    return relations.join(relays, [*ENDS[:2], "resp_p", "proto"], "left", maintain_order="left").with_columns(
        is_relayed=pl.col("len").is_not_null(),
        is_usual_size=(pl.col("shared").n_unique().over(alike) >= RELAY_PEERS)
        & (each <= 3 * each.median().over(alike)),
    )


def _spread(rows: pl.DataFrame, shape: Shape, by: str, **more: pl.Expr) -> pl.DataFrame:
    """Return one candidate for each group of relations, with their totals and their first peers and ports."""
    peers, ports = pl.concat_list(ENDS[2:]), pl.concat_list("resp_p", "proto")
    members = {"relations": pl.col("relation"), "pairs": pl.col("pair")}
    for name, values in (("peer", peers), ("port", ports)):
        members |= {f"{name}s": values.unique(maintain_order=True).head(LISTED), f"{name}_count": values.n_unique()}
    totals = {name: total for name, total in MERGED.items() if name != by}
    return rows.group_by(by, maintain_order=True).agg(**totals, **members, **more).with_columns(shape=pl.lit(shape))


def _rotations(relations: pl.DataFrame) -> pl.DataFrame:
    alike = relations.filter(
        _DIRECTION == Direction.OUTBOUND,
        (pl.col("alike") > 0.5) | (_FLOWS == 1),
        2 * pl.col("empties") < _FLOWS,
        pl.col("weight") > 0.9 * _FLOWS,
    )
    means = {name: pl.col(name).mean() for name in ("company", "neighbours", "port_users", "steady")}

    def in_grid(across: float, down: float) -> pl.DataFrame:
        request, answer = 20 * pl.col("request").log1p() + across, 1.5 * pl.col("answer").log1p() + down
        cells = alike.with_columns(
            cell=pl.struct("host", "service", request=request.floor(), answer=answer.floor()).hash()
        )
        # An address that is called far more than the rest is judged as a relation of its own.
        is_like_the_rest = pl.col("flows") <= 4 * _FLOWS.median().over("cell")
        cells = cells.filter(is_like_the_rest, pl.col("shared").n_unique().over("cell") >= ROTATION_PREFIXES)
        return _spread(cells, Shape.ROTATION, "cell", others=pl.col("others").max(), **means)

    # Sizes that straddle a line of one grid share a cell of another.
    groups = pl.concat(starmap(in_grid, product((0, 0.5), repeat=2)))
    span = SLOTS - pl.col("slots").bitwise_leading_zeros() - pl.col("slots").bitwise_trailing_zeros()
    # A timer fills the slots between its first call and its last, and comes back to each address at a steady pace.
    even = _CALLED / span * _CALLED / _FLOWS.clip(upper_bound=SLOTS)
    return groups.unique(["relation", "flows"], keep="first", maintain_order=True).with_columns(
        alike=1.0, steady=even * (0.6 + 0.4 * pl.col("steady"))
    )


def _probes(relations: pl.DataFrame, forgotten: pl.DataFrame) -> pl.DataFrame:
    """Group each host's probes. Calls that fail for many hosts are left out, since that service is probably down."""
    probes = pl.concat([relations.filter(IS_PROBE, pl.col("company") < 1), forgotten], how="diagonal")
    groups = _spread(probes, Shape.PROBES, "side", answered=pl.col("answered").max())
    return groups.filter(pl.col("targets") >= LEAST_PROBES)


def _sizes() -> dict[str, pl.Expr]:
    def over(name: str, unit: float) -> pl.Expr:
        return (pl.col(name) / unit).log1p()

    def share(condition: pl.Expr, factor: float) -> pl.Expr:
        return pl.when(condition).then(factor).otherwise(1.0)

    rarity = (
        share(_DIRECTION != Direction.OUTBOUND, LOCAL_WEIGHT)
        * share(pl.col("is_lookup"), LOOKUP_WEIGHT)
        * share(pl.col("is_relayed"), ROLE_WEIGHT)
        * share(_SHAPE == Shape.ROTATION, ROTATION_WEIGHT)
        * (1 + ODD_PORT_WEIGHT * ~pl.col("is_lookup") / (1 + pl.col("port_users")))
        / (1 + COMPANY_EXCUSE * pl.col("company"))
        / (1 + NEIGHBOUR_EXCUSE * pl.col("neighbours").log1p())
    )
    is_one, is_internal = _SHAPE == Shape.RELATION, _DIRECTION == Direction.INTERNAL
    sent, received = pl.col("bytes_sent") + 1, pl.col("bytes_received") + 1
    # An implant that has no orders gets a short answer. An updater or a feed gets a long one.
    clockwork = pl.col("alike").sqrt() * pl.col("steady") ** 1.3 / (1 + 0.3 * (received / _FLOWS / 2e4).log1p())
    idle, usual_size = share(pl.col("is_kept_open"), KEPT_OPEN_WEIGHT), share(pl.col("is_usual_size"), ROLE_WEIGHT)
    return {
        "persistence": 1.3 * rarity * clockwork * (_CALLED * pl.col("weight") / _FLOWS / 2).log1p(),
        "pace": rarity * clockwork * over("calls", 30) * (_CALLED / 8).clip(0, 1),
        "upload": 0.8 * rarity * is_one * usual_size * over("sent", 5e5) * (1 - received / sent).clip(0),
        "fetch": 0.8 * rarity * is_one * is_internal * over("received", 5e6) * (1 - sent / received).clip(0),
        "staying": 0.3 * rarity * is_one * over("seconds", 600) * idle,
        "activity": 0.8 * rarity * is_one * over("busy", 100) * (pl.col("seconds") / 7200).clip(0, 1),
        # Some of a busy host's calls always go unanswered.
        "probing": (_SHAPE == Shape.PROBES) * (pl.col("targets") / (LEAST_PROBES + pl.col("answered") / 10)).log1p(),
        "access": 1.2 * (is_one & is_internal & pl.col("is_access")) / (1 + pl.col("others").fill_null(0)),
    }
