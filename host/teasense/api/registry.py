"""The operation registry, and the dispatcher that validates a request and runs its handler."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from threading import RLock
from typing import Any, NamedTuple

from teasense.api import (
    label_handlers,
    page_handlers,
    profile_report,
    query_handlers,
    requests,
    review_handlers,
    signal_history,
    time_totals,
)
from teasense.api.access import ProfileAccess
from teasense.core.errors import TeasenseError
from teasense.core.labels import ProfileCommand
from teasense.recognition.recogniser import Recogniser


class Operation(NamedTuple):
    handler: Callable[..., Any]  # Takes a ProfileAccess, then the request if there is a `request_type`.
    request_type: type[requests.Request] | None = None
    read_only: bool = False  # Needs no profile lock, so it runs beside a replay and never blocks a daemon.


OPERATIONS = {
    "status": Operation(query_handlers.get_status, read_only=True),
    "clock": Operation(query_handlers.get_clock, requests.ClockRequest, read_only=True),
    "list_question_clocks": Operation(query_handlers.list_question_clocks, read_only=True),
    "find_asked_recording": Operation(query_handlers.find_recording, requests.SpansRequest, read_only=True),
    "contexts": Operation(query_handlers.list_contexts, read_only=True),
    "validate_contexts": Operation(query_handlers.validate_contexts, read_only=True),
    "context_table": Operation(query_handlers.export_contexts, read_only=True),
    "reasons": Operation(query_handlers.get_cue_importance, read_only=True),
    "labels": Operation(review_handlers.list_labels, requests.LabelsRequest, read_only=True),
    "preview": Operation(review_handlers.preview_labels, requests.PreviewRequest, read_only=True),
    "explain": Operation(review_handlers.explain_moment, requests.MomentRequest, read_only=True),
    "maps": Operation(query_handlers.get_maps, read_only=True),
    "transitions": Operation(query_handlers.list_transitions, read_only=True),
    "history": Operation(query_handlers.list_history, requests.HistoryRequest, read_only=True),
    "export": Operation(query_handlers.export_table, requests.ExportRequest, read_only=True),
    # These five store what they list, so that a later label can refer to it.
    "clusters": Operation(query_handlers.list_clusters),
    "cluster_table": Operation(query_handlers.export_clusters),
    "terrain": Operation(page_handlers.list_terrain),
    "questions": Operation(query_handlers.list_questions, requests.QuestionsRequest),
    "question_table": Operation(query_handlers.export_questions, requests.QuestionsRequest),
    "label": Operation(label_handlers.add_label, requests.LabelRequest),
    "teach": Operation(label_handlers.add_labels, requests.TeachRequest),
    "declare_columns": Operation(label_handlers.declare_columns, requests.ColumnsRequest),
    "rename": Operation(label_handlers.rename_context, requests.RenameRequest),
    "merge": Operation(label_handlers.merge_contexts, requests.MergeRequest),
    "forget": Operation(label_handlers.forget_context, requests.ForgetRequest),
    "edit_label": Operation(label_handlers.edit_label, requests.EditLabelRequest),
    "delete_label": Operation(label_handlers.delete_label, requests.DeleteLabelRequest),
    "undo": Operation(label_handlers.undo_command, requests.StepRequest),
    "redo": Operation(label_handlers.redo_command, requests.StepRequest),
    "freeze": Operation(label_handlers.set_frozen, requests.FreezeRequest),
    "purge": Operation(label_handlers.purge_history, requests.PurgeRequest),
    "live": Operation(page_handlers.get_live_view, read_only=True),
    "present": Operation(page_handlers.get_present_span, read_only=True),
    "timeline": Operation(time_totals.build_timeline_view, requests.TimelineRequest, read_only=True),
    "report": Operation(profile_report.build_report, read_only=True),
    "signals": Operation(signal_history.build_history_view, requests.TimelineRequest, read_only=True),
}


class Operations:
    """Runs operations on one recogniser, from any thread. The callbacks are those of `ProfileAccess`."""

    def __init__(
        self,
        recogniser: Recogniser,
        lock: AbstractContextManager[Any] | None = None,
        get_health: Callable[[], Mapping[str, Any]] = dict,
        on_command: Callable[[ProfileCommand], object] = lambda command: None,
        before_command: Callable[[], object] = lambda: None,
    ) -> None:
        self.access = ProfileAccess(recogniser, lock or RLock(), get_health, on_command, before_command)
        self.registry = dict(OPERATIONS)  # The daemon adds its own operations.

    def call(self, name: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """Validate `arguments`, and return the result of the operation `name`."""
        if (operation := self.registry.get(name)) is None:
            raise TeasenseError(f"there is no operation {name!r:.60}")
        request = requests.parse_request(name, arguments, operation.request_type or requests.Request)
        handler = operation.handler
        return handler(self.access, request) if operation.request_type else handler(self.access)
