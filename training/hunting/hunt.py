"""A hunt, from a log to its leads. What other hosts and other relations do stands in for a clean past."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import torch

from zeekml.constants import IMPLANT_LASTS
from zeekml.errors import ZeekmlError
from zeekml.incidents.allowlist import Rule
from zeekml.incidents.lead import Lead
from zeekml.incidents.naming import Type
from zeekml.incidents.notice import Notice
from zeekml.logs.flows import Flows
from zeekml.logs.survey import Survey
from zeekml.models.kinds import SOVAE
from zeekml.shards import Shards
from zeekml.stages import Stages
from zeekml.summaries.calls import read_calls
from zeekml.summaries.clock import new_clock

from ..calibration import Fitting
from ..presets import SENSOR
from .candidates import find_candidates
from .leads import Leads, choose_leads
from .scoring import score_candidates
from .totals import Tables, Totals, merge_totals

# The least score at which each type counts as an implant. Two are higher, since many harmless devices hold a
# connection to their maker, or send it their data.
_IMPLANT = {Type.Beacon: 1.0, Type.Long_Connection: 1.3, Type.Unusual_Transfer: 1.3}


def hunt(shards: Shards, survey: Survey, rules: tuple[Rule, ...], device: torch.device, seed: int) -> Leads:
    if survey.unclear_site:
        raise ZeekmlError(survey.unclear_site)
    return leads_of(add_up(shards, survey, seed), rules, device, seed, shards.stage)


def add_up(shards: Shards, survey: Survey, seed: int) -> Tables:
    return merge_totals(shards.map("Adding up relations", partial(_add_up, survey, seed, shards.count > 1)))


def _add_up(survey: Survey, seed: int, is_shard: bool, log: Iterable[Flows]) -> Tables:
    totals, clock = Totals(survey, seed), new_clock(is_shard)
    for flows in log:
        totals.add(read_calls(flows, survey.locality, clock))
    return totals.tables()


def leads_of(totals: Tables, rules: tuple[Rule, ...], device: torch.device, seed: int, stage: Stages) -> Leads:
    fitting = Fitting(SENSOR[SOVAE], seed, device, 0, stage("Comparing relations"))
    return choose_leads(score_candidates(find_candidates(*totals), fitting), rules)


def implants(totals: Tables, rules: tuple[Rule, ...], device: torch.device, seed: int, stage: Stages) -> list[Lead]:
    """Return the strong leads that keep in touch with an outside peer, which training must not learn."""
    # What was once marked as harmless stays so, even after its rule has expired.
    leads = leads_of(totals, tuple(replace(rule, until=math.inf) for rule in rules), device, seed, stage).listed
    return [lead for lead in leads if _is_implant(lead.notice)]


def _is_implant(notice: Notice) -> bool:
    evidence, record = notice.evidence, notice.record
    is_strong = evidence["score"] >= _IMPLANT.get(Type[notice.kind], math.inf)
    return bool(is_strong and evidence["measures"]["is_outbound"] and record.ended - record.began >= IMPLANT_LASTS)
