"""Refuses to teach from a file's column that may be a label, and applies the user's answer."""

__lazy_modules__ = ["teasense.formats.tables.header"]

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Channel, Readings
from teasense.core.settings import Settings, matches_patterns
from teasense.core.source import Source
from teasense.cues import create_extractor
from teasense.formats.tables.header import split_name_and_unit
from teasense.recognition.leakage import SpanValues, find_context_codes, summarise_spans
from teasense.storage import Profile
from teasense.storage.column_roles import ColumnRoles
from teasense.storage.label_store import Excerpt


class ColumnGuard:
    """Answers use a file's column names, whereas stored channels have the names that `settings` give."""

    def __init__(self, profile: Profile, settings: Settings) -> None:
        self._profile, self._settings = profile, settings
        self._checked_spans: frozenset[Span] = frozenset()

    def check_source(self, source: Source, spans: Sequence[Span]) -> Mapping[str, bool]:
        """Applies the stored answers to a CSV recording, and checks all `spans` before any is taught.

        Returns the answers that the recording was opened with.
        """
        self._checked_spans = frozenset()
        if source.metadata.apply_column_roles is None:
            return {}
        source.metadata.apply_column_roles(self._profile.blocks.roles.is_label)
        channels = self._settings.apply_to_channels(source.metadata.channels)
        names = {
            c.name.casefold()
            for c in channels
            if c.undeclared and matches_patterns(c.name, self._settings.channels)
        }
        if names and spans:
            blocks = _read_until(
                (b for b in source if isinstance(b, Readings)), max(span.end for span in spans)
            )
            self.check_summaries(
                summarise_spans((replace(b, channels=channels) for b in blocks), spans, names)
            )
        self._checked_spans = frozenset(spans)
        return source.metadata.declared_columns

    def summarise_label(self, span: Span, excerpts: list[Excerpt]) -> dict[str, list[SpanValues]]:
        """The input of `check_summaries` for one label. It is empty if `check_source` has covered `span`."""
        names = {c.name.casefold() for excerpt in excerpts for c in excerpt.readings.channels if c.undeclared}
        if not names or span in self._checked_spans:
            return {}
        answers = self._profile.blocks.roles.is_label
        names -= {self._get_channel_name(column) for column, is_label in answers.items() if not is_label}
        return _summarise_labels([(span, excerpts)], names)

    def parse_answers(self, label_columns: Sequence[str], sensor_columns: Sequence[str]) -> dict[str, bool]:
        """Whether each named column of a file that was replayed earlier is a label."""
        layouts = self._profile.blocks.list_channel_layouts()
        known = {self._get_column_name(c.name) for layout in layouts for c in layout if c.undeclared}
        known |= self._profile.blocks.roles.is_label.keys()
        answers: dict[str, bool] = {}
        for option, names in ("--label-column", label_columns), ("--sensor-column", sensor_columns):
            is_label = option == "--label-column"
            for name in [names] if isinstance(names, str) else names:
                column = split_name_and_unit(name)[0].replace(" ", "_")
                if column not in known:
                    listed = ", ".join(sorted(known)) or "there are none"
                    raise TeasenseError(f"{option} {name!r} is no replayed file's column of codes: {listed}")
                if answers.setdefault(column, is_label) != is_label:
                    raise TeasenseError(f"{name!r} is given both as --label-column and as --sensor-column")
        return answers

    def store_answers(self, answers: Mapping[str, bool]) -> bool:
        """Returns whether stored readings are affected, in which case the stored model is deleted."""
        profile, previous = self._profile, self._profile.blocks.roles
        is_label = {**previous.is_label, **answers}
        layouts = profile.blocks.list_channel_layouts()
        stored = {channel.name.casefold() for layout in layouts for channel in layout if channel.undeclared}
        excluded = stored.intersection(self._get_channel_name(name) for name in is_label if is_label[name])
        roles = ColumnRoles(is_label, frozenset(excluded))
        cues: set[str] = set()
        for layout in layouts:
            if not (remaining := roles.filter_channels(layout)):
                raise TeasenseError(
                    f"--label-column {layout[0].name} would leave a recording with no channel"
                )
            if remaining != layout:
                cues |= _list_cue_names(layout) - _list_cue_names(remaining)
        is_affected = excluded != previous.excluded_channels
        with profile.database.transaction():
            if is_affected:
                channels = [
                    channel for channel in profile.load_channels() if channel[0].casefold() not in excluded
                ]
                profile.database.set_metadata("channels", channels)
                profile.database.execute("DELETE FROM facts WHERE key = 'model'")
            profile.blocks.store_roles(replace(roles, excluded_cues=frozenset(cues)))
        return is_affected

    def check_summaries(self, new: Mapping[str, list[SpanValues]]) -> None:
        names = {name for name, summaries in new.items() if find_context_codes(summaries)}
        if not names:
            return
        label_store = self._profile.label_store
        stored = _summarise_labels(
            ((label.span, label_store.load_excerpts(label)) for label in label_store.list_labels()), names
        )
        ambiguous = [
            self._get_column_name(name)
            for name in sorted(names)
            if len(set((find_context_codes(new[name] + stored[name]) or {}).values())) > 1
        ]
        if ambiguous:
            raise TeasenseError(
                "; ".join(
                    f"the column {name!r} is constant within each taught context and differs between them: "
                    f"give --label-column {name} if it holds labels, "
                    f"or --sensor-column {name} if it is a sensor"
                    for name in ambiguous
                )
            )

    def _get_channel_name(self, column: str) -> str:
        return self._settings.apply_to_channels((Channel(column),))[0].name.casefold()

    def _get_column_name(self, channel: str) -> str:
        originals = {new.casefold(): old.casefold() for old, new in self._settings.renames}
        return originals.get(channel.casefold(), channel.casefold())


def _read_until(blocks: Iterable[Readings], end: float) -> Iterator[Readings]:
    for block in blocks:
        yield block
        if (block.times >= end).any():
            return


def _summarise_labels(
    labels: Iterable[tuple[Span, list[Excerpt]]], names: set[str]
) -> dict[str, list[SpanValues]]:
    summaries: dict[str, list[SpanValues]] = {name: [] for name in names}
    for span, excerpts in labels:
        for name, values in summarise_spans(
            (excerpt.readings for excerpt in excerpts), [span], names
        ).items():
            summaries[name] += values
    return summaries


def _list_cue_names(channels: tuple[Channel, ...]) -> set[str]:
    return {cue.name for cue in create_extractor(channels, Clock()).layout.cues}
