"""Handlers of the operations that change a profile."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from teasense.api import requests, views
from teasense.api.access import ProfileAccess
from teasense.api.query_handlers import list_clusters
from teasense.api.results import CommandResult
from teasense.api.similarity import format_similarity_warnings, format_spelling_warnings
from teasense.api.time_parsing import get_current_time, parse_span
from teasense.core.durations import format_duration
from teasense.core.errors import TeasenseError
from teasense.core.labels import ProfileCommand, Span, normalise_context_name
from teasense.recognition import questions
from teasense.recognition.clusters import get_cluster_spans, needs_listing
from teasense.recognition.coverage import describe_range
from teasense.recognition.label_data import get_recording
from teasense.storage.journal import Step
from teasense.storage.label_store import Label

MAX_READING_AGE_S = 60.0  # Older readings are not what a user means by the present.
END_TOLERANCE_S = 1.0  # An end this far past the present is rounding, and is not reported.


def add_label(access: ProfileAccess, request: requests.LabelRequest) -> CommandResult:
    """Label the present, the last seconds, a cluster or a span."""
    name, recogniser, profile = normalise_context_name(request.name), access.recogniser, access.profile
    with access.lock:
        is_unlisted = request.cluster is not None and needs_listing(profile, request.cluster)
    if is_unlisted:
        list_clusters(access)

    def resolve_spans(warnings: list[str]) -> list[Span]:
        if request.cluster is not None:
            return get_cluster_spans(profile, request.cluster, name)
        target = get_recording(profile, request.recording)
        now = get_current_time(target.clock, target.end)
        if request.start is None or request.end is None:
            if (age_s := now - recogniser.latest_time) > MAX_READING_AGE_S:
                warnings.append(f"the latest readings are {format_duration(age_s)} old: undo takes this back")
            return [recogniser.latest_span(name, request.last_s)]
        clock = target.clock.get_input_clock(request.time_zone)
        start, end = parse_span(request.start, request.end, clock, now)
        span = Span(start, end, name, recording=request.recording)
        latest_time = recogniser.latest_span(name).end  # The future cannot be labelled.
        if target is not profile.recordings.latest or not start < latest_time < end:
            return [span]
        if end > now + END_TOLERANCE_S:
            warnings.append(f"the label was cut at the last reading: {describe_range([target])}")
        return [replace(span, end=latest_time)]

    return _store_labels(access, resolve_spans, request.exact or request.start is None)


def add_labels(access: ProfileAccess, request: requests.TeachRequest) -> CommandResult:
    """Label all spans or none. By default answers go to the recording asked about, others to the latest."""
    spans = [Span(*row, request.recording) for row in request.spans]
    if request.exact:
        return _store_labels(access, lambda _: spans, is_exact=True)
    return _store_labels(access, lambda _: questions.assign_recording(spans, access.profile), is_exact=False)


def declare_columns(access: ProfileAccess, request: requests.ColumnsRequest) -> CommandResult:
    """Store which columns of a replayed file hold labels, and which are sensors."""
    with access.lock:
        access.before_command()
        access.recogniser.declare_columns(request.label_columns, request.sensor_columns)
        access.command_count += 1
    return {"summary": "stored the column roles", "warnings": []}


def rename_context(access: ProfileAccess, request: requests.RenameRequest) -> CommandResult:
    result = _apply_command(access, "rename", {"old": request.old, "new": request.new})
    with access.lock:
        result["warnings"] = format_spelling_warnings(
            normalise_context_name(request.new), access.recogniser.contexts
        )
    return result


def merge_contexts(access: ProfileAccess, request: requests.MergeRequest) -> CommandResult:
    return _apply_command(access, "merge", {"source": request.source, "target": request.target})


def forget_context(access: ProfileAccess, request: requests.ForgetRequest) -> CommandResult:
    return _apply_command(access, "forget", {"name": request.name})


def delete_label(access: ProfileAccess, request: requests.DeleteLabelRequest) -> CommandResult:
    with access.lock:
        access.before_command()
        label = access.profile.label_store.get_label(request.id)
        summary = access.recogniser.delete_label(label.id)
        _record_label_edit(access, label, "delete_label", {})
    return {"summary": summary, "warnings": []}


def edit_label(access: ProfileAccess, request: requests.EditLabelRequest) -> CommandResult:
    """Change one label's context, start or end."""
    with access.lock:
        access.before_command()
        label, old_names = access.profile.label_store.get_label(request.id), access.recogniser.contexts
        recording = access.profile.recordings.get_recording(label.recording)
        start, end = parse_span(
            label.span.start if request.start is None else request.start,
            label.span.end if request.end is None else request.end,
            recording.clock,
            get_current_time(recording.clock, recording.end),
        )
        name = label.span.context if request.name is None else normalise_context_name(request.name)
        summary = access.recogniser.edit_label(label.id, name, start, end)
        _record_label_edit(access, label, "edit_label", {"new": [start, end, name]})
        new_names = [name for name in access.recogniser.contexts if name not in old_names]
    warnings = format_similarity_warnings(access.copy_learner(), new_names) if new_names else []
    return {"summary": summary, "warnings": warnings}


def undo_command(access: ProfileAccess, request: requests.StepRequest) -> CommandResult:
    return _apply_step(access, "undo", access.profile.label_store.journal.get_undo_step, request.step)


def redo_command(access: ProfileAccess, request: requests.StepRequest) -> CommandResult:
    return _apply_step(access, "redo", access.profile.label_store.journal.get_redo_step, request.step)


def set_frozen(access: ProfileAccess, request: requests.FreezeRequest) -> CommandResult:
    return _apply_command(access, "freeze", {"frozen": request.frozen})


def purge_history(access: ProfileAccess, request: requests.PurgeRequest) -> CommandResult:
    with access.clustering_lock:
        return _apply_command(access, "purge", {"timeline": request.timeline})


def _apply_command(
    access: ProfileAccess,
    action: str,
    arguments: dict[str, Any],
    check_state: Callable[[], None] = lambda: None,
) -> CommandResult:
    with access.lock:
        access.before_command()
        check_state()
        summary = access.recogniser.execute_command(command := ProfileCommand(action, arguments))
        access.command_count += 1
        access.on_command(command)
    return {"summary": summary, "warnings": []}


def _apply_step(
    access: ProfileAccess, action: str, get_step: Callable[[], Step | None], expected_id: int | None
) -> CommandResult:
    def check_step() -> None:
        if expected_id is not None and (step := get_step()) and step.id != expected_id:
            raise TeasenseError(f"the labels have changed, and the step to {action} is now: {step.summary}")

    return _apply_command(access, action, {}, check_step)


def _record_label_edit(access: ProfileAccess, label: Label, action: str, arguments: dict[str, Any]) -> None:
    access.command_count += 1
    if (latest := access.profile.recordings.latest) and label.time_base == latest.time_base:
        row = [label.span.start, label.span.end, label.span.context]
        access.on_command(ProfileCommand(action, {"label": row, **arguments}))


def _store_labels(
    access: ProfileAccess, resolve_spans: Callable[[list[str]], list[Span]], is_exact: bool
) -> CommandResult:
    """Store the spans from `resolve_spans`, which runs under the lock and may append to the warnings.

    Unless `is_exact`, a span that answers a question also labels visits of its cluster.
    """
    recogniser, profile = access.recogniser, access.profile
    warnings: list[str] = []
    with access.lock:
        access.before_command()
        old_names, spans = recogniser.contexts, resolve_spans(warnings)
        warnings += questions.format_question_warnings(spans, profile) if spans else []
        result = recogniser.store_labels(spans if is_exact else questions.add_cluster_visits(spans, profile))
        access.command_count += 1
        summary, clock = result.summary, recogniser.clock
        if spans and (target := result.recordings[-1]).time_base != get_recording(profile, None).time_base:
            summary, clock = f"{summary} in recording {target.id}", target.clock
        else:  # A capture holds only the commands on its own time base.
            rows = [[span.start, span.end, span.context, span.line] for span in result.spans]
            access.on_command(ProfileCommand("label", {"spans": rows}))
        new_names = [name for name in recogniser.contexts if name not in old_names]
        warnings += result.format_warnings()
    if new_names:
        warnings += format_similarity_warnings(access.copy_learner(), new_names)
    times = [(span.start, span.end) for span in result.spans[: views.MAX_LISTED_SPANS]]
    return {"summary": summary, "spans": views.build_span_views(times, clock), "warnings": warnings}
