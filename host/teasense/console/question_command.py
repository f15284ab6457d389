"""The `ask` command, which prompts for a label for one question at a time."""

from collections.abc import Sequence

from teasense.api.results import QuestionView
from teasense.console.base import Lines, Session, Words, define_command, join_words, parse_count, split_words
from teasense.console.label_commands import format_result
from teasense.console.text_layout import format_span
from teasense.core.durations import format_duration
from teasense.core.labels import UNKNOWN, Span, measure_covered_seconds
from teasense.core.text_format import format_count

DEFAULT_QUESTION_COUNT = 5
STOP_WORDS = ("stop", "quit", "exit", "q")


@define_command("ask [COUNT]", "Answer the few questions that would teach it most", aliases=["questions"])
def ask_questions(session: Session, words: Words) -> Lines:
    questions = session.call("questions", {"count": parse_count(words, DEFAULT_QUESTION_COUNT, "questions")})
    if not questions:
        yield "There is nothing to ask about yet."
        return
    yield "Type a name, yes to accept a guess, nothing to skip, or stop."
    yield from _ask_question(session, questions, 0)


def _ask_question(session: Session, questions: Sequence[QuestionView], index: int) -> Lines:
    question = questions[index]
    guess = "" if question["guess"] == UNKNOWN else question["guess"]

    def handle_reply(reply: str) -> Lines:
        if reply.casefold() in STOP_WORDS:
            return
        name = {"yes": guess, "y": guess, "no": "", "n": "", "skip": ""}.get(reply.casefold(), reply)
        session.pending_prompt = pending_prompt  # If the name is rejected, the prompt repeats.
        if name:
            context = name if name == guess else join_words(split_words(name))
            rows = [[start, end, context, None] for start, end in question["spans"]]
            request = {"spans": rows, "recording": question["recording"], "exact": True}
            yield from format_result(session.call("teach", request))
        session.pending_prompt = None
        if index + 1 < len(questions):
            yield from _ask_question(session, questions, index + 1)

    duration = format_duration(measure_covered_seconds(Span(*span, UNKNOWN) for span in question["spans"]))
    extent = f"an answer labels {duration} in {format_count(len(question['spans']), 'visit')}"
    position = f"{index + 1} of {len(questions)}"
    yield f"{position}: {format_span(question)} ({question['traits']}; {extent})"
    if guess:
        yield f"Was it {guess}?"
    session.pending_prompt = pending_prompt = ("what was it? ", handle_reply)
