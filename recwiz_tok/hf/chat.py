"""`apply_chat_template` for messages with tags, with an assistant mask that is right for any template."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from transformers.utils.chat_template_utils import get_json_schema

from recwiz_tok.caches import Once
from recwiz_tok.chat.anchors import PLACEHOLDER
from recwiz_tok.chat.answers import AnswerFinder
from recwiz_tok.chat.pieces import Form
from recwiz_tok.chat.sandbox import GENERATION_TAG
from recwiz_tok.chat.template import ChatTemplate
from recwiz_tok.chat.writer import Rendered
from recwiz_tok.compat.transformers import generation_ranges
from recwiz_tok.data import markup
from recwiz_tok.data.messages import Message, with_strings_changed
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.encoding.engine import Engine, Written, encode_written
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import covered
from recwiz_tok.hf.alignment import encodings_of
from recwiz_tok.hf.call import Caller
from recwiz_tok.hf.results import Plan
from recwiz_tok.ragged import Ragged
from recwiz_tok.tensors.columns import Sequences, Windows
from recwiz_tok.tensors.outputs import ENTITIES

Conversation = list[Message]
# Up to this many conversations of one shape are each rendered for real.
_FEW = 2
_NOT_VARIABLES = ("chat_template", "add_generation_prompt", "continue_final_message")


class _Spoken(NamedTuple):
    """A place that holds a message's text."""

    conversation: int
    message: int
    holder: dict[str, Any]
    key: str


def _sanitized(engine: Engine, text: str) -> str:
    """Guard all but the entity tags."""
    return "".join(piece if at % 2 else engine.guard(piece) for at, piece in enumerate(markup.ANY_TAG.split(text)))


def _untag(engine: Engine, conversations: list[Conversation]) -> Ragged:
    """Put each message through the stages before `encode`, in place. This gives each conversation's entities."""
    spoken = []
    for row, messages in enumerate(conversations):
        for number, message in enumerate(messages):
            content = message.get("content")
            holders = [(part, "text") for part in content] if isinstance(content, list) else [(message, "content")]
            spoken += [_Spoken(row, number, held, key) for held, key in holders if isinstance(held.get(key), str)]

    def where(at: int) -> str:
        return f"conversation {spoken[at].conversation}, message {spoken[at].message}"

    dialogues: list[list[int]] = [[] for _ in conversations]
    for at, place in enumerate(spoken):
        if conversations[place.conversation][place.message].get("role") != "system":
            dialogues[place.conversation].append(at)
    texts = engine.link([place.holder[place.key] for place in spoken], where, dialogues)
    if engine.spec.items.keeps_user_words:
        roles = iter([conversations[place.conversation][place.message].get("role") for place in spoken])
        texts = markup.each_text(
            lambda t: engine.tags.as_assistants(t) if next(roles) == "assistant" else t, texts, where
        )
    parsed = engine.read(texts, where)
    stream = engine.streams[0]
    for place, text in zip(spoken, engine.markers(parsed)[0].texts, strict=True):
        place.holder[place.key] = stream.rewrite(text) if stream.codec.is_composite else text
    bounds = np.searchsorted([place.conversation for place in spoken], np.arange(len(conversations) + 1))
    return Ragged(parsed.entities.values, parsed.entities.offsets[bounds])


def _shape(messages: Conversation) -> tuple[str, ...]:
    """The roles, if each message is only a role and a text."""
    is_plain = all(len(m) == 2 and type(m.get("role")) is type(m.get("content")) is str for m in messages)
    return tuple(message["role"] for message in messages) if is_plain else ()


class _Masks:
    """Finds the assistant's characters under one call's options."""

    def __init__(self, stream: Stream, primary: Any, options: dict[str, Any]) -> None:
        self._primary, self._options = primary, options
        self._source = primary.get_chat_template(options.get("chat_template"), options.get("tools"))
        variables = {name: value for name, value in options.items() if name not in _NOT_VARIABLES}
        if tools := options.get("tools"):
            variables["tools"] = [tool if isinstance(tool, Mapping) else get_json_schema(tool) for tool in tools]
        variables = primary.special_tokens_map | variables
        # Compiling a template and probing it cost more than a call, so later calls take both over.
        self._template, self._finders = stream.codec.once(
            (self._source, repr(variables)),
            lambda: (ChatTemplate(self._source, variables, stream.codec.controls), Once()),
        )

    def _finder(self, prompts: Conversation) -> AnswerFinder:
        template = self._template

        def render(messages: Sequence[Message], generate: bool) -> str:
            return template.run(template.adapted([*prompts, *messages]), generate)

        return self._finders(repr(prompts), lambda: template.finder(render))

    def of_all(self, conversations: list[Conversation]) -> list[Rendered]:
        """Each conversation's text, and the assistant's characters in it. Those of one shape fill in one rendering."""
        shapes = [_shape(messages) for messages in conversations]
        common = [shape for shape, uses in Counter(shapes).items() if shape and uses > _FEW]
        forms: dict[Any, Form | None] = {}
        with suppress(Exception):  # A template can raise anything, and will do so again for the real texts.
            # A template may change the texts of one role alone, so the longest shape of each set of roles is probed.
            probes = {frozenset(shape): shape for shape in sorted(common, key=len)}
            if all(Form.is_faithful(partial(self._of_texts, shape), len(shape)) for shape in probes.values()):
                forms = {
                    shape: Form.of(self._of_texts(shape, [PLACEHOLDER] * len(shape)), len(shape)) for shape in common
                }
        written = []
        for shape, messages in zip(shapes, conversations, strict=True):
            texts = [message["content"] for message in messages] if (form := forms.get(shape)) else []
            written.append(form.fill(texts) if form and not any(self._template.unusual(texts)) else self._of(messages))
        return written

    def _of_texts(self, roles: Sequence[str], texts: list[str]) -> Rendered:
        return self._of([{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)])

    def _of(self, messages: Conversation) -> Rendered:
        # A template may move the system prompt, so it is not looked for.
        prompts = list(takewhile(lambda message: message.get("role") in ("system", "developer"), messages))
        is_as_given = not self._options.get("continue_final_message") and self._template.adapted(messages) == messages
        text = None if is_as_given else self._stock_text(messages)
        try:
            finder, generate = self._finder(prompts), self._options.get("add_generation_prompt")
            text, ranges, _ = finder.find(messages[len(prompts) :], text, generate=bool(generate))
        except InputError:
            # If the template refuses the conversation, this raises transformers' own error.
            text = self._stock_text(messages)
            if not GENERATION_TAG.search(self._source):
                raise
            return Rendered(text, generation_ranges(self._primary, messages, self._options))
        if GENERATION_TAG.search(self._source) and any(text[end - 1 : end].isspace() for _, end in ranges):
            # No stop token shows where these answers end, so the template's blocks say whether the spaces belong.
            ends = [end for _, end in generation_ranges(self._primary, messages, self._options)]
            ranges = [(a, next((e for e in ends if a < e < b and text[e:b].isspace()), b)) for a, b in ranges]
        return Rendered(text, ranges)

    def _stock_text(self, messages: Conversation) -> str:
        return self._primary.apply_chat_template(messages, tokenize=False, **self._options)


def apply_chat_template(
    caller: Caller,
    primary: Any,
    conversation: Any,
    *,
    return_dict: bool = True,
    return_assistant_tokens_mask: bool = False,
    sanitize_control_tokens: bool | None = None,
    tokenizer_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    if not len(conversation):
        raise InputError("a conversation needs at least one message")
    engine, stream = caller.engine, caller.engine.streams[0]
    kwargs = {"truncation": False, "add_special_tokens": False, "max_entities": engine.spec.options.max_entities}
    kwargs |= {k: options.pop(k) for k in ("padding", "truncation", "max_length", "return_tensors") if k in options}
    plan = Plan([stream], kwargs | dict(tokenizer_kwargs or {}), engine.catalog.pad_id, caller.warn, bare_keys=True)
    if plan.needs_own_call or plan.options.return_entity_spans:
        raise InputError("tokenizer_kwargs here may set only padding and truncation")

    sanitizes = primary.sanitize_control_tokens if sanitize_control_tokens is None else sanitize_control_tokens
    protect = partial(_sanitized, engine) if sanitizes else engine.guard.escaped
    batched = not isinstance(conversation[0], Mapping)
    conversations = with_strings_changed(list(conversation) if batched else [conversation], protect)
    options |= {name: with_strings_changed(options[name], protect) for name in options.keys() - {"chat_template"}}
    entities = _untag(engine, conversations)
    out: dict[str, Any] = {}
    shape, answers = plan.shapes[0], None
    if return_assistant_tokens_mask:
        found = _Masks(stream, primary, options).of_all(conversations)
        texts, answers = [own.text for own in found], CharRanges.of([own.answers for own in found])
    else:
        texts = primary.apply_chat_template(conversations, tokenize=False, **options)
    tokens, spans = encoded = encode_written(stream, Written(texts, answers))
    plan.add_stream(shape, encoded, None, out)
    if spans is not None:
        marks = shape.truncate(Windows.of(Ragged(covered(spans, len(tokens.values)), tokens.offsets)))
        output = shape.output.aligned(shape.key, "per_token", 0)
        plan.add_column(Sequences("assistant_masks", marks, output, shape.frame.filled(0)), out)
    out[ENTITIES] = plan.entities(entities)
    result = plan.result(
        out, batched, (encodings_of, engine, 0, plan, texts) if stream.codec.has_tokenizer_json else None
    )
    return result if return_dict else result["input_ids"]
