"""A model in words."""

import math

from zeekml.logs.zeek_tsv import escape
from zeekml.models.kinds import TITLES
from zeekml.scoring.budget import Budget
from zeekml.scoring.model import Model
from zeekml.units import DAY, counted, format_duration, format_time

_COUNTERS_ALONE = (
    "This model is from an earlier release, so only the counters score with it. They catch loud attacks; "
    "retraining (zeekml train) adds the models that catch quiet ones."
)


def model_facts(model: Model) -> dict[str, list[str]]:
    training = model.training
    facts = {
        "Model": [model.version],
        "Flows": [f"{training['flows']:,} in {format_duration(model.budget.days * DAY)} of traffic"],
        "Period": [f"{format_time(training['first'])} to {format_time(training['last'])}"],
        "Local": [f"{counted(training['local_hosts'], 'host')}; {model.locality.describe()}"],
        "Services": [escape(", ".join(training["services"]).encode())] if "services" in training else [],
        "Detectors": [f"{TITLES[name]}, on {len(scorer.features)} features" for name, scorer in model.learned.items()],
        "Note": model_shortfalls(model),
        "Budget": [describe_budget(model.budget)],
        "Left out": training["left_out"],
        "Alerted": training.get("alerted", []),
        "Worse": training.get("worse", []),
    }
    return {title: lines for title, lines in facts.items() if lines}


def model_shortfalls(model: Model) -> list[str]:
    return [] if model.learned else [_COUNTERS_ALONE]


def describe_budget(budget: Budget) -> str:
    low, high = budget.expected_range
    text = (
        f"A budget of {budget.notices_per_day:g} a day sets the threshold at {budget.threshold:g}. "
        f"Expect {math.floor(low):,} to {math.ceil(high):,} notices a day"
    )
    if not budget.covers_a_day:
        text += f" (extrapolated from {format_duration(budget.days * DAY)}; a day or more of logs gives a better model)"
    return f"{text}."
