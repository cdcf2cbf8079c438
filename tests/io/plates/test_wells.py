"""Finding wells in files and names, and the plate columns of a batch."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from typer.testing import CliRunner

from napari_woperator.cli import app
from napari_woperator.compute import Analysis, InputError, ObjectSet, PlateLayout, load
from napari_woperator.compute.data.wells import compile_well_pattern, find_scene_wells, match_well_pattern
from napari_woperator.io import BatchOptions, list_images, run_batch
from tests.io import vendors
from tests.io.batch_results import FIELDS
from tests.io.scenes import save_tiff, train_cached_operator


def read_rows(path, columns):
    """Return the distinct rows of some columns of a table, as text."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)[columns.split()].drop_duplicates().to_numpy().tolist()


def list_well_names(path):
    return [source.well and source.well.name for source in list_images([path]).sources]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("{well}", "exp1_t2_B02_s1_w1.tif", ["B02"]),
        ("_{well}_", "screen_b2_s1.tif", ["B02"]),
        ("Well{well}", "WellAF48_Seq3.nd2", ["AF48"]),
        ("r{row}c{column}", "r02c11f01p01.tiff", ["B11"]),
        ("{row} - {column}(", "C - 04(fld 1).tif", ["C04"]),
        ("{well}", "T1_B02.tif", ["T01", "B02"]),
        ("{well}", "image12_B0234_C99.tif", []),
    ],
)
def test_pattern_finds_wells(pattern, text, expected):
    assert [well.name for well in match_well_pattern(compile_well_pattern(pattern), text)] == expected


@pytest.mark.parametrize("pattern", ["well", "{row}", "{well}{well}", "{well}_{site}"])
def test_invalid_pattern_raises_input_error(pattern):
    with pytest.raises(InputError, match="A well pattern has either"):
        BatchOptions(well_pattern=pattern)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["B2-Site_0", "B3-Site_1"], ["B02", "B03"]),
        (["Plate 1/B/2/R1", "Overview"], ["B02", None]),
        (["Well C-4, Field 1"], ["C04"]),
        (["A01_0000", "B01_0000"], ["A01", "B01"]),
        (["P1", "P2"], [None, None]),
        (["A1 M1", "A2 M1"], [None, None]),
        (["H2B control", "E7 embryo"], [None, None]),
    ],
)
def test_scene_names_give_wells_but_positions_do_not(names, expected):
    assert [well and well.name for well in find_scene_wells(names)] == expected


def test_wells_are_read_from_ome_xml_and_scene_names(tmp_path):
    path = vendors.save_ome_tiff(tmp_path / "a.ome.tif", *[np.zeros((1, 1, 2, 8, 8), np.uint8)] * 2)
    assert list_well_names(path) == [None, None]
    xml = tifffile.tiffcomment(path)
    tifffile.tiffcomment(path, xml.replace('"Image0"', '"D4-Site_0"').encode())
    assert list_well_names(path) == ["D04", None]
    plate = '<Plate><Well Row="2" Column="10"><WellSample><ImageRef ID="Image:1"/></WellSample></Well></Plate>'
    tifffile.tiffcomment(path, xml.replace("<Image ", plate + "<Image ", 1).encode())
    assert list_well_names(path) == [None, "C11"]


def test_wells_are_read_from_czi_array_names(tmp_path, monkeypatch):
    path = vendors.save_czi(tmp_path / "a.czi", *[np.zeros((1, 1, 2, 8, 16), np.uint8)] * 2)
    scenes = '<Scene Index="0" Name="P1"><ArrayName>B3</ArrayName></Scene><Scene Index="1" Name="P2"/>'
    dimensions = f"<Dimensions><S><Scenes>{scenes}</Scenes></S></Dimensions>"
    xml = f"<ImageDocument><Metadata><Information><Image>{dimensions}</Image></Information></Metadata></ImageDocument>"
    monkeypatch.setattr("pylibCZIrw.czi.CziReader.raw_metadata", xml)  # its writer stores no scene metadata
    assert list_well_names(path) == ["B03", None]


def test_zarr_plate_gets_wells_and_a_map_on_resuming(tmp_path):
    plate = vendors.save_plate(tmp_path / "plate.zarr", {"A/2": FIELDS[:1], "B/1": FIELDS[1:3]})
    assert list_well_names(plate / "A/2") == ["A02"]
    output_directory = tmp_path / "out"
    outcomes = run_batch(train_cached_operator(), plate, output_directory, BatchOptions(objects=7))
    assert not outcomes.messages
    assert read_rows(output_directory / "summary.csv", "well row column") == [["A02", "A", "2"], ["B01", "B", "1"]]

    (tmp_path / "map.csv").write_text("Well;name;dose;area\nb1;=taxol;-0,5;cortex\n")
    options = BatchOptions(objects=7, resume=True, plate_map=tmp_path / "map.csv")
    outcomes = run_batch(train_cached_operator(), plate, output_directory, options)
    assert [outcome.status for outcome in outcomes] == ["skipped"] * 3
    assert outcomes.messages == ["The plate map has no values for 1 of the wells, such as A02."]
    for name in ("summary.csv", "objects.csv"):
        rows = read_rows(output_directory / name, "well plate_name dose plate_area")
        assert rows == [["A02", "", "", ""], ["B01", "'=taxol", "-0.5", "cortex"]]
        assert (pd.read_csv(output_directory / name)["area"] > 0).all()


def test_command_line_takes_wells_from_file_names(tmp_path):
    for name in ("x_b2_s1", "x_C10_s1", "blank"):
        save_tiff(tmp_path / "in" / f"{name}.tif", FIELDS[0])
    (tmp_path / "in" / "x_D1_s1.tif").write_text("damaged")
    (tmp_path / "map.csv").write_text("drug,1,2\nB,,DMSO\nD,taxol,\n")
    train_cached_operator().save(tmp_path / "a.wop")
    arguments = ["apply", tmp_path / "a.wop", tmp_path / "in", "-o", tmp_path / "out", "--well-pattern", "_{well}_"]
    result = CliRunner().invoke(app, list(map(str, [*arguments, "--plate-map", tmp_path / "map.csv"])))
    assert "No well is known for 1 of 4 images, such as ../in/blank.tif" in result.output
    rows = read_rows(tmp_path / "out/summary.csv", "well drug")
    assert sorted(rows) == [["", ""], ["B02", "DMSO"], ["C10", ""], ["D01", "taxol"]]


def test_layout_is_stored_with_the_analysis(tmp_path):
    save_tiff(tmp_path / "in/B2/field.tif", FIELDS[0])
    layout = PlateLayout(well_pattern="/{well}/", plate_map={"drug": {"b2": "5"}, "dose": {"B02": 0.5}})
    analysis = Analysis(object_sets=[ObjectSet(name="cells", classes=[7])], plate=layout)
    train_cached_operator().with_analysis(analysis).save(tmp_path / "a.wop")
    operator = load(tmp_path / "a.wop")
    assert operator.analysis == analysis
    run_batch(operator, tmp_path / "in/B2", tmp_path / "out")
    assert read_rows(tmp_path / "out/objects.cells.csv", "well drug dose") == [["B02", "5", "0.5"]]

    without_layout = operator.with_analysis(analysis.replace_fields(plate=None))
    outcomes = run_batch(without_layout, tmp_path / "in/B2", tmp_path / "out", BatchOptions(resume=True))
    assert outcomes[0].status == "skipped"
    assert "well" not in pd.read_csv(tmp_path / "out/summary.csv")
    with pytest.raises(InputError, match="a well is named like B02, got 'control'"):
        PlateLayout(plate_map={"drug": {"control": "DMSO"}})


def test_missing_plate_map_fails_before_any_output(tmp_path):
    image = save_tiff(tmp_path / "a.tif", FIELDS[0])
    with pytest.raises(InputError, match=r"plate map .*absent\.csv cannot be read"):
        run_batch(train_cached_operator(), image, tmp_path / "out", BatchOptions(plate_map=tmp_path / "absent.csv"))
    assert not (tmp_path / "out").exists()
