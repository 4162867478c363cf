"""What a chat template has a model write round its answer."""

from typing import NamedTuple

from recwiz_tok.chat.anchors import PLACEHOLDER
from recwiz_tok.chat.answers import ANSWER, QUESTION
from recwiz_tok.chat.writer import ChatWriter


class AnswerFrame(NamedTuple):
    """An answer is `before`, its words, `after` and `stop`, as the labels of `chat-sft` have it."""

    # The generation prompt from its last control token on, which is all that can change the answer's tokens.
    header: str
    # Such as a space, or an empty block of reasoning.
    before: str
    after: str
    # The token that ends a turn, if there is one.
    stop: str | None

    @classmethod
    def of(cls, writer: ChatWriter) -> "AnswerFrame":
        tokens_in, prompt = writer.template.controls.tokens_in, writer.render([QUESTION], True)
        text, answers, _ = writer.write_as_given([QUESTION, ANSWER], False)
        opening, _, closing = text[: answers[-1][1]].rpartition(PLACEHOLDER)
        before = opening[len(prompt) :] if opening.startswith(prompt) else ""
        at, stop = next(reversed(tokens_in(closing)), (len(closing), None))
        return cls(prompt[max((start for start, _ in tokens_in(prompt)), default=0) :], before, closing[:at], stop)
