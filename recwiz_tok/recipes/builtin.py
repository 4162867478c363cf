"""The built-in recipes. Each function's arguments are that recipe's options."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from recwiz_tok.data.item_styles import Items
from recwiz_tok.data.markup import SEP
from recwiz_tok.fields import (
    Chat,
    Concepts,
    Context,
    Entities,
    HasTarget,
    ItemMask,
    Messages,
    Preference,
    Reply,
    Response,
    Speakers,
    Triplets,
    Turns,
)
from recwiz_tok.recipes.recipe import Recipe, Source

_GPT2 = Source(model="openai-community/gpt2", model_class="GPT2Tokenizer", pad_token="<pad>")
_ROBERTA = Source(model="FacebookAI/roberta-base", model_class="RobertaTokenizer")
_TITLES = Items("title", keeps_user_words=True)
# KGSF's published checkpoint has a few more entity rows than its table has entities.
_KGSF_ENTITY_ROWS = 64_368


def unicrs_rec() -> Recipe:
    return Recipe(
        "unicrs-rec",
        tokenizers=(
            replace(_GPT2, name="context", special_tokens=("<movie>",), max_length=200),
            replace(_ROBERTA, name="prompt", special_tokens=("<movie>",), max_length=200),
        ),
        # RoBERTa's own frame ends the prompt.
        fields=(Context(0, closing=SEP), Context(1), Entities()),
        examples="recommend",
        one_row_per_target=True,
        max_entities=32,
        distinct_entities=True,
    )


def unicrs_pretrain() -> Recipe:
    return replace(unicrs_rec(), name="unicrs-pretrain", examples="every-turn", items_only=False, distinct_targets=True)


def unicrs_gen(loss_on_context: bool = False) -> Recipe:
    reply = Reply("System:", max_tokens=182, mask="<movie>", loss_on_context=loss_on_context)
    fields = (Context(0, closing=SEP, reply=reply), *unicrs_rec().fields[1:])
    return replace(unicrs_rec(), name="unicrs-gen", fields=fields, examples="respond", one_row_per_target=False)


def _generating(recipe: Recipe, name: str, *fields: Any) -> Recipe:
    return replace(recipe, name=name, fields=(*recipe.fields, *fields), examples="respond", one_row_per_target=False)


def kbrd_rec(upstream: bool = False) -> Recipe:
    return Recipe(
        "kbrd-rec",
        tokenizers=(Source(words={"lowercase": True}, max_length=1024),),
        fields=(Context(roles=("", ""), separator=" "), Entities()),
        examples="recommend",
        one_row_per_target=True,
        distinct_targets=True,
        distinct_entities=True,
        items=Items("unknown" if upstream else "text"),
        openings=upstream,
    )


def kbrd_gen(upstream: bool = False) -> Recipe:
    return _generating(kbrd_rec(upstream), "kbrd-gen", Response(max_length=1024, start_token=True))


_KGSF_RESPONSE = Response(max_length=30, fixed_width=True)


def kgsf_rec(concepts: dict[str, int] | None = None, upstream: bool = False, entity_rows: int | None = None) -> Recipe:
    rows = _KGSF_ENTITY_ROWS if upstream and entity_rows is None else entity_rows
    return Recipe(
        "kgsf-rec",
        tokenizers=(Source(words={}, special_tokens=("_split_",), max_length=256),),
        fields=(
            Context(roles=("", ""), separator=" _split_ ", closing=" <eos>", max_turns=5),
            Concepts(concepts or {}),
            ItemMask(multi_hot_key="db_vec", rows=rows),
            Entities("entity_vector", slots=50, pad=0 if upstream else None),
            Entities("entity_multi_hot", multi_hot=True, rows=rows),
            # The original model has one `forward` for both tasks, which takes all of these.
            *((_KGSF_RESPONSE, HasTarget()) if upstream else ()),
        ),
        examples="recommend",
        one_row_per_target=True,
        distinct_entities=True,
        items=Items("token", token="@{}", numbered_by="redial"),
        kgsf_mentions=upstream,
    )


def kgsf_gen(concepts: dict[str, int] | None = None, upstream: bool = False, entity_rows: int | None = None) -> Recipe:
    return _generating(kgsf_rec(concepts, upstream, entity_rows), "kgsf-gen", *[_KGSF_RESPONSE] * (not upstream))


def redial_rec() -> Recipe:
    return Recipe(
        "redial-rec",
        tokenizers=(replace(_ROBERTA, max_length=80, truncation_side="right"),),
        fields=(Turns(max_turns=40, occurrence_keys=("entities", "movie_occurrences")), Speakers(max_turns=40)),
        examples="dialogue",
        items=Items("bare"),
    )


def redial_gen() -> Recipe:
    rec = redial_rec()
    spelling: dict[str, Any] = {
        "lowercase": True,
        "pad_token": "<pad>",
        "bos_token": "<s>",
        "eos_token": "</s>",
        "unk_token": "<unk>",
    }
    words = Turns(40, 1, "dialogue", None, "dialogue_lengths", own_frame=True, target_key="target")
    tokenizers = (*rec.tokenizers, Source(words=spelling, max_length=80, truncation_side="right"))
    return replace(rec, name="redial-gen", tokenizers=tokenizers, fields=(*rec.fields, words), output=1)


def chat_sft(system_prompt: str | None = None, template_options: dict[str, Any] | None = None) -> Recipe:
    chat = Chat(system_prompt=system_prompt, template_options=template_options)
    return Recipe("chat-sft", (Source(),), (chat,), "dialogue", items=_TITLES)


def chat_prompt(system_prompt: str | None = None, template_options: dict[str, Any] | None = None) -> Recipe:
    fields = (Chat(prompt=True, system_prompt=system_prompt, template_options=template_options), Entities())
    tokenizers = (Source(padding_side="left"),)
    return Recipe("chat-prompt", tokenizers, fields, "respond", always_targets=True, items=_TITLES)


def chat_messages(system_prompt: str | None = None, tools: bool = True) -> Recipe:
    return Recipe("chat-messages", (), (Messages(system_prompt, tools),), "dialogue", items=_TITLES)


def chat_preference(system_prompt: str | None = None) -> Recipe:
    return _pairs("chat-preference", Preference(system_prompt=system_prompt))


def retrieval(item_template: str = "{{ item }}") -> Recipe:
    return _pairs("retrieval", Triplets(item_template=item_template))


def _pairs(name: str, field: Any) -> Recipe:
    return Recipe(
        name,
        (),
        (field,),
        "recommend",
        one_row_per_target=True,
        distinct_targets=True,
        items=_TITLES,
        gives_targets=False,
    )


_DECLARATIONS: tuple[Callable[..., Recipe], ...] = (
    unicrs_rec, unicrs_gen, unicrs_pretrain, kbrd_rec, kbrd_gen, kgsf_rec, kgsf_gen, redial_rec, redial_gen,
    chat_sft, chat_prompt, chat_messages, chat_preference, retrieval,
)  # fmt: skip
RECIPES = {declare.__name__.replace("_", "-"): declare for declare in _DECLARATIONS}
