"""The result of scoring a finished log: its notices, updated with each incident's final figures."""

from collections import Counter, deque
from dataclasses import replace

from zeekml.engine import Engine, Result
from zeekml.errors import ZeekmlError
from zeekml.incidents.evidence_store import MAX_KEPT, EvidenceStore
from zeekml.incidents.notice import STORY, Notice
from zeekml.incidents.stories import chapter_of, is_story, join_chapters, tell_story
from zeekml.logs.flows import Flows
from zeekml.mismatch import Mismatch
from zeekml.outputs.messages import Messenger


class Account:
    """Collects a log's notices. Call `add` with each batch of flows, and then `close`."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.mismatch = engine, Mismatch(engine.model)
        self.notices, self.unraised = list[Notice](), deque[Notice](maxlen=2 * MAX_KEPT)
        self.counts = Counter[str]()  # of the unraised, by outcome

    def add(self, flows: Flows) -> Result:
        result = self.engine.process(flows)
        self.add_notices(result.notices, result.unraised)
        self.mismatch.add(flows, result.tallies)
        return result

    def add_notices(self, notices: list[Notice], unraised: list[Notice]) -> None:
        self.notices += notices
        self.unraised += unraised
        self.counts.update(notice.outcome for notice in unraised if not notice.is_worse)

    def close(self) -> None:
        notices = sorted([*self.notices, *self.engine.finish(), *self.unraised], key=lambda notice: notice.ts)
        final = _with_whole_stories(self.engine.triage.retell(_folded(notices)))
        # A story that was joined to another is told as part of that one.
        stories = {notice.incident: notice.record.incidents for notice in final if notice.note == STORY}
        owners = {
            incident: story
            for story, incidents in sorted(stories.items(), key=lambda each: len(each[1]))
            for incident in incidents
        }
        final = [each for each in final if each.note != STORY or owners[each.record.incidents[0]] == each.incident]
        self.notices = [notice for notice in final if notice.outcome == "raised"]
        self.unraised = deque(notice for notice in final if notice.outcome != "raised")

    def keep(self, store: EvidenceStore, messenger: Messenger) -> list[str]:
        """Store and send the notices, and bring the incidents of earlier logs up to date. Return any warning."""
        notices = [*self.notices, *self.unraised]
        for notice in self.notices:
            messenger.send(notice)
        if warnings := store.try_to_keep(notices, self.engine.model.version):
            return warnings
        try:
            for old, new in store.revise(self.engine.triage.take_changed(), self.engine.triage.retell):
                messenger.send_if_worse(old, new)
        except ZeekmlError as error:
            return [f"The stored figures of earlier incidents were not brought up to date: {error}"]
        return []


def _with_whole_stories(notices: list[Notice]) -> list[Notice]:
    """Rebuild each story from all its incidents, since it may have grown and the engine forgets old stories."""
    chapters = (chapter_of(each) for each in reversed(notices) if each.has_flow and each.outcome == "raised")
    first = {chapter.incident: chapter for chapter in chapters if chapter}
    whole = {story.incident: story for story in map(tell_story, filter(is_story, join_chapters(first.values())))}
    return [
        replace(each, msg=story.msg, sub=story.sub, record=story.record)
        if (story := whole.get(each.incident)) and set(story.record.incidents) >= set(each.record.incidents)
        else each
        for each in notices
    ]


def _folded(notices: list[Notice]) -> list[Notice]:
    """Merge each notice that an incident became worse into the incident's previous notice."""
    folded, places = list[Notice](), dict[str, int]()
    for notice in notices:
        if notice.is_worse and (place := places.get(notice.incident)) is not None:
            first = folded[place]
            if notice.kind != first.kind:
                evidence = first.evidence | {name: notice.evidence[name] for name in ("reasons", "measures")}
                folded[place] = replace(first, note=notice.note, record=notice.record, evidence=evidence)
            elif notice.note == STORY:
                folded[place] = replace(first, msg=notice.msg, sub=notice.sub, record=notice.record)
        else:
            places[notice.incident] = len(folded)
            folded.append(notice)
    return folded
