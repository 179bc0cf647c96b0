"""One sheet of a workbook, read by calamine. Its cells go on as text, so that they mean what they would in CSV."""

import zipfile
from collections.abc import Iterator
from itertools import islice

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from vicino.errors import ContentTypeError, InvalidError, quoted, unknown_name
from vicino.files.formats.header import Record, find_heading
from vicino.files.formats.table import TextTable
from vicino.files.source import Source, Upload
from vicino.json_values import json_value


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(json_value(cell))


def _sheet_name(workbook: CalamineWorkbook, upload: Upload) -> str:
    if given := upload.options.sheet:
        if given not in workbook.sheet_names:
            raise InvalidError(f"sheet: {unknown_name(given, workbook.sheet_names, 'sheet')}")
        return given
    wanted = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [sheet.name for sheet in workbook.sheets_metadata if (sheet.typ, sheet.visible) == wanted]
    if not names:
        raise InvalidError(f"the workbook shows no sheet; name one of {quoted(workbook.sheet_names)} with sheet")
    if len(names) > 1:
        upload.warnings.append(f"the sheet {quoted(names[0])} was read; for one of {quoted(names[1:])}, give sheet")
    return names[0]


def read_excel(upload: Upload) -> Source:
    try:
        if zipfile.is_zipfile(upload.file):
            with zipfile.ZipFile(upload.file) as archive:
                upload.check_expanded(sum(member.file_size for member in archive.infolist()))
        upload.file.seek(0)
        with CalamineWorkbook.from_filelike(upload.file) as workbook:
            sheet = workbook.get_sheet_by_name(_sheet_name(workbook, upload))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ContentTypeError(
            f"the file cannot be read as a workbook such as .xlsx ({str(error)[:200]}); "
            "unpack any other archive, and save the arrays of an .npz file as .npy"
        ) from None

    def records() -> Iterator[Record]:
        for number, row in islice(enumerate(sheet.iter_rows() if sheet.start else (), 1), upload.options.skip, None):
            cells = [_text(cell, upload.options.decimal or ".") for cell in row]
            if any(map(str.strip, cells)):
                yield Record(number, cells)

    return TextTable(upload, records, find_heading(records(), upload.options), None)
