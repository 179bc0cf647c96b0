"""Files that once imported with the wrong data, and no word of it."""

import base64
import csv
import datetime
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.files import parquet, roles, send, warned
from tests.servers import ok, refused

VECTORS = np.array([[0.5, -0.25, 3], [1.5, 2, -1e-3]], np.float32)


def column_of(dataset, part, name):
    return [point.get(part, {}).get(name) for point in dataset.all_points()]


@pytest.mark.parametrize(
    "titles", [['"Blue moon', "plain", 'single 7"', "last"], ['"Hi" she said', "plain", '"never closed', "last"]]
)
def test_a_plain_quote_between_tabs_swallows_no_rows(fresh, titles):
    content = "id\ttitle\tx\n" + "".join(f"{row}\t{title}\t{row}\n" for row, title in enumerate(titles))
    assert warned(ok(send(fresh, content, metadata="title")), "plain text", "4 rows", 'quote="')
    assert (column_of(fresh, "metadata", "title"), column_of(fresh, "features", "x")) == (titles, [0, 1, 2, 3])


@pytest.mark.parametrize(("titles", "both_fit"), [(['a "b"', "c"], True), (['a "b"', "c\td", "e\nf"], False)])
def test_tabs_with_quotes_by_pandas_still_read(fresh, titles, both_fit):
    content = pd.DataFrame({"title": titles, "x": 1}).to_csv(sep="\t", index=False)
    assert warned(ok(send(fresh, content, metadata="title")), "quote=none") == both_fit
    assert column_of(fresh, "metadata", "title") == titles


def test_quotes_in_csv_enclose_cells_unless_the_option_says_otherwise(unborn):
    content = 'title,x\n"Blue moon,1\nplain,2\nsingle 7",3\n'
    assert warned(ok(send(unborn(), content, metadata="title")), "quote=none for 3 rows")
    assert ok(send(unborn(), content, metadata="title", quote="none"))["imported"] == 3
    ok(send(single := unborn(), "label,x\n'a, b' ,1\n", quote="'"))
    assert single.get()["classes"] == ["a, b"]


@pytest.mark.parametrize("line_end", ["\r\n", "\n", "\r"])
def test_a_line_end_within_a_cell_stays_as_written(fresh, line_end):
    ok(send(fresh, f'note,x\r\n"two{line_end}  {line_end}lines",1\r\n', metadata="note"))
    assert column_of(fresh, "metadata", "note") == [f"two{line_end}  {line_end}lines"]


def saved_by_numpy(**options):
    np.savetxt(text := io.StringIO(), [[1.5, 12.5, 0], [12.5, 3.5, 12], [3.5, 1.5, 0]], **options)
    return text.getvalue()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1.5 12.5 0\n12.5 3.5 12\n3.5 1.5 0\n", {}),
        (" 1.5   12.5   0 \r\n12.5    3.5  12 \r\n\r\n 3.5    1.5   0", {}),
        ("x y z\n1.5 \t12.5\t0\n12.5 3.5\t\t12\n3.5 1.5 0\n", {"delimiter": "whitespace"}),
        (saved_by_numpy(), {}),
        (saved_by_numpy(header="x y z"), {}),
    ],
)
def test_a_whitespace_table_has_number_columns(fresh, content, options):
    ok(send(fresh, content, label="3", **options))
    found = [(*point["features"].values(), point["label"]) for point in fresh.all_points()]
    assert found == [(1.5, 12.5, 0), (12.5, 3.5, 12), (3.5, 1.5, 0)]


@pytest.mark.parametrize("content", ["x y\n1 5\n# 9 9\n4 2\n", "# x y\n# 9 9\n1 5\n4 2\n"])
def test_a_row_that_was_commented_out_is_not_data(fresh, content):
    assert "has 3 cells, from '#' on" in refused(send(fresh, content))


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_ids_that_pandas_saved_as_a_range_are_kept(fresh, write):
    ids = range(100, 40_100, 2)
    write(pd.DataFrame({"x": np.array(ids) / 4}, pd.RangeIndex.from_range(ids, name="id")), file := io.BytesIO())
    ok(send(fresh, file.getvalue()))
    assert [(point["id"], point["features"]["x"]) for point in fresh.all_points()] == [(n, n / 4) for n in ids]


def test_no_level_of_an_unnamed_index_is_a_feature(fresh):
    reply = ok(send(fresh, pd.DataFrame({"x": [1.5, 2.5]}, [["a", "b"], [7, 3]]).to_csv()))
    assert roles(reply) == {"column1": "metadata", "column2": "ignored", "x": "feature"}


def test_a_pair_that_takes_the_place_of_the_features_is_pointed_out(unborn):
    content = 'rooms,place\n3,"(47.1, 8.2)"\n5,"(46.1, 7.2)"\n'
    assert warned(ok(send(unborn(), content)), "'place' was taken as the whole vector", "['rooms']", "metadata")
    assert roles(ok(send(unborn(), content, metadata="place"))) == {"rooms": "feature", "place": "metadata"}
    assert ok(send(unborn(), content.replace("place", "embedding")))["warnings"] == []


@pytest.mark.parametrize("day", ["17/05/2024", "17.05.2024", "5/17/24 9:30 PM"])
def test_dates_that_become_a_category_are_pointed_out(fresh, day):
    assert warned(ok(send(fresh, f"day,x\n{day},1\n{day},2\n")), "'day' became a category", "ISO")


def test_a_single_column_of_phrases_is_not_split(fresh):
    assert roles(ok(send(fresh, "street\n12 High Street\n7 Low Road\n"))) == {"street": "category"}


SPELLINGS = {
    "NumPy": str,
    "repr": repr,
    "list of scalars": lambda row: str(list(row)),
    "JSON": lambda row: json.dumps(row.tolist()),
    "PostgreSQL": lambda row: "{" + ",".join(map(str, row)) + "}",
    "tuple": lambda row: str(tuple(row.tolist())),
    "bare": lambda row: " ".join(map(str, row)),
    "base64": lambda row: base64.b64encode(row.tobytes()).decode(),
}


def as_csv(**columns):
    csv.writer(text := io.StringIO()).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def as_json_lines(**columns):
    return pd.DataFrame(columns).to_json(orient="records", lines=True)


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_vector_written_as_text_is_a_vector_in_every_format(fresh, spell):
    for write in (as_csv, as_json_lines, parquet):
        reply = ok(send(fresh, write(id=["a", "b"], embedding=[spell(row) for row in VECTORS])))
        assert roles(reply) == {"id": "id", "embedding": "vector"}
        assert np.array_equal(np.float32([point["vector"] for point in fresh.all_points()]), VECTORS)


def test_a_vector_that_numpy_cut_short_is_refused_as_such(fresh):
    detail = refused(send(fresh, as_csv(id=["a"], embedding=[str(np.linspace(0, 1, 2_000))])))
    assert ("line 2" in detail, "cut short" in detail) == (True, True)


def test_words_and_codes_are_not_taken_for_vectors(fresh):
    content = as_csv(a=["Mediterraneanism"], b=["9f86d081884c7d659a2feaa0c55ad015" * 4], c=["030 123 456"], d=["(1)"])
    assert set(roles(ok(send(fresh, content))).values()) == {"category"}


FRAME = pd.DataFrame({"x": [1.5, 3.5, 5.5], "label": list("aab")}, index=[4, 0, 9])


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv(),
        pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
        FRAME.to_parquet(),
        '"x"\t"label"\n"r1"\t1.5\t"a"\n"r2"\t3.5\t"a"\n"r3"\t5.5\t"b"\n',
        '"x" "label"\n"1" 1.5 "a"\n"2" 3.5 "a"\n"3" 5.5 "b"\n',
    ],
    ids=["pandas", "pandas twice", "Parquet", "R with tabs", "R"],
)
def test_row_names_are_no_feature_and_the_reply_says_so(fresh, content):
    assert warned(ok(send(fresh, content)), "row names", "id=")
    assert [(point["features"], point["label"]) for point in fresh.all_points()] == [
        ({"x": x}, label) for x, label in FRAME.to_numpy()
    ]


def test_the_first_row_of_a_table_of_words_is_never_lost_silently(unborn):
    reply = ok(send(unborn(), "red,round,apple\ngreen,round,apple\nyellow,long,banana\nred,round,apple\n", label="3"))
    assert (reply["imported"], warned(reply, "header=true")) == (4, True)
    reply = ok(send(unborn(), "red,round,apple\nyellow,long,banana\n", label="3"))
    assert (reply["imported"], warned(reply, "header=false")) == (1, True)
    assert ok(send(unborn(), "colour,shape,fruit\nred,round,apple\n", label="fruit"))["warnings"] == []


def test_a_point_that_may_separate_thousands_gets_a_warning(fresh):
    assert warned(ok(send(fresh, "size;price\n61;950\n80;2.251\n")), "line 3", "'2.251'", "decimal=,")
    assert ok(send(fresh, "size;price\n6.5;950\n80;2.251\n", mode="replace"))["warnings"] == []


@pytest.mark.parametrize(
    ("decimal", "cells"), [(",", ["950", "2.251", "1 234 567,5"]), (".", ["950", "2,251", "1'234'567.5"])]
)
def test_with_the_decimal_mark_given_thousands_may_be_separated(fresh, decimal, cells):
    ok(send(fresh, "size;price\n" + "".join(f"1;{cell}\n" for cell in cells), decimal=decimal))
    assert column_of(fresh, "features", "price") == [950, 2251, 1234567.5]


@pytest.mark.parametrize(
    "cells", [("950.5", "2,251", "1,234.5"), ("950,5", "2.251", "1.234,5"), ("950,5", "2\xa0251", "1\xa0234,5")]
)
def test_a_number_with_both_marks_shows_how_the_others_are_written(fresh, cells):
    assert warned(ok(send(fresh, as_csv(size=[1, 1, 1], price=cells))), "decimal")
    assert column_of(fresh, "features", "price") == [950.5, 2251, 1234.5]


def test_the_option_that_a_refusal_names_works_for_json_too(fresh):
    content = as_json_lines(x=[1, "n/a", 3])
    assert "the option na," in refused(send(fresh, content))
    ok(send(fresh, content, na="n/a"))
    assert column_of(fresh, "features", "x") == [1, None, 3]


def test_a_category_is_the_same_value_whatever_stands_beside_it(fresh):
    ok(send(fresh, "size,x\n1.0,1\n1.5,2\n", categories="size"))
    ok(send(fresh, "size,x\n1.0,3\n", mode="append"))
    assert column_of(fresh, "features", "size") == ["1.0", "1.5", "1.0"]


def test_nan_in_json_is_a_missing_value(fresh):
    ok(send(fresh, json.dumps({"score": np.nan, "deep": {"a": np.nan}, "word": "NaN", "vector": [1, 2]})))
    assert fresh.get("points/0")["metadata"] == {"deep": {"a": None}, "word": "NaN"}


def test_an_id_beyond_64_bits_is_text_in_every_format(fresh):
    ids = [13570027672830659001, 13570027672830659002]
    for write in (as_csv, as_json_lines, parquet):
        ok(send(fresh, write(id=np.array(ids, np.uint64), x=[1, 2])))
        assert [point["id"] for point in fresh.all_points()] == list(map(str, ids))


def test_long_integers_in_metadata_are_kept_apart_or_refused(fresh):
    long = -(10**23) - 1
    for content in (
        json.dumps({"vector": [1], "n": long}),
        as_csv(vector=["[1]"], metadata=[json.dumps({"n": long})]),
        parquet(vector=[[1.0]], n=[Decimal(long)]),
    ):
        assert "64 bits" in refused(send(fresh, content))
        assert "64 bits" in ok(send(fresh, content, preview=True))["problem"]
    ok(send(fresh, as_csv(x=[1, 2], n=[long, long - 1]), metadata="n"))
    assert column_of(fresh, "metadata", "n") == [str(long), str(long - 1)]


def test_parquet_decimals_become_the_nearest_float(fresh):
    prices = [Decimal(cents).scaleb(-2) for cents in range(1_900, 2_001)]
    ok(
        send(
            fresh,
            parquet(x=prices, price=prices, nested=[[price] for price in prices]),
            metadata="price,nested",
            features="x",
        )
    )
    assert column_of(fresh, "features", "x") == column_of(fresh, "metadata", "price") == list(map(float, prices))
    assert json.dumps(fresh.get("points/100")["metadata"]) == '{"price": 20, "nested": [20]}'


def test_parquet_times_are_right_to_the_nanosecond_and_the_year_9999(fresh):
    """.ci/check-wheel reads nanoseconds too, where pandas is absent."""
    moment, zoned = 1_709_629_200_000_000_001, pa.timestamp("ns", "+01:00")
    content = parquet(
        vector=[[1.0]],
        when=pa.array([moment - 1], pa.timestamp("ns")),
        log=pa.array([[{"at": moment}]], pa.list_(pa.struct({"at": zoned}))),
        hour=pa.array([1], pa.time64("ns")),
    )
    ok(send(fresh, content))
    log = [{"at": "2024-03-05T10:00:00.000000001+01:00"}]
    assert fresh.get("points/0")["metadata"] == {
        "when": "2024-03-05T09:00:00",
        "log": log,
        "hour": "00:00:00.000000001",
    }
    table = pa.table({"vector": [[1.0]], "until": [datetime.datetime(9999, 12, 31)]})
    pq.write_table(table, spark := io.BytesIO(), use_deprecated_int96_timestamps=True, store_schema=False)
    ok(send(fresh, spark.getvalue(), mode="replace"))
    assert column_of(fresh, "metadata", "until") == ["9999-12-31T00:00:00"]
