"""Fields: the parts that recipes are made of. Each turns a job's examples into columns."""

from recwiz_tok.fields.aligned import Concepts, ItemMask
from recwiz_tok.fields.base import Field, Job, register_field
from recwiz_tok.fields.chat import Chat
from recwiz_tok.fields.context import Context, Reply
from recwiz_tok.fields.entities import Entities, Feedback, HasTarget
from recwiz_tok.fields.item_lists import Candidates, History
from recwiz_tok.fields.messages import Messages
from recwiz_tok.fields.pairs import Preference, Triplets
from recwiz_tok.fields.response import Response
from recwiz_tok.fields.turns import Speakers, Turns
from recwiz_tok.tensors.columns import Scalars, Sequences, Windows
from recwiz_tok.tensors.outputs import Output

__all__ = [
    "Candidates", "Chat", "Concepts", "Context", "Entities", "Feedback", "Field", "HasTarget", "History", "ItemMask",
    "Job", "Messages", "Output", "Preference", "Reply", "Response", "Scalars", "Sequences", "Speakers", "Triplets",
    "Turns", "Windows", "register_field",
]  # fmt: skip
