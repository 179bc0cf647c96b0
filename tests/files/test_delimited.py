import re

import pytest

from tests.files.files import roles, send
from tests.servers import ok, refused

CLEAN = "id,town,size,rooms,kind\n007,Málaga,61.5,3,flat\n8,Zürich,,12,house\nNA,Málaga,1250.25,-1,flat\n"
POINTS = [
    {"id": "007", "label": "flat", "features": {"town": "Málaga", "size": 61.5, "rooms": 3}},
    {"id": "8", "label": "house", "features": {"town": "Zürich", "size": None, "rooms": 12}},
    {"id": "NA", "label": "flat", "features": {"town": "Málaga", "size": 1250.25, "rooms": -1}},
]
SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title": "Homes for sale, May\n\n" + CLEAN,
    "notes above tabs": "# Exported: May\n# Source: survey\n" + CLEAN.replace(",", "\t"),
    "padded title with decimal commas": "Homes, May;;;;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "padded title": "Homes for sale,,,,\nRows,3,,,\n,,,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("house\n", "house\n\n,,,,\n  \n") + ",,,,\n\n",
    "NA": CLEAN.replace(",,", ",NA,"),
    "stray spaces": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("id,", "ID,").replace("kind", "Kind"),
    "decomposed accent": CLEAN.replace("á", "a\u0301", 1),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_files_as_people_save_them_give_the_clean_result(fresh, content):
    ok(send(fresh, content, label="kind"))
    assert fresh.all_points() == POINTS


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("a,b\n1,2\n\n3,oops\n5,6\n", {}, ["line 4", "'b'", "'oops'", "categories"]),
        ('a,b\n"two\nlines",2\nx,4\ny,1e39\n', {}, ["line 5", "'b'", "finite"]),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", {}, ["line 3", "3 cells", "expected 2"]),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, ["line 3", "2 cells", "expected 3"]),
        ("a,b\nx,1,2\ny,3,4\nz,5,6\n", {}, ["line 2", "3 cells", "expected 2"]),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', {}, ["line 3", "quote"]),
        ("a;b\n1,234;1\n2,500;2\n", {}, ["line 2", "'a'", "'1,234'", "decimal="]),
        ("a;b\n1,5;1.234\n2,25;2.500\n", {}, ["line 2", "'b'", "'1.234'", "decimal"]),
        ("1,5;2,5\n1,25;3,5\n", {}, ["line 1", "delimiter"]),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, ["line 1", "encoding="]),
        ("id,a\n7,1\n8,2\n7,3\n", {}, ["line 4", "line 2", "same id"]),
        ("id,a\n7,1\n,2\n", {}, ["line 3", "'id'", "no value"]),
        ("a,b\n1,2\n3,\n", {"missing": "reject"}, ["line 3", "'b'", "median"]),
        ("a,species\n1,x\n", {"label": "specis"}, ["label", "did you mean 'species'"]),
        ("a,b\n1,x\n", {"target": "b"}, ["'b'", "label"]),
        ("a,a\n1,2\n", {}, ["2 columns are named 'a'"]),
        ("a,b\n1,2\n", {"label": "b", "ignore": "b"}, ["ignore", "label"]),
        ("a,b\n", {}, ["no rows"]),
        ("", {}, ["empty"]),
        ("a,b\n1,2\n", {"encoding": "rot13"}, ["encoding", "rot13"]),
        ("a,b\n1,é\n".encode("cp1252"), {"encoding": "utf-8"}, ["line 2", "encoding="]),
        ("a,b\n1,2\n", {"colour": "red"}, ["colour"]),
    ],
)
def test_a_wrong_or_ambiguous_file_is_refused_by_line_and_column(fresh, content, options, words):
    response = send(fresh, content, **options)
    assert response.status_code in (400, 422)
    detail = refused(response, response.status_code)
    assert [word for word in words if word not in detail] == [], detail
    refused(fresh.http.get(fresh.path), 404)


@pytest.mark.parametrize("text", ["\u22121.5", "55 ℃, 3 µm", "Тапу", "疽沪", "✅", "\x1b[1mé", "coding: cp1252 é"])
def test_utf_8_is_never_taken_for_another_encoding(fresh, text):
    ok(send(fresh, f'x,label\n1,"{text}"\n'))
    assert fresh.get()["classes"] == [text]


def test_a_row_of_totals_is_kept_with_a_warning(fresh):
    reply = ok(send(fresh, "id,x\na,1\nb,2\nTotal,3\n"))
    assert (reply["imported"], "'Total'" in reply["warnings"][0]) == (3, True)


def test_a_fault_far_down_the_file_is_found(fresh):
    rows = "".join(f"{row},{row % 7}\n" for row in range(40_000))
    assert "line 40002, column 'b'" in refused(send(fresh, f"a,b\n{rows}1,seven\n"))
    assert "line 40002: has 1 cells" in refused(send(fresh, f"a,b\n{rows}total\n"))


def test_options_settle_what_is_ambiguous(fresh):
    content = "made by,hand\nnotes,none\nzip|n|where\n10115|1,234|NA\n20095|-|EU\n"
    options = {"skip": 2, "delimiter": "|", "decimal": ",", "na": "-", "categories": "zip", "label": "3"}
    assert ok(send(fresh, content, **options))["warnings"] == []
    assert fresh.all_points() == [
        {"id": 0, "label": "NA", "features": {"zip": 10115, "n": 1.234}},
        {"id": 1, "label": "EU", "features": {"zip": 20095, "n": None}},
    ]


@pytest.mark.parametrize("options", [{"target": "3"}, {"target": "column3", "header": "false"}])
def test_a_file_without_a_header_keeps_its_first_row(fresh, options):
    reply = ok(send(fresh, "7,0.27,6\n6.3,0.3,5\n", **options))
    assert ("header=true" in "".join(reply["warnings"])) == ("header" not in options)
    assert fresh.get("points/0") == {"id": 0, "target": 6, "features": {"column1": 7, "column2": 0.27}}


def test_numbers_can_be_column_names(fresh):
    reply = ok(send(fresh, "Letter,1,2\nT,2,8\nI,5,12\n", label="letter"))
    assert (roles(reply), reply["imported"]) == ({"Letter": "label", "1": "feature", "2": "feature"}, 2)


def test_metadata_keeps_its_types_and_codes_stay_text(fresh):
    content = "x,zip,n,price,sold,note,big,label\n"
    content += '1,00501,3,2.5,TRUE,"a, ""b""\nc",9223372036854775808,1\n2,10115,,3,false,,1,2\n'
    ok(send(fresh, content, metadata=["zip,n", "price,sold,note,big"]))
    first, second = fresh.all_points()
    note, big = 'a, "b"\nc', "9223372036854775808"
    assert first["metadata"] == {"zip": "00501", "n": 3, "price": 2.5, "sold": True, "note": note, "big": big}
    assert second["metadata"] == {"zip": "10115", "price": 3, "sold": False, "big": "1"}
    assert fresh.get()["classes"] == [1, 2]


def test_warnings_name_what_will_spoil_predictions(fresh):
    rows = "".join(f"{100 + n},user{n},{n % 3},${n % 2}.50,,{['Red', 'red', 'NA'][n % 3]}\n" for n in range(12))
    warnings = "\n".join(ok(send(fresh, "serial,who,x,price,blank,label\n" + rows))["warnings"])
    for words in ("'serial' looks like an id", "'who' looks like an id", "4 rows have no label", "'Red' and 'red'"):
        assert words in warnings
    assert "'price' became a category" in warnings
    assert "'blank' has no values" in warnings
    assert "'x'" not in warnings


def test_more_rows_are_matched_to_the_features_by_name(fresh):
    ok(send(fresh, "body_mass,zip,label\n1,007,a\n"))
    ok(send(fresh, "LABEL,Zip,Body Mass\n2,10115,3\n", mode="append"))
    assert fresh.get("points/1") == {"id": 1, "label": "2", "features": {"body_mass": 3, "zip": 10115}}
    assert "'extra' is not a feature" in refused(send(fresh, "body_mass,zip,extra\n1,2,3\n", mode="append"))
    assert "did you mean 'bodymas'" in refused(send(fresh, "bodymas,zip\n1,2\n", mode="append"))


def test_preview_changes_nothing(fresh):
    reply = ok(send(fresh, CLEAN, preview=True, label="kind"))
    assert [column["type"] for column in reply["columns"]] == ["text", "text", "number", "integer", "text"]
    assert (reply["total"], reply["rows"][1], reply["problem"]) == (3, ["8", "Zürich", None, 12, "house"], None)
    assert "line 3" in ok(send(fresh, "a,b\n1,2\n3,x\n4,5\n", preview=True))["problem"]
    refused(fresh.http.get(fresh.path), 404)
