"""Reading plate maps as spreadsheets save them."""

import pytest

from napari_woperator.compute import InputError
from napari_woperator.io import read_plate_map

EXPECTED = {"drug": {"A01": "DMSO", "B02": "taxol, fresh"}, "dose µM": {"A01": 0, "B02": 2.5}}
GRID = "{name},1,2,3\nA,{first},,\nB,,{second},\nC,,,\n"
DRUG_GRID = GRID.format(name="drug", first="DMSO", second='"taxol, fresh"')


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "map.csv").write_bytes(text.encode(encoding))
        return read_plate_map(tmp_path / "map.csv")

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        'well,drug,dose µM\nA1,DMSO,0\nB2,"taxol, fresh",2.5\nC3,,\n',
        "sep=;\r\nScreen 4;;\r\n;;\r\nWell ID;drug;dose µM;\r\n a01 ;DMSO;0;\r\n;;\r\nb02;taxol,\xa0fresh;2,5;\r\n",
        "drug\tRow\tCol\tdose µM\rDMSO\tA\t1\t0\rtaxol, fresh\t2\t02\t2.5",
        DRUG_GRID + "\n" + GRID.format(name="dose µM", first=0, second=2.5),
        "drug\n;1;2\nA;DMSO\nB;;taxol, fresh\n\ndose µM\n<>;01;02\na;0;\nb;;2,5\n",
        ',drug,1,2,,dose µM,1,2\n,A,DMSO,,,A,0,\n,B,,"taxol, fresh",,B,,2.5\n',
    ],
    ids=["table", "German Excel", "rows and columns", "grids", "titled grids", "adjacent grids"],
)
def test_every_form_gives_the_same_map(read_text, text, encoding):
    assert read_text(text, encoding) == EXPECTED


def test_grid_without_a_name_is_the_condition(read_text):
    assert read_text(",1,2\nA,1,2\nB,3,4\n") == {"condition": {"A01": 1, "A02": 2, "B01": 3, "B02": 4}}


def test_table_of_consecutive_numbers_is_not_a_grid(read_text):
    assert read_text("dose,row,column,day\n5,A,1,2\n7,B,2,3\n")["day"] == {"A01": 2, "B02": 3}
    assert read_text("well,day,dose\nA1,1,2\nA2,2,3\n")["dose"] == {"A01": 2, "A02": 3}


@pytest.mark.parametrize("cell", ["007", "1234567890123", "1,000", "n/a"])
def test_column_with_an_identifier_or_ambiguous_number_stays_text(read_text, cell):
    assert read_text(f'well,value\nA1,"{cell}"\nA2,5\n') == {"value": {"A01": cell, "A02": "5"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", 'needs a column "well"'),
        ("sample,drug\n1,DMSO\n", 'needs a column "well"'),
        ("well,drug\nA1,x\nA99,y\n", "line 3 has 'A99' in place of a well"),
        ("well,drug\nA1,x\na01,y\n", "line 3 gives well A01 a second 'drug': 'y' after 'x'"),
        ("well,dose\nA1,2,5\n", "line 2 has more cells than the header"),
        ("well,drug\nA1,\n", "all of its wells are empty"),
        ("PK\x03\x04", "save the sheet as CSV"),
    ],
)
def test_invalid_map_raises_input_error(read_text, text, message):
    with pytest.raises(InputError, match=f"map.csv cannot be read: .*{message}"):
        read_text(text)
