"""Rewrites a workbook's percent cells as text such as 25%, since python-calamine does not tell a cell's format."""

import re
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from xml.parsers import expat

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]{0,50}\]')
_NUMBER = rb"-?\d{0,30}\.?\d{1,30}(?:[eE][-+]?\d\d?)?"
_XLSX_CELL = re.compile(
    rb"""(?P<tag><(?:\w+:)?c)(?P<attributes>\s[^<>]{0,200}?\bs=["'](?P<style>\d+)["'][^<>/]{0,200})"""
    rb"(?P<between>>\s*+(?:<(?:\w+:)?f\b[^<>]*+>(?:[^<>]*+</(?:\w+:)?f>)?\s*+)?<(?:\w+:)?v>)(?P<value>%b)(?=<)"
    % _NUMBER
)
_XLSX_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_ODS_CELL = re.compile(
    rb'office:value-type="percentage" office:value="(?P<value>%b)"' % _NUMBER
    + rb"(?=[^<>]{0,500}>\s*<text:p>-?\d*(?:[.,](?P<decimals>\d+))?|)"
)
_MOST_TYPED_DIGITS = 8


def percent_styles(xml: bytes) -> dict[bytes, int]:
    """The number of each percent style in the styles of an .xlsx file, and the decimals that it shows."""
    formats = dict(_BUILT_IN_FORMATS)
    used: list[str] = []
    section = ""

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal section
        tag = tag.rpartition(":")[2]
        if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = tag
        elif (section, tag) == ("numFmts", "numFmt"):
            formats[attributes.get("numFmtId", "")] = _LITERAL.sub("", attributes.get("formatCode", ""))
        elif (section, tag) == ("cellXfs", "xf"):
            used.append(attributes.get("numFmtId", ""))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with suppress(expat.ExpatError):  # The library reports a workbook that cannot be read.
        parser.Parse(xml, True)
    codes = (formats.get(number, "").partition(";")[0] for number in used)
    return {
        b"%d" % style: len(re.findall("[0#?]", code.partition(".")[2]))
        for style, code in enumerate(codes)
        if "%" in code
    }


def percentages_as_text(xml: bytes, styles: dict[bytes, int]) -> bytes:
    """A part of an .xlsx or .ods file, with text in its percent cells. `styles` come from `percent_styles`."""

    def in_xlsx(cell: re.Match[bytes]) -> bytes:
        if cell["style"] not in styles or _XLSX_TYPE.findall(cell["attributes"]) not in ([], [b"n"]):
            return cell[0]
        attributes = _XLSX_TYPE.sub(b"", cell["attributes"]) + b' t="str"'
        return cell["tag"] + attributes + cell["between"] + _percentage(cell["value"], styles[cell["style"]])

    def in_ods(cell: re.Match[bytes]) -> bytes:
        text = _percentage(cell["value"], len(cell["decimals"] or b""))
        return b'office:value-type="string" office:string-value="%b"' % text

    return _XLSX_CELL.sub(in_xlsx, xml) if styles else _ODS_CELL.sub(in_ods, xml)


def _percentage(share: bytes, decimals: int) -> bytes:
    """A share as a percentage. One with endless digits, such as a third, is rounded as the sheet shows it."""
    value = Decimal(f"{float(share) * 100:.15g}")
    if len(value.as_tuple().digits) > _MOST_TYPED_DIGITS:
        value = value.scaleb(decimals).to_integral_value(ROUND_HALF_UP).scaleb(-decimals) or value
    return f"{value:f}%".encode()
