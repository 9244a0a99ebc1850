"""Signs that a model and a log do not belong together."""

from collections import Counter

from zeekml.logs.flows import Flows
from zeekml.logs.named_flows import Evidence, has_names
from zeekml.logs.survey import STRAY_SHARE_TO_ASK
from zeekml.scoring.model import Model

_SAMPLE = 2000  # flows of each batch


class Mismatch:
    def __init__(self, model: Model) -> None:
        self._locality, self._training, self._has_names = model.locality, model.training, False
        self.flows, self._strays, self._learned, self._tallies = 0, 0.0, 0.0, Counter[str]()

    def add(self, flows: Flows, tallies: dict[str, int]) -> None:
        training, sample = self._training, flows[:: 1 + len(flows) // _SAMPLE]
        self.flows += len(flows)
        self._strays += self._locality.has_no_local_end(sample).mean() * len(flows)
        self._learned += ((sample["ts"] >= training["first"]) & (sample["ts"] <= training["last"])).mean() * len(flows)
        self._tallies.update(tallies)
        self._has_names |= has_names(flows) and bool((sample["named"]["evidence"] >= Evidence.RESOLVED).any())

    def take_in(self, other: Mismatch) -> None:
        self.flows, self._strays = self.flows + other.flows, self._strays + other._strays
        self._learned, self._has_names = self._learned + other._learned, self._has_names or other._has_names
        self._tallies += other._tallies

    def doubts(self) -> list[str]:
        if not self.flows:
            return []
        question = "Is this the network that the model learned?"
        if self._strays >= STRAY_SHARE_TO_ASK * self.flows:
            return [f"{self._strays / self.flows:.0%} of flows have no local end. {question}"]
        if (share := self._tallies["of_new_hosts"] / max(self._tallies["relations"], 1)) > 0.9:
            return [f"{share:.0%} of the traffic is of hosts that training never saw. {question}"]
        if self._has_names and not self._locality.uses_names:
            return [
                "This model was trained without dns.log and ssl.log. Train with them, to find what only names show."
            ]
        if self._learned > self.flows / 2:
            return [
                "These flows are from the period that the model was trained on, and all that it saw counts as usual."
            ]
        return []
