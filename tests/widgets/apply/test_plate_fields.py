"""The plate fields of the batch form."""

import pandas as pd
import tifffile

from tests.viewer.scenes import make_halves


def test_well_pattern_and_plate_map_add_columns(driver, train_widget, tmp_path):
    for well in ("B2", "C3"):
        tifffile.imwrite(tmp_path / f"screen_{well}.tif", make_halves())
    widget = driver.open_widget("Apply")
    form = driver.open_batch_form()
    driver.type_text(form.input_field.line_edit, str(tmp_path))
    driver.click_control(form.plate_section.toggle_button)
    driver.type_text(form.well_pattern_field, "_{well}")
    driver.type_text(form.plate_map_field.line_edit, str(tmp_path / "map.csv"))
    driver.click_control(form.run_button)
    assert "map.csv cannot be read" in widget.status_bar.message_label.value

    (tmp_path / "map.csv").write_text("well,drug\nB02,DMSO\n")
    driver.click_control(form.run_button)
    summary = pd.read_csv(tmp_path / "segmented/summary.csv", keep_default_na=False)
    assert dict(zip(summary["well"], summary["drug"], strict=True)) == {"B02": "DMSO", "C03": ""}
    assert "no values for 1 of the wells" in widget.status_bar.message_label.value
