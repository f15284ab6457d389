import pytest

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.formats.label_file import read_decisions, read_spans

TEN_O_CLOCK = 1_710_324_000  # 2024-03-13T10:00:00Z
HEADER = "start,end,context\n"


@pytest.fixture
def write_labels(tmp_path):
    def write_labels(text, encoding="utf-8"):
        path = tmp_path / "labels.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return write_labels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        HEADER + "5.5,15,café\n60,90,at my desk",
        "Tuesday\n\nContext;Note;END;Start\r\ncafé;;15;5,5\r\n;;;\r\n at  my desk ;x;90;60\r\n",
        'Start (ms), End (ms), Label\n5500, 15000, "café"\n60000, 90000, "at my desk"\n',
        HEADER + "s,s,\n5.5,15,café\n60,90,at my desk",
        HEADER + "-,-,\n5.5,15,café\n60,90,at my desk",
        HEADER + "0:00:05.5,0:00:15,café\n0:01:00,0:01:30,at my desk",
    ],
)
def test_every_dialect_gives_the_same_spans(write_labels, text, encoding):
    assert read_spans(write_labels(text, encoding), Clock()) == [
        Span(5.5, 15, "café"),
        Span(60, 90, "at my desk"),
    ]


def test_late_non_ascii_character_is_decoded(write_labels):
    text = HEADER + "1,2,walking\n" * 20_000 + "3,4,café\n"
    assert read_spans(write_labels(text, "cp1252"), Clock())[-1].context == "café"


def test_label_name_column_is_preferred_to_id_column(write_labels):
    assert read_spans(write_labels("StartTime,EndTime,label id,label name\n1,2,3,a"), Clock()) == [
        Span(1, 2, "a")
    ]


def test_separate_date_time_columns_are_rejected(write_labels):
    text = "start date,start time,end date,end time,context\n2024-03-19,10:00:00,2024-03-20,11:00:00,a"
    with pytest.raises(TeasenseError, match="in two columns"):
        read_spans(write_labels(text), Clock(True))


def test_header_only_file_has_no_spans(write_labels):
    assert read_spans(write_labels(HEADER), Clock()) == []


def test_case_variants_keep_their_lines_under_one_name(write_labels):
    spans = read_spans(write_labels(HEADER + "\n1,3,Tea\n\n2,4,tea\n"), None)
    assert [(span.line, span.context) for span in spans] == [(3, "Tea"), (5, "Tea")]


@pytest.mark.parametrize(
    ("row", "clock"),
    [
        ("2024-03-13T10:00,2024-03-13T11:00", None),
        ("13/03/2024 10:00,13/03/2024 11:00", Clock(True)),
        ("2024-03-13 11:00,2024-03-13 12:00", Clock(True, "stated", ((0.0, 3600),))),
        ("2024-03-13T15:30:00+05:30,2024-03-13T11:00:00Z", Clock.from_host()),
        ("1710324000000,1710327600000", Clock(True, "stated")),
        ("45364.4166666667,45364.4583333333", None),
    ],
)
def test_dated_labels_are_converted_to_the_recording_clock(write_labels, row, clock):
    assert read_spans(write_labels(f"{HEADER}{row},tea"), clock) == [
        Span(TEN_O_CLOCK, TEN_O_CLOCK + 3600, "tea")
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9,9,b", "after the start"),
        ("soon,9,b", "start is not a number"),
        ("8,,b", "end is not a number"),
        ("8,9", "3 cells"),
        ("8,9,tea, with milk", "3 cells"),
        ("8,9,", "needs a name"),
        ("8,9,Unknown", "reserved"),
    ],
)
def test_invalid_row_error_names_its_location(write_labels, row, message):
    with pytest.raises(TeasenseError, match=f"labels.csv, line 4: .*{message}"):
        read_spans(write_labels(f"{HEADER}1,5,a\n2,3,a\n{row}\n"), Clock())


@pytest.mark.parametrize(
    ("row", "clock", "message"),
    [
        ("1,2", Clock(True), "needs a date"),
        ("2024-03-13,2024-03-14", Clock(), "needs seconds"),
        ("2024-02-30,2024-03-14", None, "not a real date"),
        ("2024-03-13T10:00Z,2024-03-13T11:00Z", Clock(True), "has a time zone"),
        ("01/02/2024,03/02/2024", None, "--date-order"),
        ("1:30,2:30", Clock(), "hours:minutes:seconds"),
    ],
)
def test_time_of_the_wrong_type_is_rejected(write_labels, row, clock, message):
    with pytest.raises(TeasenseError, match=f"line 2: .*{message}"):
        read_spans(write_labels(f"{HEADER}{row},tea"), clock)


@pytest.mark.parametrize(
    "text", ["time,context,confidence\n1,unknown,0\n2,a,1\n3,a,1\n", HEADER + "1,2,unknown\n2,3,a\n"]
)
def test_both_result_formats_read_as_context_changes(write_labels, text):
    decisions = read_decisions(write_labels(text))
    assert [decisions.names[i] for i in decisions.contexts] == ["unknown", "a"]
    assert (decisions.times.tolist(), decisions.end, decisions.clock) == ([1, 2], 3, Clock())


def test_decisions_continue_through_a_repeated_hour(write_labels):
    decisions = read_decisions(write_labels("time,context\n2024-10-27T02:59:59,a\n2024-10-27T02:00:00,b\n"))
    assert decisions.times[1] - decisions.times[0] == 1


@pytest.mark.parametrize("end", ["x", 10**400])
def test_non_numeric_span_time_is_rejected(end):
    with pytest.raises(TeasenseError, match="end must be given as seconds"):
        Span(0, end, "a")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("0,9,a\n2,4,b", [(0, 2, "a"), (4, 9, "a"), (2, 4, "b")]),
        ("3,9,b\n0,5,a", [(3, 9, "b"), (0, 3, "a")]),
        ("0,4,b\n0,9,a", [(0, 4, "b"), (4, 9, "a")]),
        ("0,4,a\n0,4,b", [(0, 4, "b")]),
    ],
)
def test_later_start_holds_and_outer_span_resumes(write_labels, rows, expected):
    assert read_spans(write_labels(f"{HEADER}{rows}\n"), Clock()) == [Span(*span) for span in expected]


def test_dated_row_without_duration_is_skipped(write_labels):
    rows = "2024-03-13 10:00,2024-03-13 10:00,toilet\n2024-03-13 10:00,2024-03-13 11:00,tea\n"
    assert [span.context for span in read_spans(write_labels(HEADER + rows), Clock(True))] == ["tea"]
