"""A report as LaTeX floats that fit a two-column page.

Tables are set in `\\footnotesize`. While a table is too wide, these steps apply in order: wrap its headers and long
text, scale it down to no less than 85%, wrap its labels, and divide its columns among several floats. A table that is
too tall has its rows divided.

The layout is for the smallest supported page, that of `\\documentclass[twocolumn]{article}`; IEEEtran's is larger.
Widths are in em of the table's font (8.5 pt), and heights in pt.
"""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from keras_iris.evaluation.latex_text import escape_text, estimate_width, split_words, wrap_text

if TYPE_CHECKING:
    from keras_iris.evaluation.tables import Report, Table

_PAGE_WIDTH = 469 / 8.5
_MAX_TABLE_WIDTH = _PAGE_WIDTH / 0.85  # before scaling
_COLUMN_WIDTH = 229 / 8.5
_COLUMN_GAP = 0.8
_SHORT_CELL_WIDTH = 11.0  # A number up to this width is never wrapped, and a label only to keep a table whole.
_MIN_LABEL_WIDTH = 6.5
_BOLD_WIDTH_RATIO = 1.16
_CAPTION_WIDTH_RATIO = 10 / 8.5

_PAGE_HEIGHT = 540.0  # 10 pt less than \textheight
_CAPTION_LINE_HEIGHT = 12.0
_LINE_HEIGHT = 9.5
_ROW_STRETCH = 1.1
_ROW_HEIGHT = _ROW_STRETCH * _LINE_HEIGHT
_RULE_HEIGHT = 5.5  # of a booktabs rule, with its vertical space
_CAPTION_SPACE = 15.0
_NOTE_SPACE = 2.0
_MAX_NOTE_LENGTH = 2000  # characters; a longer note is divided into paragraphs, which can go in separate floats


@dataclass
class _Column:
    """A table's column, as laid out in one float."""

    index: int
    spanner: str  # the header line that it shares with adjacent columns, or ""
    header_lines: list[str]
    cell_width: float  # of the widest cell, on one line
    width: float

    @property
    def is_wrapped(self) -> bool:
        return self.cell_width > self.width + 1e-6

    @property
    def preferred_width(self) -> float:
        return max(self.width, min(self.cell_width, _SHORT_CELL_WIDTH))

    def wrap_header(self) -> list[str]:
        return [line for text in self.header_lines for line in wrap_text(text, self.width)]


@dataclass
class _Float:
    """One LaTeX float: its width in em, its estimated height in pt, and its source lines."""

    width: float
    height: float
    lines: list[str]

    def render_source(self) -> str:
        environment = "table*" if self.width == _PAGE_WIDTH else "table"
        return "\n".join([rf"\begin{{{environment}}}[!tp]", *self.lines, rf"\end{{{environment}}}", ""])


def render_report(report: Report, name: str) -> str:
    """Render each table as one float, or as several if one cannot hold it. The notes follow the first table.

    Args:
        report: The tables and notes.
        name: The start of each label, `tab:NAME-KEY`. A table's later floats are `tab:NAME-KEY:2` and so on.

    Returns:
        LaTeX source that needs the packages array, booktabs and graphicx.
    """
    prefix = "tab:" + re.sub(r"[^A-Za-z0-9_-]+", "-", name)
    title = re.sub(r"^Table \w+\. ", "", report.title)  # LaTeX numbers the floats.
    notes = [
        paragraph
        for note in report.notes
        for paragraph in textwrap.wrap(note, _MAX_NOTE_LENGTH, break_on_hyphens=False)
    ]
    floats = []
    for index, (table, key) in enumerate(zip(report.tables, report.keys, strict=True)):
        sentences = [title, table.title, report.summary if index == 0 else ""]
        caption = " ".join(text if text.endswith((".", "?", "!")) else f"{text}." for text in sentences if text)
        floats += _render_table(table, caption, f"{prefix}-{key}", notes if index == 0 else [])
    if not report.tables:
        _append_notes(floats, notes, escape_text(title))
    comment = f"% {escape_text(report.title)}\n% Needs \\usepackage{{array,booktabs,graphicx}}.\n"
    return "\n".join([comment, *(table_float.render_source() for table_float in floats)])


def _render_table(table: Table, caption: str, label: str, notes: Sequence[str]) -> list[_Float]:
    """Use one column of the page if the table and `notes` fit there without wrapping a cell; else the full width."""
    columns = _measure_columns(table, range(len(table.headers)))
    if _sum_widths([max(column.width, column.cell_width) for column in columns]) <= _COLUMN_WIDTH:
        floats = _build_floats(table, caption, label, notes, _COLUMN_WIDTH)
        if len(floats) == 1 and _estimate_notes_height(notes, _COLUMN_WIDTH) < _PAGE_HEIGHT / 2:
            return floats
    return _build_floats(table, caption, label, notes, _PAGE_WIDTH)


def _build_floats(table: Table, caption: str, label: str, notes: Sequence[str], width: float) -> list[_Float]:
    floats: list[_Float] = []
    caption_lines = wrap_text(f"Table 000: {caption} (continued)", width / _CAPTION_WIDTH_RATIO)
    for columns in _split_columns(table):
        preferred_width = _sum_widths([column.preferred_width for column in columns])
        table_width = min(max(preferred_width, width), _MAX_TABLE_WIDTH)
        _expand_columns(columns, table_width)
        fixed_height = _CAPTION_SPACE + len(caption_lines) * _CAPTION_LINE_HEIGHT + _estimate_header_height(columns)
        row_heights = _estimate_row_heights(table, columns)
        for rows in _split_rows(table, row_heights, _PAGE_HEIGHT - fixed_height):
            part_caption = f"{caption.removesuffix('.')} (continued)." if floats else caption
            part_label = f"{label}:{len(floats) + 1}" if floats else label
            lines = [
                rf"\caption{{{escape_text(part_caption)}}}",
                rf"\label{{{part_label}}}",
                r"\vspace{3pt}\centering\footnotesize",
                *_render_tabular(table, columns, rows, table_width),
            ]
            floats.append(_Float(width, fixed_height + sum(row_heights[index] for index in rows), lines))
    _append_notes(floats, notes, rf"Table~\ref{{{label}}}")
    return floats


def _append_notes(floats: list[_Float], notes: Sequence[str], reference: str) -> None:
    """Add `notes` to the last of `floats`, and those that do not fit there to new, unnumbered floats."""
    for index, note in enumerate(notes):
        if not floats or floats[-1].height + _estimate_notes_height([note], floats[-1].width) > _PAGE_HEIGHT:
            heading = rf"\footnotesize\raggedright\textit{{Notes to {reference}}}\par"
            floats.append(_Float(_PAGE_WIDTH, 2 * _LINE_HEIGHT, [heading]))
        elif index == 0:
            floats[-1].lines.append(r"\vspace{3pt}\raggedright")
        floats[-1].lines.append(rf"\vspace{{{_NOTE_SPACE:g}pt}}{escape_text(note)}\par")
        floats[-1].height += _estimate_notes_height([note], floats[-1].width)


def _estimate_notes_height(notes: Sequence[str], width: float) -> float:
    return sum(len(wrap_text(note, width)) * _LINE_HEIGHT + _NOTE_SPACE for note in notes)


def _measure_columns(table: Table, indexes: Sequence[int]) -> list[_Column]:
    """Return the columns at `indexes`, each at its minimum width."""
    columns = []
    for spanner, adjacent in groupby(indexes, lambda index: _get_spanner(table.headers[index])):
        span = list(adjacent)
        is_spanned = bool(spanner) and len(span) > 1
        for index in span:
            header_lines = table.headers[index].split("\n")[1 if is_spanned else 0 :]
            cells = [_format_cell(table, row[index], index) for row in table.rows]
            ratio = _BOLD_WIDTH_RATIO if index in table.best else 1.0
            cell_width = ratio * max(map(estimate_width, cells), default=0.0)
            word_widths = [ratio * estimate_width(word) for word in split_words(" ".join(cells))]
            word_widths += [estimate_width(word) for word in split_words(" ".join(header_lines))]
            wrap_width = _MIN_LABEL_WIDTH if index < table.label_column_count else _SHORT_CELL_WIDTH
            width = max(min(cell_width, wrap_width), estimate_width(spanner) / len(span), *word_widths)
            columns.append(_Column(index, spanner if is_spanned else "", header_lines, cell_width, width))
    return columns


def _get_spanner(header: str) -> str:
    first_line, _, other_lines = header.partition("\n")
    return first_line if other_lines and len(split_words(first_line)) == 1 else ""


def _sum_widths(widths: Sequence[float]) -> float:
    return sum(widths) + _COLUMN_GAP * (len(widths) - 1)


def _split_columns(table: Table) -> list[list[_Column]]:
    """Divide the columns into parts that fit the page. Each repeats the label columns, up to 75% of its width."""
    width = _MAX_TABLE_WIDTH

    def compute_width(indexes: Sequence[int]) -> float:
        return _sum_widths([column.width for column in _measure_columns(table, indexes)])

    repeated = [index for index in range(table.label_column_count) if compute_width(range(index + 1)) <= 0.75 * width]
    parts = [repeated.copy()]
    for index in range(len(repeated), len(table.headers)):
        if compute_width([*parts[-1], index]) > width:
            parts.append(repeated.copy() if compute_width([*repeated, index]) <= width else [])
        parts[-1].append(index)
    return [_measure_columns(table, part) for part in parts]


def _expand_columns(columns: Sequence[_Column], width: float) -> None:
    """Widen `columns` up to a total of `width`: first to unwrap their cells, then to unwrap their headers."""
    preferred_widths = [column.preferred_width for column in columns]
    cell_widths = [column.cell_width for column in columns]
    header_widths = [max(map(estimate_width, column.header_lines)) for column in columns]
    for targets in (preferred_widths, cell_widths, header_widths):
        slack = max(width - _sum_widths([column.width for column in columns]), 0.0)
        deficits = [max(target - column.width, 0.0) for target, column in zip(targets, columns, strict=True)]
        fraction = slack / sum(deficits) if sum(deficits) > slack else 1.0
        for column, deficit in zip(columns, deficits, strict=True):
            column.width += fraction * deficit


def _estimate_header_height(columns: Sequence[_Column]) -> float:
    """Return the height of the header, with the three rules of the table."""
    height = max(len(column.wrap_header()) for column in columns) * _ROW_HEIGHT + 3 * _RULE_HEIGHT
    if any(column.spanner for column in columns):
        height += _ROW_HEIGHT + _RULE_HEIGHT
    return height


def _estimate_row_heights(table: Table, columns: Sequence[_Column]) -> list[float]:
    """Return the height of each row, with the rule above it if it starts a group."""
    group_starts = _find_group_starts(table)
    heights = []
    for index, row in enumerate(table.rows):
        wrapped_cells = [wrap_text(row[column.index], column.width) for column in columns if column.is_wrapped]
        line_count = max(map(len, wrapped_cells), default=1)
        heights.append(line_count * _ROW_HEIGHT + (_RULE_HEIGHT if index in group_starts else 0.0))
    return heights


def _find_group_starts(table: Table) -> list[int]:
    """Return the first row index of each group but the first; none if the groups are interleaved or single rows."""
    groups = [table.get_group(index) for index in range(len(table.rows))]
    starts = [index for index in range(1, len(groups)) if groups[index] != groups[index - 1]]
    return starts if len(starts) + 1 == len(set(groups)) < len(groups) else []


def _split_rows(table: Table, heights: Sequence[float], max_height: float) -> list[range]:
    """Divide the rows into parts no taller than `max_height`, between groups if possible, else into equal parts."""
    group_starts = _find_group_starts(table)
    parts = []
    start = 0
    while (remaining_height := sum(heights[start:])) > max_height and start < len(heights) - 1:
        stops = [stop for stop in range(start + 1, len(heights)) if sum(heights[start:stop]) <= max_height]
        stops = [stop for stop in stops if stop in group_starts] or stops or [start + 1]
        target_height = remaining_height / (remaining_height // max(max_height, _ROW_HEIGHT) + 1)
        errors = {stop: abs(sum(heights[start:stop]) - target_height) for stop in stops}
        parts.append(range(start, min(errors, key=errors.__getitem__)))
        start = parts[-1].stop
    return [*parts, range(start, len(heights))]


def _render_tabular(table: Table, columns: Sequence[_Column], rows: range, width: float) -> list[str]:
    specification = "".join(_render_column_type(table, column, width) for column in columns)
    if _sum_widths([column.width for column in columns]) > 0.55 * width:
        environment = "tabular*"
        arguments = rf"{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{specification}@{{}}}}"
        gap = _COLUMN_GAP
    else:  # Stretched to the full width, the rows of a narrow table would be hard to follow.
        environment = "tabular"
        arguments = f"{{@{{}}{specification}@{{}}}}"
        gap = min(2.0, 0.45 * width / len(columns))
    lines = [
        rf"\setlength{{\tabcolsep}}{{{gap / 2:.2f}em}}\renewcommand{{\arraystretch}}{{{_ROW_STRETCH}}}%",
        rf"\begin{{{environment}}}{arguments}",
        r"\toprule",
        *_render_header(columns),
        r"\midrule",
    ]
    best_cells = table.find_best_cells()
    group_starts = _find_group_starts(table)
    for row_index in rows:
        if row_index in group_starts and row_index != rows.start:
            lines.append(r"\midrule[0.2pt]")
        cells = []
        for column in columns:
            source = escape_text(_format_cell(table, table.rows[row_index][column.index], column.index))
            if group_starts and row_index != rows.start and table.is_repeated_group(row_index, column.index):
                source = ""
            elif (row_index, column.index) in best_cells:
                source = rf"\textbf{{{source}}}"
            cells.append(source)
        lines.append(_render_row(cells))
    lines += [r"\bottomrule", rf"\end{{{environment}}}%"]
    if width > _PAGE_WIDTH:  # Set the table at its own width if the page is narrower, and scale it to the page.
        widening = rf"\ifdim\linewidth<{width:.2f}em \setlength{{\linewidth}}{{{width:.2f}em}}\fi"
        lines = [rf"\resizebox{{\linewidth}}{{!}}{{{widening}%", *lines, "}%"]
    return [*lines, r"\par"]


def _format_cell(table: Table, cell: str, column_index: int) -> str:
    """In a numeric column, replace the hyphen of a negative number with a minus sign."""
    return cell if column_index < table.label_column_count else re.sub(r"(?<!\S)-(?=\d)", "\N{MINUS SIGN}", cell)


def _render_column_type(table: Table, column: _Column, width: float) -> str:
    is_label = column.index < table.label_column_count
    if not column.is_wrapped:
        return "l" if is_label else "r"
    alignment = r"\raggedright" if is_label else r"\raggedleft"
    return rf">{{{alignment}\arraybackslash}}p{{{column.width / width - 0.001:.3f}\linewidth}}"


def _render_header(columns: Sequence[_Column]) -> list[str]:
    """Return the spanners with their rules, and then one row for each header line, aligned at the bottom."""
    lines = []
    if any(column.spanner for column in columns):
        cells = []
        rules = []
        stop = 0
        for spanner, span in groupby(column.spanner for column in columns):
            count = len(list(span))
            stop += count
            if spanner:
                is_last = stop == len(columns)
                cells.append(rf"\multicolumn{{{count}}}{{{'c@{}' if is_last else 'c'}}}{{{escape_text(spanner)}}}")
                rules.append(rf"\cmidrule({'l' if is_last else 'lr'}){{{stop - count + 1}-{stop}}}")
            else:
                cells += [""] * count
        lines += [_render_row(cells), "".join(rules)]
    headers = [column.wrap_header() for column in columns]
    for offset in range(max(map(len, headers)), 0, -1):
        lines.append(_render_row([escape_text(header[-offset]) if offset <= len(header) else "" for header in headers]))
    return lines


def _render_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
