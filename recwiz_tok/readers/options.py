"""How to read: the options, and the usual column and role names that they override."""

from collections.abc import Iterable
from dataclasses import dataclass

from recwiz_tok.checks import check_choice
from recwiz_tok.data.roles import ROLE_OF_NAME
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import Wanted, find_columns, prefer
from recwiz_tok.readers.registry import FORMATS

_DIALOGUE_WORDS = ("dialogue", "dialog", "conversation", "conv", "chat", "session", "thread")
# These may number the messages, or be about something else, such as a purchase.
LOOSE_TURN_NAMES = ("order", "position", "seq", "sequence")
_COLUMNS = {
    "role": ("role", "speaker", "sender", "from", "author", "who", "participant", "speakerrole", "sendertype"),
    "text": ("content", "text", "message", "utterance", "value", "body", "messagetext", "msg"),
    "messages": ("messages", "conversations", "turns", "utterances"),
    "dialogue": (*(word + end for end in ("id", "", "no", "number") for word in _DIALOGUE_WORDS), "id"),
    "turn": (
        *("uttid", "utteranceid", "messageindex", "messagenumber", "turn", "turnid", "turnindex", "turnidx"),
        *("turnnumber", "turnno", "turnnum", "turnorder", "messageidx", "messageno", "messagenum", "messageorder"),
        *("msgindex", "msgidx", "utteranceindex", "utteranceidx", *LOOSE_TURN_NAMES),
    ),
    "items": ("items", "item", "movies", "movie"),
    "entities": ("entities", "entity"),
    "item_ids": ("itemids", "itemid"),
    "user": ("userid", "user", "customerid", "customer", "uid", "shopperid", "visitorid", "memberid", "accountid"),
    "time": (
        *("time", "timestamp", "createdat", "created", "createtime", "startedat", "starttime", "sentat", "datetime"),
        *("date", "ts", "createdtime", "senttime", "messagetime", "messagetimestamp", "eventtime", "timestampms"),
    ),
}


@dataclass(frozen=True)
class ReadOptions:
    """Everything but the catalogue that decides what a file reads as. Each is also a keyword of `read_corpus`.

    Args:
        format: One of `FORMATS`; by default recognised from the content.
        skip_bad: Leave out dialogues that cannot be read, and count them in `corpus.notes`.
        sheet: The sheet of a workbook.
        dialogue_column: With the other `*_column` options, a table's column or a JSON record's key.
        keep_order: Take messages in the order in which they stand, whatever their turn numbers and times say.
        user_roles: With `assistant_roles`, further names for the speakers.
    """

    format: str | None = None
    encoding: str = "utf-8"
    skip_bad: bool = False
    sheet: str | None = None
    dialogue_column: str | None = None
    role_column: str | None = None
    text_column: str | None = None
    turn_column: str | None = None
    items_column: str | None = None
    entities_column: str | None = None
    user_roles: tuple[str, ...] = ()
    assistant_roles: tuple[str, ...] = ()
    user_column: str | None = None
    time_column: str | None = None
    keep_order: bool = False

    def __post_init__(self) -> None:
        if self.format is not None:
            check_choice("format", self.format, FORMATS)
        for option in ("user_roles", "assistant_roles"):
            names = getattr(self, option)
            names = [names] if isinstance(names, str | int) else names
            object.__setattr__(self, option, tuple(str(name).strip().casefold() for name in names))
        if self.keep_order and self.turn_column:
            raise InputError("give --turn-column (turn_column=) or --keep-order (keep_order=), not both")
        if both := set(self.user_roles) & set(self.assistant_roles):
            raise InputError(f"the role {both.pop()!r} is given for both the user and the assistant")

    @property
    def named_columns(self) -> dict[str, str]:
        """The columns that the caller has named, by what each one holds."""
        return {field: name for field in _COLUMNS if (name := getattr(self, f"{field}_column", None))}

    @property
    def columns(self) -> Wanted:
        """The names under which each kind of column is looked for, given those that the caller has named."""
        return prefer(_COLUMNS, self.named_columns)

    @property
    def roles(self) -> dict[str, str]:
        """From a speaker's name, in lower case, to "user", "assistant", "system" or "tool"."""
        return ROLE_OF_NAME | dict.fromkeys(self.user_roles, "user") | dict.fromkeys(self.assistant_roles, "assistant")


def usual_keys(names: Iterable[str], options: ReadOptions) -> dict[str, str]:
    """For each job that one of these keys has, that key."""
    names = list(names)
    return {job: names[place] for job, place in find_columns(names, options.columns).items()}


def column_option(field: str) -> str:
    return f"--{field}-column ({field}_column=)"
