"""A report made of tables, written to the terminal, Markdown and LaTeX."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from keras_iris.evaluation.latex import render_report

_LEADING_NUMBER = re.compile(r"[+-]?\d[\d,]*(\.\d+)?(e[+-]?\d+)?(?=$|[\s%×])")
_SCREEN_WIDTH = 120
_MIN_HEADER_WIDTH = 8
_CONSOLE_WIDTH = 10_000  # Rich truncates cells to fit the console, so it must be wider than any table.


@dataclass(frozen=True)
class Table:
    """One table of formatted cells.

    Attributes:
        title: The heading, and the caption in LaTeX.
        headers: One for each column. A header may have several lines. In LaTeX, a one-word first line that adjacent
            headers share, such as "Measured", spans their columns.
        rows: The cells, such as "1,234", "0.18%" or "–".
        label_column_count: The number of leading text columns. The other columns are right-aligned.
        key: The end of the LaTeX label, `tab:NAME-KEY`. Default: the table's position in its report, from 1.
        best: Maps a column index to "min" or "max". The best values of that column are bold.
        group_column: Rows are ranked among those with the same value in this column. Default: among all rows.
        is_detail: Whether `Report.print(details=False)` omits the table.

    Raises:
        ValueError: If `key`, `best` or `group_column` is invalid.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int = 2
    _: KW_ONLY
    key: str = ""
    best: Mapping[int, str] = field(default_factory=dict)
    group_column: int | None = None
    is_detail: bool = False

    def __post_init__(self) -> None:
        indexes = range(len(self.headers))
        if not re.fullmatch(r"[A-Za-z0-9_-]*", self.key):
            raise ValueError(f"`key` must be ASCII letters, digits, - and _. Received: key={self.key!r}")
        if any(index not in indexes or direction not in ("min", "max") for index, direction in self.best.items()):
            raise ValueError(
                f"`best` must map column indexes below {len(indexes)} to 'min' or 'max'. Received: best={self.best!r}"
            )
        if self.group_column is not None and self.group_column not in indexes:
            raise ValueError(
                f"`group_column` must be a column index below {len(indexes)}. "
                f"Received: group_column={self.group_column!r}"
            )

    def get_group(self, row_index: int) -> str:
        """Return the row's value in `group_column`, or "" if the table has no groups."""
        return "" if self.group_column is None else self.rows[row_index][self.group_column]

    def find_best_cells(self) -> set[tuple[int, int]]:
        """Find the best values of each group in the columns of `best`.

        A cell is ranked by the number that it starts with, as displayed, so all cells that tie for best are returned.
        A group with fewer than two distinct numbers has no best value.

        Returns:
            The (row index, column index) of each best cell.
        """
        cells = set()
        for column_index, direction in self.best.items():
            groups: dict[str, dict[int, float]] = defaultdict(dict)
            for row_index, row in enumerate(self.rows):
                if number := _LEADING_NUMBER.match(row[column_index]):
                    groups[self.get_group(row_index)][row_index] = float(number[0].replace(",", ""))
            for values in groups.values():
                if len(set(values.values())) > 1:
                    best_value = min(values.values()) if direction == "min" else max(values.values())
                    cells |= {(row_index, column_index) for row_index in values if values[row_index] == best_value}
        return cells

    def is_repeated_group(self, row_index: int, column_index: int) -> bool:
        """Return whether the cell is in `group_column` and equals the cell above it."""
        if column_index != self.group_column or row_index == 0:
            return False
        return self.get_group(row_index) == self.get_group(row_index - 1)


@dataclass(frozen=True)
class Report:
    """Tables and their notes. Every string is plain text, and stays so in each format.

    Attributes:
        title: The heading.
        tables: The tables. The first is the main one.
        notes: Paragraphs that apply to all tables.
        summary: What was measured, such as the networks. Every format shows it next to the title.

    Raises:
        ValueError: If two tables have the same key.
    """

    title: str
    tables: Sequence[Table]
    notes: Sequence[str]
    _: KW_ONLY
    summary: str = ""

    def __post_init__(self) -> None:
        if len(set(self.keys)) < len(self.keys):
            raise ValueError(f"`tables` must have distinct keys. Received: keys={self.keys!r}")

    @property
    def keys(self) -> list[str]:
        """Each table's key, or its position if it has none."""
        return [table.key or str(position) for position, table in enumerate(self.tables, 1)]

    def print(self, details: bool = True) -> None:
        """Print to standard output.

        Args:
            details: Whether to include the detail tables and the notes. If False, a table wider than 120 characters
                also has its headers wrapped. Cells are never wrapped or truncated.
        """
        console = Console(markup=False, highlight=False, emoji=False, width=_CONSOLE_WIDTH)
        heading_parts = Text(self.title, "bold"), Text(self.summary)
        console.print(Text(" | ").join(part for part in heading_parts if part))
        for table in self.tables:
            if table.is_detail and not details:
                continue
            rich_table = _build_terminal_table(table)
            if not details and console.measure(rich_table).maximum > _SCREEN_WIDTH:
                rich_table = _build_terminal_table(_wrap_headers(table))
            console.print(f"\n{table.title}", style="bold")
            console.print(rich_table)
        if details:
            console.print("", *self.notes, sep="\n", soft_wrap=True)

    def to_markdown(self) -> str:
        """Return the report as GitHub-flavoured Markdown."""
        lines = [f"# {_escape_markdown(self.title)}"]
        if self.summary:
            lines += ["", _escape_markdown(self.summary)]
        for table in self.tables:
            lines += ["", f"## {_escape_markdown(table.title)}", "", *_render_markdown_table(table)]
        return "\n".join([*lines, "", "## Notes", "", *(f"- {_escape_markdown(note)}" for note in self.notes), ""])

    def to_latex(self, name: str = "table") -> str:
        """Return the report as LaTeX floats that fit a two-column page.

        Args:
            name: The start of each label, `tab:NAME-KEY`, such as "table1".

        Returns:
            Source for `\\input`. It needs the packages array, booktabs and graphicx.
        """
        return render_report(self, name)


def _wrap_headers(table: Table) -> Table:
    """Wrap each header to the width of its longest word or its column's longest cell."""
    headers = []
    for index, header in enumerate(table.headers):
        width = max([_MIN_HEADER_WIDTH, *map(len, header.split()), *(len(row[index]) for row in table.rows)])
        headers.append("\n".join(textwrap.fill(line, width) for line in header.split("\n")))
    return replace(table, headers=headers)


def _build_terminal_table(table: Table) -> RichTable:
    rich_table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, padding=(0, 1))
    for index, header in enumerate(table.headers):
        rich_table.add_column(header, justify="left" if index < table.label_column_count else "right")
    best_cells = table.find_best_cells()
    for row_index, row in enumerate(table.rows):
        cells = []
        for column_index, cell in enumerate(row):
            text = "" if table.is_repeated_group(row_index, column_index) else cell
            cells.append(Text(text, "bold" if (row_index, column_index) in best_cells else ""))
        rich_table.add_row(*cells)
    return rich_table


def _render_markdown_table(table: Table) -> list[str]:
    rows = [[_escape_markdown(cell) for cell in row] for row in table.rows]
    for row_index, column_index in table.find_best_cells():
        rows[row_index][column_index] = f"**{rows[row_index][column_index]}**"
    alignments = ["---" if index < table.label_column_count else "--:" for index in range(len(table.headers))]
    lines: list[Iterable[str]] = [map(_escape_markdown, table.headers), alignments, *rows]
    return [f"| {' | '.join(cells)} |" for cells in lines]


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))
