"""A table as booktabs LaTeX, Markdown and CSV. Users' text stays text in each."""

import re
import unicodedata
from collections.abc import Iterable

from mfcn.reports.tables.table import Cell, Table, deviation_text
from mfcn.support.files import csv_text

LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # these would be read as arguments of the row break before them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "×": r"$\times$",
    "−": "$-$",
    "∞": r"$\infty$",
    "Δ": r"$\Delta$",
    "°": r"$^\circ$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "§": r"$\mathsection$",
    "¶": r"$\mathparagraph$",
    "↓": r"$\downarrow$",
    "±": r"$\pm$",
    "–": r"\textendash{}",
}
LATEX_LETTERS = set("ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿČčĚěŁłŃńŐőŒœŘřŚśŠšŰűŹźŻżŽž")
WIDE_CHARACTERS = 62  # more than fit one column of a journal page
PAGE_CHARACTERS, SMALL_TYPE_CHARACTERS = 104, 120
PAGE_LINES = 52


def code_point(char: str) -> str:
    return f"U+{ord(char):04X}"


def latex_text(text: str) -> str:
    chars = unicodedata.normalize("NFC", text)
    plain = (LATEX.get(c, c if " " <= c <= "~" or c in LATEX_LETTERS else code_point(c)) for c in chars)
    return re.sub("-(?=-)", "-{}", "".join(plain))


def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", re.sub(r"[\r\n]", " ", text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _latex_cell(cell: Cell) -> str:
    text = ("{}", r"\textbf{{{}}}", r"\underline{{{}}}")[cell.rank].format(latex_text(cell.text))
    text += latex_text(deviation_text(cell))
    return text + (rf"\textsuperscript{{{latex_text(cell.marks)}}}" if cell.marks else "")


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _on_two_lines(title: str) -> str:
    first, space, last = title.rpartition(" ")
    return rf"\shortstack{{{latex_text(first)}\\{latex_text(last)}}}" if space else latex_text(title)


def _latex_heading(table: Table, is_crowded: bool) -> list[str]:
    lines, start = [], 1
    if table.spans:
        lines.append(_latex_row(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(over)}}}" for over, span in table.spans))
    for over, span in table.spans:
        lines += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] if over else []
        start += span
    written = _on_two_lines if is_crowded else latex_text
    return [*lines, _latex_row(written(column.title) for column in table.columns)]


def _latex_pages(table: Table) -> list[list[str]]:
    """The body in parts that fit a page, since LaTeX would let a longer one run off it."""
    pages: list[list[str]] = [[]]
    for group in table.groups:
        title = _latex_row([rf"\multicolumn{{{len(table.columns)}}}{{l}}{{\textit{{{latex_text(group.title)}}}}}"])
        for start in range(0, len(group.rows), PAGE_LINES):
            rows = [_latex_row(map(_latex_cell, row)) for row in group.rows[start : start + PAGE_LINES]]
            if pages[-1] and len(pages[-1]) + len(rows) > PAGE_LINES:
                pages.append([])
            pages[-1] += [r"\midrule", *([title] if group.title else []), *rows]
    return pages


def to_latex(table: Table) -> str:
    lengths = [[len(cell.text + deviation_text(cell)) for cell in row] for row in table.rows]
    widths = [max(len(column.title), *(row[i] for row in lengths)) for i, column in enumerate(table.columns)]
    total = sum(widths) + 2 * len(widths)
    wraps = [width > 24 and total > PAGE_CHARACTERS for width in widths]
    fixed = total - sum(width for width, is_wrapped in zip(widths, wraps, strict=True) if is_wrapped)
    share = max(1 - fixed / PAGE_CHARACTERS, 0.2) / max(sum(wraps), 1)
    kinds = "".join(
        "r" if is_numeric else rf"p{{{share:.2f}\linewidth}}" if is_wrapped else "l"
        for is_numeric, is_wrapped in zip(table.numeric, wraps, strict=True)
    )
    environment = "table*" if total > WIDE_CHARACTERS else "table"
    is_crowded = fixed + sum(wraps) * share * PAGE_CHARACTERS > SMALL_TYPE_CHARACTERS
    size = r"\scriptsize" if is_crowded else r"\footnotesize"
    caption = " ".join([f"{table.title}.", table.caption, *table.all_notes])
    named = [rf"\caption{{{latex_text(caption)}}}", rf"\label{{tab:{table.name}}}"]
    lines = [r"% Needs \usepackage{booktabs}"]
    for page, body in enumerate(_latex_pages(table)):
        lines += [
            rf"\begin{{{environment}}}[tp]",
            rf"\centering{size}\setlength{{\tabcolsep}}{{{3 if total > PAGE_CHARACTERS else 4}pt}}",
            *([r"\addtocounter{table}{-1}", r"\caption{Continued.}"] if page else named),
            rf"\begin{{tabular}}{{{kinds}}}",
            *(r"\toprule", *_latex_heading(table, is_crowded), *body, r"\bottomrule"),
            r"\end{tabular}",
            rf"\end{{{environment}}}",
        ]
    return "\n".join([*lines, ""])


def latex_document(tables: Iterable[Table]) -> str:
    inputs = "".join(f"\\input{{{table.name}}}\\clearpage\n" for table in tables)
    preamble = "\\documentclass{article}\n\\usepackage[margin=15mm]{geometry}\n\\usepackage{booktabs}\n"
    return f"{preamble}\\begin{{document}}\n{inputs}\\end{{document}}\n"


def _headings(table: Table) -> list[str]:
    lead = [table.group_heading] if table.groups[0].title else []
    return lead + [f"{column.over} {column.title}".strip() for column in table.columns]


def _with_deviations(table: Table) -> list[int]:
    return sorted({index for row in table.rows for index, cell in enumerate(row) if cell.deviation})


def flat_headings(table: Table) -> list[str]:
    """Of `flat_rows`."""
    headings = _headings(table)
    return headings + [f"{headings[index - len(table.columns)]} deviation" for index in _with_deviations(table)]


def to_markdown(table: Table) -> str:
    has_groups = bool(table.groups[0].title)
    rule = ["---"] * has_groups + ["---:" if is_numeric else "---" for is_numeric in table.numeric]
    rows = [[markdown_text(heading) for heading in _headings(table)], rule]
    for group in table.groups:
        for index, row in enumerate(group.rows):
            texts = (("{}", "**{}**", "*{}*")[cell.rank].format(markdown_text(cell.text)) for cell in row)
            cells = [text + deviation_text(cell) + cell.marks for text, cell in zip(texts, row, strict=True)]
            rows.append([markdown_text(group.title) if index == 0 else ""] * has_groups + cells)
    caption = markdown_text(table.caption.replace("underlined", "in italics"))
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = [markdown_text(note).replace("+", "\\+", note.startswith("+")) for note in table.all_notes]
    return "\n\n".join([f"**{markdown_text(table.title)}.** {caption}", grid, *notes]) + "\n"


def flat_rows(table: Table) -> list[list[object]]:
    """Numbers at full precision, with deviations over seeds in columns of their own at the end."""
    seeded = _with_deviations(table)
    return [
        [*filter(None, [group.title])]
        + [cell.text + "+" * ("+" in cell.marks) if cell.value is None else cell.value for cell in row]
        + [deviation and deviation.value for deviation in (row[index].deviation for index in seeded)]
        for group in table.groups
        for row in group.rows
    ]


def to_csv(table: Table) -> str:
    """The caption is a last column, so that the file stays one plain table."""
    caption = " ".join([table.caption, *table.notes])
    rows = [[*row, "" if index else caption] for index, row in enumerate(flat_rows(table))]
    return csv_text([[*flat_headings(table), "Caption"], *rows])
