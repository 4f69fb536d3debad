"""Rows of one sheet of a workbook."""

import datetime
import logging
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from typing import IO
from xml.parsers import expat

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from vftui.core.errors import InputError, did_you_mean
from vftui.tasksets.dataset.config import SourceConfig
from vftui.tasksets.dataset.fields import Row
from vftui.tasksets.dataset.formats.percentages import percent_styles, percentages_as_text
from vftui.tasksets.dataset.formats.tables import (
    HEADER_WITHIN_ROWS,
    Record,
    fields_found,
    header_among,
    is_header,
    not_a_header,
    rows_under_columns,
    rows_under_header,
)

MAX_UNPACKED_BYTES = 256 << 20

_PARTS_READ = (".xml", ".rels", "mimetype")
_XLSX_ERROR = re.compile(rb"""(<(?:\w+:)?c\s[^<>]{0,200}?\bt=["'])e(?=["'])""")
_ODS_ERROR = b' office:string-value="" calcext:value-type="error"'

_XLSX_STYLES = "xl/styles.xml"
_ODS_CONTENT = "content.xml"

_Range = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of its first cell and of its last, counted from 0."""

log = logging.getLogger(__name__)


def workbook_rows(file: IO[bytes], name: str, config: SourceConfig) -> Iterator[Row]:
    try:
        with _open(file, name) as book:
            sheet = _chosen_sheet(book, name, config)
        merged = _merged_in_ods(file, sheet.name)
    except PasswordError:
        raise InputError(f"{name} is protected by a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a readable workbook: {error}. Save it again as .xlsx; "
            'if it is really text, set taskset.format = "csv".'
        ) from None
    records = _records(sheet, name, merged)
    top = list(islice(records, HEADER_WITHIN_ROWS))
    if not top:
        return iter(())
    if config.columns:
        return rows_under_columns(chain(top[header_among(top, config) :], records), config, "")
    header = max(top, key=lambda record: fields_found(record, config))
    if not is_header(header, config):
        raise not_a_header(header, config)
    return rows_under_header(chain(top[top.index(header) :], records), config, "")


def _open(file: IO[bytes], name: str) -> CalamineWorkbook:
    """Opens a workbook so that a cell such as #N/A or 25% keeps its text. The library would give "" or 0.25."""
    if file.read(2) != b"PK":
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        log.warning(
            "%s is in Excel's old format, where a cell such as #N/A is read as empty. Save it as .xlsx.", name
        )
        return book
    with zipfile.ZipFile(file) as packed, tempfile.TemporaryFile() as copy:
        parts = [part for part in packed.infolist() if part.filename.lower().endswith(_PARTS_READ)]
        # zipfile gives no more of a part than its declared size, so a false size cannot get past this.
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB. Save the sheet as CSV, which has no limit."
            )
        styles: dict[bytes, int] = {}
        for part in parts:
            if part.filename.lower() == _XLSX_STYLES:
                with packed.open(part) as content:
                    styles = percent_styles(content.read(part.file_size))
        with zipfile.ZipFile(copy, "w") as rewritten:
            for part in parts:
                with packed.open(part) as content:
                    xml = _errors_as_text(content.read(part.file_size))
                rewritten.writestr(part.filename, percentages_as_text(xml, styles))
        copy.seek(0)
        return CalamineWorkbook.from_filelike(copy)


def _errors_as_text(xml: bytes) -> bytes:
    if b't="e"' in xml or b"t='e'" in xml:
        xml = _XLSX_ERROR.sub(rb"\1str", xml)
    return xml.replace(_ODS_ERROR, b"")


def _chosen_sheet(book: CalamineWorkbook, name: str, config: SourceConfig) -> CalamineSheet:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if config.sheet:
        names = [sheet.name for sheet in sheets]
        for title in names:
            if title.strip().casefold() == config.sheet.strip().casefold():
                return book.get_sheet_by_name(title)
        raise InputError(
            f"{name} has no sheet '{config.sheet}'.{did_you_mean(config.sheet, names)} "
            f"Set taskset.sheet to one of: {', '.join(names)}."
        )
    filled: dict[str, list[Record]] = {}
    fitting: dict[str, CalamineSheet] = {}
    for title in (sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible):
        sheet = book.get_sheet_by_name(title)
        if top := list(islice(_records(sheet, name), HEADER_WITHIN_ROWS)):
            filled[title] = top
        if _has_the_columns(top, config):
            fitting[title] = sheet
    if len(fitting) == 1:
        return fitting.popitem()[1]
    if len(filled) == 1:
        return book.get_sheet_by_name(*filled)
    if not filled:
        raise InputError(f"{name} has no rows.")
    if not (fitting or config.columns):
        nearest = max(
            chain(*filled.values()), key=lambda record: (fields_found(record, config), record.width)
        )
        if nearest.width > 1 or fields_found(nearest, config):
            error = not_a_header(nearest, config)
            raise InputError(f"{error} No other sheet has every field. The sheets are: {', '.join(filled)}.")
    wanted = ", ".join(config.columns or config.required_fields)
    raise InputError(
        f"{name}: {'several sheets have' if fitting else 'no sheet has'} the columns {wanted}. "
        f"Set taskset.sheet to one of: {', '.join(fitting or filled)}."
    )


def _has_the_columns(top: list[Record], config: SourceConfig) -> bool:
    if config.columns:
        return any(record.width == len(config.columns) for record in top)
    return any(is_header(record, config) for record in top)


def _merged_in_ods(file: IO[bytes], title: str) -> list[_Range]:
    """The cells that are merged downwards in one sheet of an .ods file. The library finds only those of Excel."""
    file.seek(0)
    if file.read(2) != b"PK":
        return []
    with zipfile.ZipFile(file) as packed:
        xml = b""
        if _ODS_CONTENT in packed.namelist():
            with packed.open(_ODS_CONTENT) as content:
                xml = content.read(MAX_UNPACKED_BYTES)
    if b"number-rows-spanned" not in xml:
        return []
    ranges: list[_Range] = []
    sheet, row, next_row, column = "", 0, 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal sheet, row, next_row, column
        if tag == "table:table":
            sheet, next_row = attributes.get("table:name", ""), 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            if sheet == title and (height := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                ranges.append(((row, column), (row + height - 1, column)))
            column += int(attributes.get("table:number-columns-repeated", 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with suppress(expat.ExpatError, ValueError):  # The library is less strict, and has read the sheet.
        parser.Parse(xml, True)
    return ranges


def _records(sheet: CalamineSheet, name: str, ods_merged: Sequence[_Range] = ()) -> Iterator[Record]:
    """The rows that hold something. A cell that is merged down over several rows belongs to each of them."""
    if sheet.start is None:
        return
    merged = {
        (top, left - sheet.start[1]): bottom
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ods_merged
        if bottom > top
    }
    above: dict[int, tuple[int, str]] = {}
    for index, values in enumerate(sheet.iter_rows()):
        if values.count("") == len(values):
            continue
        cells = list(map(_cell_text, values))
        for column in range(len(cells) if merged else 0):
            if (index, column) in merged:
                above[column] = merged[index, column], cells[column]
            elif column in above and index <= above[column][0]:
                cells[column] = above[column][1]
        if any(map(str.strip, cells)):
            yield Record(f"{name} ({sheet.name}), row {index + 1}", cells)


def _cell_text(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        if value.is_integer() and abs(value) <= 2**53:
            return str(int(value))
        # A spreadsheet shows 15 digits. Those past them are the noise of its arithmetic.
        shown = f"{value:.15g}"
        return format(Decimal(shown), "f") if 1e-9 <= abs(value) < 1 else shown
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
