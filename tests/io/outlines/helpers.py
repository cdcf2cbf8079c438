"""Functions shared by the tests of outlines."""

import numpy as np
from scipy import ndimage

from napari_woperator.compute import ClassTable, Image
from napari_woperator.compute.data.boxes import get_full_box
from napari_woperator.io.outlines import rasterise_outlines, trace_objects


def rasterise_on_shape(outlines, shape=(100, 100), axes="YX", class_table=None):
    image = Image(np.broadcast_to(np.uint8(0), shape), axes)
    return rasterise_outlines(outlines, image, class_table or ClassTable())


def to_dense(labels):
    return labels[get_full_box(labels.shape)]


def trace_all_objects(objects, axes):
    boxes = [(object_id, box) for object_id, box in enumerate(ndimage.find_objects(objects[...]), 1) if box]
    return list(trace_objects(objects, axes, boxes, "cell", "#102030"))
