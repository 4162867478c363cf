"""A table's rows, grouped by dialogue in a temporary file, so that scattered rows meet in bounded memory."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter

from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import limits
from recwiz_tok.files.cells import cell_id, cell_text, missing_column, plain_name
from recwiz_tok.files.json_values import to_json
from recwiz_tok.files.tables import Table
from recwiz_tok.files.text import record_too_long
from recwiz_tok.readers.layout import Record
from recwiz_tok.readers.options import column_option

_RUN_BYTES = 2**20


class RowGroups:
    """Reads the whole table at once. Each loop then gives a record for each dialogue, in order of first row."""

    def __init__(self, source: object, table: Table) -> None:
        self._source, self._table = source, table
        self.speakers: set[str] = set()
        self._bytes = self._rows = 0
        with self._reported():
            # An unnamed database lives in memory while small and leaves no file behind, even if the process is killed.
            self._spill = sqlite3.connect("", check_same_thread=False)
            self._close = weakref.finalize(self, self._spill.close)
            self._spill.execute("CREATE TABLE runs (dialogue TEXT, part INTEGER, line INTEGER, rows BLOB)")
            self._spill.executemany("INSERT INTO runs VALUES (?, ?, ?, ?)", self._runs())
            self._spill.execute("CREATE INDEX by_dialogue ON runs (dialogue)")
            self._spill.execute("CREATE TABLE dialogues (opening INTEGER PRIMARY KEY, first INTEGER, dialogue TEXT)")
            self._spill.execute("INSERT INTO dialogues SELECT min(rowid), min(line), dialogue FROM runs GROUP BY 3")
            self._check_ids_repeat()

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            where = "in the temporary folder (TMPDIR)"
            raise StoreError(f"cannot sort the rows of {self._source} {where}: {error}") from None

    def _runs(self) -> Iterator[tuple[str, int, int, bytes]]:
        """Consecutive rows of one dialogue. The parts of a table are what lies between its headers."""
        table, speakers = self._table, self.speakers
        key_column = table.columns.get("dialogue")
        role_column, text_column = table.columns["role"], table.columns["text"]
        key, opening_key, part, joins, first, size = "", None, 0, 0, 0, 0
        run: list[bytes] = []
        for number, cells, problem in table.rows:
            try:
                row_key = "" if key_column is None else cell_id(cells[key_column])
                if len(speakers) < 1_000:
                    speakers.add(cell_text(cells[role_column])[:100])
                if table.unit == "line" and cells[text_column] is None and cells[role_column]:
                    problem = problem or "the row ends before its text"
                written = to_json((number, cells, problem))
            except InputError as error:
                row_key, written = "", to_json((number, [], problem or str(error)))
            # A header that is printed on each page may fall inside a dialogue. One that opens a part is in doubt.
            is_new = row_key != key or (len(table.joins) > joins and row_key == opening_key)
            if run and (is_new or size > _RUN_BYTES):
                yield key, part, first, b",".join(run)
                run = []
            if not run:
                if opening_key is None or (is_new and len(table.joins) > joins):
                    opening_key, joins = row_key, len(table.joins)
                key, part, first, size = row_key, joins, number, 0
            run.append(written)
            size += len(written)
            self._bytes += len(written) + 1
            self._rows += 1
        if run:
            yield key, part, first, b",".join(run)

    def _check_ids_repeat(self) -> None:
        table = self._table
        if "dialogue" not in table.columns or plain_name(table.header[table.columns["dialogue"]]) != "id":
            return
        if 1 < self._rows == self._spill.execute("SELECT count(*) FROM dialogues").fetchone()[0]:
            what = "the dialogue's id, since 'id' differs on every row"
            raise missing_column(self._source, table.header, what, column_option("dialogue"))

    def check_joins(self) -> None:
        """For a table with no turn numbers: files that were joined may each have numbered their own."""
        query = "SELECT max(line) FROM runs WHERE dialogue != ? GROUP BY dialogue HAVING min(part) < max(part)"
        with self._reported():
            # Rows with no id, such as totals, are no dialogue, unless the table has no ids at all.
            shared = self._spill.execute(query, ["" if "dialogue" in self._table.columns else "-"]).fetchone()
        if shared:
            raise InputError(
                f"{self._source}, {self._table.unit} {shared[0]}: this dialogue also has rows above a repeated header, "
                "so it may be two; keep the joined files apart or, if it is one, pass --keep-order (keep_order=True) "
                "or --turn-column (turn_column=)"
            )

    def last_loop(self) -> Iterator[Record]:
        """Also deletes the file. Left to the garbage collector, that could swallow a Ctrl-C."""
        yield from self
        self._close()

    def __iter__(self) -> Iterator[Record]:
        with self._reported():
            ordered = self._spill.execute(
                "SELECT opening, first, rows FROM dialogues CROSS JOIN runs USING (dialogue) "
                "ORDER BY opening, runs.rowid"
            )
            done = 0
            for (_, first), group in groupby(ordered, itemgetter(0, 1)):
                parts, start = [], done
                for *_, part in group:
                    parts.append(part)
                    if (done := done + len(part) + 1) - start > limits.MAX_RECORD_BYTES:
                        raise InputError(f"{self._source}, {self._table.unit} {first}: {record_too_long()}")
                yield first, b"[%b]" % b",".join(parts), done / self._bytes
