"""Everything that training learns."""

from dataclasses import dataclass
from typing import Any

from zeekml.features.knowledge import Knowledge
from zeekml.logs.locality import Locality
from zeekml.models.budget import Budget
from zeekml.models.ensemble import Member
from zeekml.models.habits import Habits


@dataclass(frozen=True)
class Model:
    members: dict[str, Member]  # by detector
    knowledge: Knowledge
    locality: Locality
    habits: Habits
    budget: Budget
    seed: int
    training: dict[str, Any]  # a record of what it was trained on and what was chosen; scores do not depend on it
    version: str = "an unsaved model"  # where it is stored, and the start of its checksum
