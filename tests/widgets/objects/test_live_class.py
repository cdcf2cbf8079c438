from napari.components import ViewerModel

from napari_woperator.widgets.objects.widget import ObjectsWidget
from tests.viewer.scenes import make_halves, make_strokes, start_live_training


def test_live_objects_follow_the_selected_class(qtbot):
    viewer = ViewerModel()
    viewer.add_image(make_halves(), name="cells")
    viewer.add_labels(make_strokes())
    widget = ObjectsWidget(viewer)
    qtbot.addWidget(widget.native)
    session = widget.session
    form = widget.object_form
    start_live_training(session)
    form.class_dropdown.native.setCurrentIndex(0)
    assert not session.project.live_object_sets

    form.live_checkbox.native.click()
    form.class_dropdown.native.setCurrentIndex(1)
    session.wait()
    objects = session.object_sets.find_latest(session.project.active_image.image, "objects")
    assert objects.data.object_set.class_id == 2
