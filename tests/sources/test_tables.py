"""Each table format against its own writer, and text as people save it."""

import csv
import datetime
import gzip

import numpy as np
import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from arrayfeed.errors import InputError
from arrayfeed.sources import open_source
from arrayfeed.sources.tables import sheet, workbook
from tests.sources.reading import assert_same, opened

DAYS = pandas.date_range("2021-03-10 06:30", periods=40, freq="36h")
SECONDS = (DAYS - pandas.Timestamp(0)).total_seconds().to_numpy()


def column(file, path, wanted="either", header=None):
    """Whole, and checked against a part of it."""
    with open_source(str(file), root="", allow_pickle=False, header=header) as source:
        array = source.select(path)[0].typed(wanted)
        values = array.read()
        assert (array.shape, array.dtype) == (values.shape, array.dtype)
        if len(values) > 2:
            assert_same(np.concatenate(list(array.slabs(0, 1, len(values) - 1))), values[1:-1])
        return values


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def frame(rng):
    real = np.round(rng.normal(size=40) * 10.0 ** rng.integers(-8, 8, 40), 6) + 0.0
    return pandas.DataFrame(
        {
            "when": DAYS,
            "count": rng.integers(-(10**9), 10**9, 40),
            "real": real,
            "gaps": np.where(np.arange(40) % 7, np.arange(40), np.nan),
            "flag": rng.random(40) < 0.5,
            "note": [f'né {n}, "so";\tand\nmore' for n in range(40)],
        }
    )


def with_xlwt(frame, path):
    page = (book := xlwt.Workbook()).add_sheet("data")
    dates = xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for row, values in enumerate([list(frame), *frame.astype(object).to_numpy().tolist()]):
        for number, value in enumerate(values):
            if value == value:
                page.write(row, number, value, *([dates] if row and not number else []))
    book.save(path)


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "a.CSV.gz": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16"),
    "excel.csv": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y %H:%M", index=False
    ),
    "r.csv": lambda frame, path: frame.to_csv(path, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1, index=False),
    "a.ods": lambda frame, path: frame.to_excel(path),
    "a.xls": with_xlwt,
    "a.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=7),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_what_its_writer_was_given(tmp_path, frame, name, monkeypatch):
    monkeypatch.setattr(sheet, "BLOCK_CELLS", 50)
    WRITERS[name](frame, path := tmp_path / name)
    for key in ("count", "real", "gaps", "flag", "note"):
        assert_same(column(path, key), frame[key].to_numpy())
    assert_same(column(path, "When"), SECONDS)
    assert_same(column(path, "count..gaps"), frame[["count", "real", "gaps"]].to_numpy())
    with opened(path) as source:
        assert {"dates (40,)", "text (40,)", "bool (40,)"} < {e.summary for e in source.outline()}


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ","}, {"fmt": "%14.6f"}, {"header": "a b c"}]
)
def test_numpys_text_files(tmp_path, rng, options):
    np.savetxt(path := tmp_path / "a.txt", values := rng.normal(size=(9, 3)).round(6), **options)
    assert_same(column(path, "a..c" if "header" in options else "0..2"), values)


CLEAN = "day,load,site\n2021-03-13,1250.75,a\n2021-04-02,-2,b\n2021-04-03,0.5,c\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n\r\n"),
        CLEAN.replace(",", " , ").encode("utf-8-sig"),
        CLEAN.replace("site", "Straße").replace("day,load", "DAY,Load").encode("cp1252"),
        "Loads, spring\nExported,2021-05-01\n\n" + CLEAN + ",,\n  \n",
        "Loads,,\n,,\n" + CLEAN,
        "sep=;\nday;load;site\n13.03.2021;1.250,75;a\n02.04.2021;-2;b\n03.04.2021;0,5;c\n",
        'day,load,site\n3/13/21,"1,250.75",a\n4/2/21,\u22122,b\n4/3/21,.5,c\n',
        "day|load|site\n13 Mar 2021|1\xa0250,75|a\n2 Apr 2021|-2|b\n3 Apr 2021|5E-01|c\n",
        "day\tload\n13-Mar-21\t+1250.75\nday\tload\n02-Apr-21\t-2.0\n03-Apr-21\t0.50\n",
    ],
)
def test_text_as_people_save_it(saved, content):
    assert column(saved(content), "load").tolist() == [1250.75, -2, 0.5]
    days = np.array(["2021-03-13", "2021-04-02", "2021-04-03"], "M8[s]")
    assert_same(column(saved(content), "day"), days.astype(float))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("03/04/2021,1\n03/05/2021,2", "line 2: 'a' is '03/04/2021', and no date shows if the day"),
        ("13/04/21,1\n14/04/21,2", "line 2: 'a' is '13/04/21', .* the day or the year"),
        ("03/04/2021,1\n13/04/2021,1\n\n04/14/2021,2", "line 5: 'a' is '04/14/2021', which is no"),
        ("2021-02-28,1\n2021-02-30,1", "line 3: 'a' is '2021-02-30', which is no date"),
        ('1,"two\nlines"\n2,x\nabout 3,y', "line 5: 'a' is 'about 3', which is not a plain number"),
        ("kW,\n1,x\n2,y", "line 2: 'a' is 'kW'"),
        ('"1,250",x\n3,y', "line 2: 'a' is '1,250', which may be a decimal or have a thousands"),
        ('2.5,x\n3.5,x\n"1.250,75",y', "line 4: 'a' is '1.250,75', but on line 2 it is '2.5'"),
        ("9007199254740993,x\n,y", "line 2: .* which a float may not hold"),
        ("1,x\n2,5,y\n3,z", "line 3: 3 cells under a header of 2. Put quotes"),
        ("1,x\n2,y\n3", "line 4: 1 cell under a header of 2"),
        ("1,x\n2,y\n3,Total", "line 4: a row of totals"),
        ("1,x\n3,y\n2,Mean\n1,SD", "line 4: a row of totals"),
        ("1,x\n2,y\n\n3,", "line 5: a row of totals, or a note"),
        ('1.250,"3,5"\n2.500,"4,5"', "line 2: 'a' is '1.250', which may be a decimal"),
        ('1,x\n2,"y\n3,z', "on line 3 that is not valid CSV"),
    ],
)
def test_what_could_be_misread_is_named_with_its_line(saved, rows, message):
    with pytest.raises(InputError, match=message):
        column(saved(f"a,b\n{rows}\n"), "a")


def test_the_whole_column_decides_its_type_and_the_encoding(saved, monkeypatch):
    monkeypatch.setattr(sheet, "BLOCK_CELLS", 2**12)
    path = saved(("a,b,c\n" + "1,x,7\n" * 50_000 + "1.5,é,007\n").encode("cp1252"))
    assert column(path, "a")[-2:].tolist() == [1, 1.5]
    assert column(path, "b")[-1] == "é"
    assert column(path, "c")[-2:].tolist() == ["7", "007"]
    assert column(path, "c", "numbers")[-2:].tolist() == [7, 7]


def test_a_missing_value_in_a_lone_column_keeps_its_row(tmp_path):
    pandas.DataFrame({"a": [1, None, 3]}).to_csv(path := tmp_path / "a.csv", index=False)
    assert_same(column(path, "a"), [1, np.nan, 3])


@pytest.mark.parametrize(
    ("content", "path", "expected"),
    [
        ("5.1,3,a\n4.9,2,b\n", "0", [5.1, 4.9]),
        ("1,,,\n2,3,4,5\n6,7,8,9\n", "0", [1, 2, 6]),
        (",0,1\n0,7,8\n1,9,9\n", "0", [7, 9]),
        ("0,1\n7,8\n9,9\n", "0", [7, 9]),
        ("y,400,402\n1,7,8\n2,9,9\n", "400", [7, 9]),
        ("id,400,402,404,406,408,410\na,7,8,1,2,1,2\nb,9,9,1,2,1,2\n", "400", [7, 9]),
        ("77,31,52,18,90\n7,1.5,1,2,1\n9,2.5,2,1,3\n", "77", [7, 9]),
        ("land,2019,2020\na,7,1\nb,9,2\n", "2019", [7, 9]),
        ("0,1\n1,0\n0,1\n", "0", [1, 0]),
        ("cat\ndog\ncat\n", "0", ["cat", "dog", "cat"]),
        ("a,x\nb,Total\nc,Total\nd,x\n", "1", ["x", "Total", "Total", "x"]),
        ("Rate,100\nGain,2\n\n0,1.5\n1,2.5\n2,3\n", "1", [1.5, 2.5, 3]),
        ("Device,X1\nRate,100\n\nt,v\n0,1.5\n1,2.5\n2,3\n", "v", [1.5, 2.5, 3]),
        ("v,train\n7,train\n9,test\n", "v", [7, 9]),
        ("t,400,402\n\n1,7,8\n2,9,9\n", "400", [7, 9]),
        ("g,g,h\na,b,c\n7,1,1\n9,1,1\n", "a", [7, 9]),
    ],
)
def test_a_first_row_is_a_header_unless_it_looks_like_the_rest(saved, content, path, expected):
    assert column(saved(content), path).tolist() == expected


def test_header_overrules_how_it_looks(saved):
    with pytest.raises(InputError, match="add `header: true`"):
        column(path := saved("2020,2010\n1,2\n"), "2020")
    assert column(path, "2020", header=True).tolist() == [1]
    with pytest.raises(InputError, match="add `header: false`"):
        column(path := saved("cat\ndog\n"), "0")
    assert column(path, "0", header=False).tolist() == ["cat", "dog"]


def test_a_lone_column_that_is_unclear(saved):
    with pytest.raises(InputError, match="starts with a lone 0"):
        column(path := saved("0\n1\n0\n"), "0")
    assert [column(path, "0", header=h).tolist() for h in (True, False)] == [[1, 0], [0, 1, 0]]
    with pytest.raises(InputError, match=r"line 2: 2 cells under a header of 1.*decimal comma"):
        column(saved("y\n1,5\n2,5\n3,25\n"), "y")


def test_a_sheet_is_named_only_where_two_have_the_column(tmp_path):
    book = openpyxl.Workbook()
    for name, rows in {"one": [["a", "b"], [1, 1.234]], "two!": [["a", "c"], [2, "1,5"]]}.items():
        page = book.create_sheet(name)
        list(map(page.append, rows))
    book.save(path := tmp_path / "a.xlsx")
    assert [column(path, name)[0] for name in ("b", "c", "One!a", "two!!a")] == [1.234, 1.5, 1, 2]
    with pytest.raises(InputError, match="as in 'one!a'"):
        column(path, "a")


def test_merged_cells_fill_their_rows_and_errors_have_excels_row_numbers(tmp_path):
    page = (book := openpyxl.Workbook()).active
    for row in [[], [None, "Scores"], [None, "a", "b"], [None, 1, 7], [None, 2], [None, "x", 8]]:
        page.append(row)
    page.merge_cells("B2:C2"), page.merge_cells("C4:C5")
    book.save(path := tmp_path / "a.xlsx")
    assert column(path, "b").tolist() == [7, 7, 8]
    with pytest.raises(InputError, match="sheet Sheet, row 6: 'a' is 'x'"):
        column(path, "a")


def test_a_workbook_past_the_limit_is_refused(tmp_path, frame, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_BYTES", 1000)
    frame.to_excel(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="Save the sheet as CSV"):
        column(tmp_path / "a.xlsx", "real")


def test_parquets_own_types(tmp_path, rng):
    cube = rng.normal(size=(3, 2, 4)).astype("f4")
    table = {
        "small": pa.array([1, 2, 3], pa.uint8()),
        "some": pa.array([1, None, 3], pa.int32()),
        "kind": pa.array(["a", None, "a"]).dictionary_encode(),
        "obs.state": pa.array(cube.tolist(), pa.list_(pa.list_(pa.float32()))),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(cube),
        "audio": pa.array([{"rate": 8, "wave": [0.5] * n} for n in (1, 3, 2)]),
        "day": pa.array([datetime.date(1970, 1, n) for n in (1, 2, 3)]),
        "image": pa.array([b"\x89PNG"] * 3),
    }
    pq.write_table(pa.table(table), path := tmp_path / "a.parquet", row_group_size=2)
    assert_same(column(path, "small"), np.array([1, 2, 3], "u1"))
    assert_same(column(path, "some"), [1, np.nan, 3])
    assert_same(column(path, "kind"), ["a", "", "a"])
    assert_same(column(path, "obs.state"), cube)
    assert_same(column(path, "tensor"), cube)
    assert_same(column(path, "day"), [0.0, 86400, 172800])
    with opened(path) as source:
        waves = source.select("audio.wave")
        assert [waves[n].read().tolist() for n in (0, 2, 1)] == [[0.5], [0.5] * 2, [0.5] * 3]
        assert "unclear: holds binary" in [entry.summary for entry in source.outline()]


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.CSV.gz"])
def test_a_table_that_is_cut_short_is_the_files_fault(tmp_path, frame, name):
    WRITERS[name](frame, path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"damaged or truncated|cannot be read as a workbook"):
        column(path, "real")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("<!DOCTYPE html>", "HTML page"),
        (bytes(range(256)), "is not text"),
        (gzip.compress(b"a,b", mtime=0), "compressed with gzip|is not text"),
        ("", "has no rows"),
    ],
)
def test_what_is_no_table(saved, content, words):
    with pytest.raises(InputError, match=words):
        column(saved(content), "a")
