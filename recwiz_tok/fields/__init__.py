"""Fields: the shared parts that recipes are made of. Each turns a job's examples into columns."""

from recwiz_tok.fields.aligned import Concepts, ItemMask
from recwiz_tok.fields.chat import Chat, Messages
from recwiz_tok.fields.context import Context, Reply
from recwiz_tok.fields.entities import Entities
from recwiz_tok.fields.response import Response
from recwiz_tok.fields.turns import Speakers, Turns

AnyField = Chat | Concepts | Context | Entities | ItemMask | Messages | Response | Speakers | Turns

__all__ = ["Chat", "Concepts", "Context", "Entities", "ItemMask", "Messages", "Reply", "Response", "Speakers", "Turns"]
