"""A chat template with the recipe's settings written into it, so that a server's prompts are those of training."""

import json
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.hf.answering import Answering

_HAS_SYSTEM = "messages and messages[0]['role'] in ['system', 'developer']"
_ADD_SYSTEM = f"""\
{{%- if not ({_HAS_SYSTEM}) %}}
{{%- set messages = SYSTEM + messages %}}
{{%- endif %}}
"""
# As `ChatWriter` does for a template that has no system role.
_FOLD_SYSTEM = f"""\
{{%- if {_HAS_SYSTEM} and messages[0]['content'] is string %}}
{{%- if messages[1:] and messages[1]['role'] == 'user' and messages[1]['content'] is string %}}
{{%- set opening = messages[0]['content'] + '\\n\\n' + messages[1]['content'] %}}
{{%- set messages = [{{'role': 'user', 'content': opening}}] + messages[2:] %}}
{{%- else %}}
{{%- set messages = [{{'role': 'user', 'content': messages[0]['content']}}] + messages[1:] %}}
{{%- endif %}}
{{%- endif %}}
"""


def served_template(answering: Answering, source: str) -> str:
    """A request's own system prompt and options still win."""
    chat, template, lines = answering.chat, answering.template, []
    if chat is None or template is None:
        return source
    eos = answering.tokenizer.eos_token
    if "eos_token" in source and answering.end_of_turn not in (None, eos):
        # The exported eos token is the end of a turn.
        lines.append(f"{{%- set eos_token = {_value(eos or '')} %}}\n")
    for name, value in (chat.template_options or {}).items():
        lines.append(f"{{%- if {name} is not defined %}}{{%- set {name} = {_value(value)} %}}{{%- endif %}}\n")
    if chat.system_prompt:
        system = template.adapted([{"role": "system", "content": chat.system_prompt}])
        lines.append(_ADD_SYSTEM.replace("SYSTEM", _value(system)))
    if not template.takes_system[True]:
        lines.append(_FOLD_SYSTEM)
    return "".join(lines) + source


def _value(value: Any) -> str:
    """As a literal of the template's language, so that whatever a text holds stays text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_value(key)}: {_value(inner)}" for key, inner in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if value is not None and not isinstance(value, str | int | float):
        raise InputError(f"template_options holds a {type(value).__name__}, which cannot be written into a template")
    return "none" if value is None else json.dumps(value, ensure_ascii=False)
