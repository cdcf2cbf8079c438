"""The buttons that appear after a batch."""

from pathlib import Path

import numpy as np
import tifffile
from qtpy.QtGui import QDesktopServices

from tests.viewer.scenes import make_halves
from tests.widgets.driver import read_table_column


def test_report_and_validation_open_after_run(driver, train_widget, tmp_path, monkeypatch):
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened_urls.append(url) or True)
    tifffile.imwrite(tmp_path / "a.tif", make_halves())
    pixels = make_halves().astype(np.float32)
    pixels[0, 0] = np.nan
    tifffile.imwrite(tmp_path / "b.tif", pixels)
    form = driver.open_batch_form()
    assert not form.report_button.native.isVisible()
    driver.type_text(form.input_field.line_edit, str(tmp_path))
    driver.click_control(form.run_button)
    assert driver.session.status.message.startswith("2 done. 1 with a warning.")
    assert read_table_column(form.message_table, "file") == ["b.tif"]
    assert form.message_table.rowHeight(0) > 2 * form.message_table.fontMetrics().height()  # The message wraps.

    driver.click_control(form.report_button)
    assert [Path(url.toLocalFile()) for url in opened_urls] == [tmp_path / "segmented" / "report.html"]

    driver.click_control(form.validate_button)
    assert driver.open_widget("Validate").source_dropdown.selected_value == tmp_path / "segmented"
