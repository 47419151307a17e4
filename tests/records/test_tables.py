import pytest
from hypothesis import given
from hypothesis import strategies as st

from angioflow.records.errors import BadInputError
from angioflow.records.tables import read_table, write_table

CLEAN = "study,patient\nMüller 1,007\nb,P2\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode(),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        f"sep=,\nOur study, 2024\n,\n{CLEAN}\n,\n".encode(),
        ' Patient , STUDY,\n007, "Müller 1",\n\nP2,b \n'.encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data)
    assert [row.cells for row in read_table(tmp_path / "t.csv", ["study", "patient"])] == [
        {"study": "Müller 1", "patient": "007"},
        {"study": "b", "patient": "P2"},
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("study\na", "column patient"),
        ("study,patient,Study\na,b,c", "twice"),
        ("study,patient\na,Doe, Jane", "Line 2 has 3 cells"),
        ('study,patient\na,"P\nb,Q\n', "quotes"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(BadInputError, match=cause):
        read_table(tmp_path / "t.csv", ["study", "patient"])


@pytest.mark.parametrize("encoding", ["cp1250", "cp1252", "utf-16"])
def test_another_encoding_is_refused_rather_than_guessed(tmp_path, encoding):
    (tmp_path / "t.csv").write_text(CLEAN, encoding)
    with pytest.raises(BadInputError, match="CSV UTF-8"):
        read_table(tmp_path / "t.csv", ["study", "patient"])


def test_formulas_are_guarded_and_numbers_are_not(tmp_path):
    write_table(tmp_path / "t.csv", ["case", "value"], [{"case": "=1+1", "value": -0.5}])
    assert (tmp_path / "t.csv").read_text().splitlines() == ["case,value", "'=1+1,-0.5"]


@given(st.text("=+-@'\",;aé\n1", min_size=1).filter(lambda text: text == text.strip()))
def test_text_comes_back_as_written(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, ["case", "value"], [{"case": text, "value": 1}])
    assert read_table(path, ["case", "value"])[0]["case"] == text
