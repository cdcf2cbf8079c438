import numpy as np
import pytest

from napari_woperator.io import write_table


def test_cells_are_formatted_by_dtype_and_missing_columns_are_empty(tmp_path):
    first = {"size": np.array([1 / 3, np.nan]), "flag": np.array([True, False]), "name": np.array(['a,"b"', "µ"])}
    second = {"size": np.array([2.0]), "id": np.array([2**53 + 1])}
    write_table(tmp_path / "a.csv", [first, second])
    expected = '\ufeffsize,flag,name,id\r\n0.333333333333,1,"a,""b""",\r\n,0,µ,\r\n2,,,9007199254740993\r\n'
    assert (tmp_path / "a.csv").read_bytes().decode() == expected


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t1"])
def test_text_that_starts_like_formula_is_escaped_in_header_and_cells(tmp_path, text):
    write_table(tmp_path / "a.csv", {text: np.array([text]), "value": np.array([-1.5])})
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines() == [f"'{text},value", f"'{text},-1.5"]
