"""Which built-in format a source's first records are in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import missing_column
from recwiz_tok.readers.formats import chat, cpcd, crslab, durecdial, example_rows, inspired, opendialkg, redial, tagged
from recwiz_tok.readers.layout import FileLayout, Sample
from recwiz_tok.readers.options import ReadOptions, column_option
from recwiz_tok.readers.registry import FORMATS

# The most particular first. A table has a row for each message, so it is known by its columns and not from here.
for _format in (example_rows, durecdial, redial, inspired, opendialkg, cpcd, tagged, crslab, chat):
    FORMATS[_format.__name__.rpartition(".")[2]] = _format.detect
FORMATS["table"] = lambda sample: None


def recognise(records: Sequence[Any], options: ReadOptions, source: object) -> FileLayout | None:
    """The layout of a source's first records, or None if they are not dialogues in the format asked for."""
    detectors = [detect for name, detect in FORMATS.items() if callable(detect) and options.format in (None, name)]
    incomplete = None
    for record in records:
        sample = Sample.of(record, records, options)
        for layout in filter(None, (detect(sample) for detect in detectors)):
            if layout.read is not chat.read or {"role", "text"} <= layout.keys.keys():
                return layout
            incomplete = incomplete or (layout, sample.messages)
    if incomplete is None:
        return None
    layout, messages = incomplete
    if messages:
        if not isinstance(messages[0], dict):
            raise InputError(f"{source}: a message must be an object with a role and content")
        field = "text" if "role" in layout.keys else "role"
        raise missing_column(source, list(messages[0]), f"a message's {field}", column_option(field))
    return replace(layout, keys={"role": "role", "text": "content"} | dict(layout.keys))
