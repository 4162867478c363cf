"""Bounds on input, far above real use, so that a wrong file is refused before it exhausts the machine."""

MAX_RECORD_BYTES = 64 * 2**20
MAX_TURNS = 100_000
MAX_JSON_DEPTH = 100
# For files that must be held whole: one JSON document, a workbook, a catalogue.
MAX_DOCUMENT_BYTES = 2**30
# A compressed file may grow this many times, once it is past MAX_RECORD_BYTES.
MAX_COMPRESSION_RATIO = 200
# Labels without a position on one message; each is searched for in its text.
MAX_LABELS = 1_000
# Different keys in a stream of JSON rows; each row gets a cell for every one.
MAX_COLUMNS = 1_000
