from threading import Event

from napari.components import ViewerModel

from napari_woperator.viewer.scheduling.task_runner import TaskKind
from napari_woperator.widgets.common.figure_view import FigureView
from napari_woperator.widgets.inspect.widget import InspectWidget


def test_closing_inspect_cancels_only_its_own_renderings(qtbot):
    inspect_widget = InspectWidget(ViewerModel())
    qtbot.addWidget(inspect_widget.native)
    session = inspect_widget.session
    other_view = FigureView(session)
    released = Event()
    try:
        for view in (inspect_widget.chart_view, other_view):
            view.set_figure(lambda *_: released.wait(), 50)
            view.grab()
        assert (TaskKind.DRAW, id(inspect_widget.chart_view)) in session.tasks.running
        inspect_widget.exit_stack.close()
        assert list(session.tasks.running) == [(TaskKind.DRAW, id(other_view))]
    finally:
        released.set()
        session.wait()
