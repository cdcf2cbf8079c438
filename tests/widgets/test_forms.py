"""Controls and forms that need no window."""

import numpy as np
import pytest
from napari.components import ViewerModel

from napari_woperator.viewer import Session
from napari_woperator.widgets.apply.widget import ApplyWidget
from napari_woperator.widgets.common.controls import Dropdown
from napari_woperator.widgets.objects.widget import ObjectsWidget

pytestmark = pytest.mark.usefixtures("qapp")


def test_dropdown_distinguishes_items_with_equal_texts():
    selected_values = []
    dropdown = Dropdown("", selected_values.append)
    dropdown.set_items([("cells", "first"), ("cells", "second"), ("nuclei", "third")], "third")
    assert dropdown.native.currentText() == "nuclei"
    dropdown.native.setCurrentIndex(0)
    assert selected_values == ["first"]


@pytest.mark.parametrize("text", ["~incomplete-user-nam", "x" * 300], ids=["unknown user", "long name"])
def test_invalid_input_directory_can_be_typed(text):
    widget = ApplyWidget(ViewerModel())
    widget.batch_form.input_field.line_edit.value = text
    assert widget.batch_form.listing_label.value == ""
    assert widget.batch_form._create_request().input_directory.name == text
    widget.exit_stack.close()


def test_new_objects_widget_displays_the_label_of_the_region():
    viewer = ViewerModel()
    Session.of(viewer).region.select_layer(viewer.add_labels(np.zeros((8, 8), np.uint8)), 3)
    widget = ObjectsWidget(viewer)
    assert widget.object_form.region_label_field.value == 3
    widget.exit_stack.close()
