import numpy as np
import pandas
import pytest

from arrayfeed import ArrayfeedError
from arrayfeed.config.feature import From
from arrayfeed.inputs.files import InputFile
from arrayfeed.inputs.label_table import LabelTable

CLEAN = "id,score\n007,1.5\n010,-2\n"


@pytest.fixture
def read(tmp_path):
    def values(content, names=("007.npy", "010.npy"), wanted="either", header=True):
        path = tmp_path / "labels.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        files = [InputFile(f"/data/{name}", "/data", 0, "", "") for name in names]
        key, value = ("id", "score") if header else "01"
        table = LabelTable(From(table=path, key=key, value=value, header=header and None))
        return table.values_for(files, wanted).tolist()

    return values


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "id;score\n007;1,5\n010;-2\n",
        "id,score\n007,\uff11\uff0e\uff15\n010,-2\0\n",
        "sep=;\nid;score\n007;1.5\n010;-2\n",
        "Scores, March\n\n" + CLEAN,
        "id,score\n\n007,1.5\n,\n010,-2\n,,\nTotal,-0.5\n",
        ' ID , Score \n 007 , "1.5"\n010, \u22122\n',
        "id,score,by\n007,1.5,Zoë\n010,-2\n".encode("cp1252"),
        "Author,Jane\nid,score\n007,1.5\n010,-2\n",
        "id,score\n007.npy,1.5\n010.npy,-2\n",
        "id,score\n.\\007.NPY,1.5\ndata/010.npy,-2\n",
        "id,score\n7,1.5\n10.0,-2\n",
        'id,score\n="007",1.5\n="010",-2\n',
        ",score,id\n0,-2,010\n1,1.5,007\n2,1.5,007\n3,junk,999\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, saved):
    assert read(saved) == [1.5, -2]


def test_values_are_integers_text_or_ids_as_they_are_written(read):
    assert repr(read("id,score\n7,1\n10,2")) == "[1, 2]"
    assert read("id,score\n7,none\n10,mild") == ["none", "mild"]
    assert read("id,score\n7,01\n10,2") == ["01", "2"]
    assert read(CLEAN, wanted="text") == ["1.5", "-2"]
    assert read("id,score\n7,1\n10,A", wanted="labels") == ["1", "A"]


def test_a_blank_number_is_nan(read):
    assert repr(read("id,score\n7,1\n10,\n")) == repr(read("id,score\n7,1\n10,NA")) == "[1.0, nan]"


def test_thousands_are_told_from_decimals_by_the_other_numbers(read):
    assert read("id;score\n007;2,5\n010;1.250,75\n") == [2.5, 1250.75]
    assert read("id;score;weight\n007;1.250;0,5\n010;3;1\n") == [1250, 3]
    assert read("id;score;weight\n007;1,250;0,5\n010;3;1\n") == [1.25, 3]


def test_a_key_that_a_spreadsheet_has_respelt_still_names_its_day(read):
    assert read("id,score\n13.03.2021,1\n02.04.2021,2\n", ["2021-04-02.npy"]) == [2]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("value", [["b", "a"], "a..b", ["a"]])
def test_several_columns_are_a_last_axis(tmp_path, ending, value):
    frame = pandas.DataFrame({"id": ["y", "x"], "a": [1, 2], "b": [0.5, None]})
    writers = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
    writers[ending](path := tmp_path / f"labels.{ending}")
    files = [InputFile(f"/data/{name}.npy", "/data", 0, "", "") for name in "xy"]
    found = LabelTable(From(table=path, key="id", value=value)).values_for(files)
    columns = list("ab") if value == "a..b" else value
    np.testing.assert_array_equal(found, frame[columns].to_numpy()[::-1])


def test_an_exact_name_wins_over_a_loose_one(read):
    assert read("id,score\n7,1\n07,2\n", ["7.npy", "07.npy"]) == [1, 2]
    assert read("id,score\nb/1,2\na/1,1\n", ["a/1.npy", "b/1.npy"]) == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,score\n007,1\n", "no row for 010.npy"),
        ("id,score\n007,mild\n010,\n", "line 3: 'score' is empty"),
        (CLEAN + "007,3\n", "line 2 and line 4: 007.npy has both"),
        ("id,score\n007,1\n010,lost\n", "line 3: 'score' is 'lost'"),
        ("id,score\n007,1\n010,#DIV/0!\n", "not a plain number"),
        ("id,score\n007,1\n010,12%\n", "not a plain number"),
        ("id;score\n007;2.5\n010;1.250,75\n", "line 2: 'score' is '2.5', but on line 3 it is"),
        ("id;score\n007;1,234\n010;2\n", "thousands separator"),
        ("id,score\n007,1,5\n010,2\n", "3 cells under a header of 2"),
        ("name,score\n007,1\n", "no column 'id'. It has: name, score"),
        ("id,Score,SCORE\n007,1,2\n", "2 columns named 'score'"),
        (b"PK\x03\x04", "cannot be read as a workbook"),
    ],
)
def test_an_unclear_table_gets_its_cause(read, content, message):
    with pytest.raises(ArrayfeedError, match=message):
        read(content)


def test_one_row_cannot_stand_for_two_files(read):
    with pytest.raises(ArrayfeedError, match=r"could mean a/1\.npy or b/1\.npy"):
        read("id,score\n1,5\n", ["a/1.npy", "b/1.npy"])


def test_codes_that_are_one_number_stay_two_labels(read):
    assert read("id,score\n7,1.1\n10,1.10", wanted="labels") == ["1.1", "1.10"]
    assert read("id,score\n7,1\n10,1.0", wanted="labels") == [1, 1]
    assert read("id,score\n7,003.1\n10,3.1") == ["003.1", "3.1"]


@pytest.mark.parametrize(
    "saved",
    [
        "007,1.5\n010,-2\n",
        "\ufeff007;1,5\r\n010;-2\r\n",
        "Scores; March\n\n007,1.5,x\n010,-2,y\n",
        "data/007\t1.5\ndata\\010.npy\t-2\n",
    ],
)
def test_a_table_without_a_header_keeps_its_first_row(read, saved):
    assert read(saved, header=False) == [1.5, -2]


@pytest.mark.parametrize(
    ("saved", "names", "message"),
    [
        ("007 1.5\n010 -2\n", ["007.npy"], "has no column '1'"),
        ("007,1,5\n010,-2\n011,3\n", ["007.npy"], "line 1: 3 cells"),
        ("a/007,1\nb/007,2\n", ["007.npy"], "in another folder"),
        ("007/007,1\n", ["007.npy"], "in another folder"),
        ("a/007,1\n", ["b/007.npy"], "has no row for b/007"),
        ("data/007,1\nother/010,2\n", ["007.npy", "010.npy"], "has no row for 010"),
    ],
)
def test_a_row_of_another_folder_or_layout_is_not_taken(read, saved, names, message):
    with pytest.raises(ArrayfeedError, match=message):
        read(saved, names, header=False)


def by_parts(folder, content, paths, **rule):
    (table := folder / "labels.csv").write_text(content)
    files = [InputFile(f"/data/{path}", "/data", 0, "", "") for path in paths]
    return LabelTable(From(table=table, value="score", **rule)).values_for(files).tolist()


def test_a_pattern_finds_a_key_of_several_columns(tmp_path):
    content = "who,trial,score\nP01,1,5\nP01,11,6\np011,1,7\nP02,2.0,8\n"
    paths = ["P02/t02.mat", "P011/t1.mat", "P01/t11.mat", "P01/t1_a.mat", "P01/t1_b.mat"]
    rule = {"key": ["who", "trial"], "name": r"(P\d+)/t(\d+)"}
    assert by_parts(tmp_path, content, paths, **rule) == [8, 7, 6, 5, 5]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({}, "only a part of a file's path"),
        ({"name": r"(P\d+)/"}, "has both '5' and '6'"),
        ({"name": r"t\d"}, "`name` finds 't1'"),
        ({"name": r"S\d"}, "finds nothing in 't1.mat'"),
    ],
)
def test_a_key_that_does_not_single_out_a_value_is_explained(tmp_path, rule, message):
    with pytest.raises(ArrayfeedError, match=message):
        by_parts(tmp_path, "who,score\nP01,5\nP01,6\n", ["P01/t1.mat"], key="who", **rule)


@pytest.mark.parametrize("rule", [{}, {"name": "(P1)"}])
def test_several_key_columns_need_a_group_each(rule):
    with pytest.raises(ValueError, match="`key` has 2 columns"):
        From(table="labels.csv", key=["who", "trial"], value="score", **rule)
