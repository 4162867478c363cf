"""The dialect of Jinja that chat templates are written in. They come from the hub, so they run in a sandbox."""

import json
import re
from contextlib import suppress
from datetime import datetime
from types import BuiltinMethodType
from typing import Any, NoReturn

import jinja2
from jinja2.ext import loopcontrols
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError
from jinja2.utils import Namespace

from recwiz_tok.errors import InputError

GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
_DICT_ATTRIBUTES = frozenset(dir(dict))
# The sandbox would allow these after checks that take most of a rendering's time.
_LOOP_ATTRIBUTES = ("index", "index0", "first", "last", "length", "previtem", "nextitem")
_HARMLESS: set[tuple[type, str]] = {(LoopContext, name) for name in _LOOP_ATTRIBUTES}
_HARMLESS |= {(str, name) for name in ("startswith", "endswith", "strip", "lstrip", "rstrip", "split", "replace")}
_HARMLESS |= {(dict, "get"), (dict, "items")}
_JINJA_ARGUMENTS = ("_loop_vars", "_block_vars")


class _PublicNamespace(Namespace):
    """A template could reach Python's own attributes through a name that starts with an underscore."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        Namespace.__init__(self)
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __setitem__(self, name: Any, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace cannot hold {name!r}, which starts with an underscore")
        Namespace.__setitem__(self, name, value)


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # Most look-ups are of a message's keys. Jinja would first try an attribute, and pay for the exception.
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (type(obj), attribute) in _HARMLESS:
            return getattr(obj, attribute)
        if type(obj) is _PublicNamespace and not attribute.startswith("_"):
            with suppress(AttributeError):
                return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Any, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(callee) is BuiltinMethodType and (type(callee.__self__), callee.__name__) in _HARMLESS:
            return callee(*args, **{name: value for name, value in kwargs.items() if name not in _JINJA_ARGUMENTS})
        return super().call(context, callee, *args, **kwargs)


def _new_dict(*args: Any, **kwargs: Any) -> dict[Any, Any]:
    """Stands in for the class itself, whose methods would let a template change any dictionary."""
    return dict(*args, **kwargs)


vars(_new_dict)["fromkeys"] = dict.fromkeys


def _to_json(
    value: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def compile_template(
    source: str, what: str = "the chat template", *, strict: bool = False
) -> tuple[Any, jinja2.Template]:
    """A template's syntax tree, and the template itself. If it is `strict`, a name that is not defined is an error."""
    environment = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols])
    environment.undefined = jinja2.StrictUndefined if strict else jinja2.Undefined
    environment.filters["tojson"] = _to_json
    environment.globals.update(
        raise_exception=_refuse,
        strftime_now=lambda pattern: datetime.now().strftime(pattern),
        dict=_new_dict,
        namespace=_PublicNamespace,
    )
    source = GENERATION_TAG.sub(lambda match: match[1] + ("endwith" if match[2] else "with") + match[3], source)
    try:
        return environment.parse(source), environment.from_string(source)
    except jinja2.TemplateError as error:
        raise InputError(f"{what} cannot be read: {error}") from None
