"""The blurs along Z that feature maps use, and the halo that window points need as a result."""

import numpy as np
from numpy.typing import NDArray

from ..data.boxes import Shape
from .points import COLUMN_COUNT, DX, DY, DZ, FEATURE_MAP
from .pyramid import ZBlur, get_z_radius, plan_z_blurs
from .registry import HALOS, IS_PIXEL, IS_STAGE_OUTPUT, STAGE_OUTPUT_LEVELS, TEXTURE_LEVELS, TOP_LEVEL

# The maximum total radius of the blurs along Z, in slices.
IMAGE_Z_RADIUS = 3
TEXTURE_Z_RADIUS = 1
STAGE_OUTPUT_Z_RADIUS = 1


def plan_image_z_blurs(z_spacing: float) -> list[ZBlur]:
    """Return the blur along Z for each level of the image pyramid, from level 0."""
    return plan_z_blurs(z_spacing, range(TOP_LEVEL + 1), IMAGE_Z_RADIUS)


def plan_texture_z_blurs(z_spacing: float) -> list[ZBlur]:
    """Return the blur along Z for each of `TEXTURE_LEVELS`."""
    return plan_z_blurs(z_spacing, TEXTURE_LEVELS, TEXTURE_Z_RADIUS)


def plan_stage_output_z_blurs(z_spacing: float) -> list[ZBlur]:
    """Return the blur along Z for each of `STAGE_OUTPUT_LEVELS`."""
    return plan_z_blurs(z_spacing, STAGE_OUTPUT_LEVELS, STAGE_OUTPUT_Z_RADIUS)


def compute_cascade_halo(first_points: NDArray[np.int32], second_points: NDArray[np.int32], z_spacing: float) -> Shape:
    """Return the radius within which the logits of the second stage depend on the image.

    Parameters
    ----------
    first_points, second_points : (..., COLUMN_COUNT) ndarray of int32
        The window points of the two stages.
    z_spacing : float
        The slice spacing in pixels; infinite in 2D.

    Returns
    -------
    tuple of int
        The radius along Z, Y and X, in pixels. Those along Y and X are equal, so offsets may be transposed.
    """
    first_halo = _compute_point_halos(first_points, z_spacing).max(axis=0)
    inherited_halos = np.outer(IS_STAGE_OUTPUT[second_points[..., FEATURE_MAP]], first_halo)
    z_halo, yx_halo = (_compute_point_halos(second_points, z_spacing) + inherited_halos).max(axis=0).tolist()
    return z_halo, yx_halo, yx_halo


def _compute_point_halos(points: NDArray[np.int32], z_spacing: float) -> NDArray[np.int64]:
    """Return (point, 2): the radius along Z, and along Y and X, within which each point depends on its input."""
    image_radius = get_z_radius(plan_image_z_blurs(z_spacing))
    if image_radius:
        # Derivatives and textures read one slice beyond the blurs, but only at levels that are blurred along Z.
        image_radius += 1
    stage_output_radius = get_z_radius(plan_stage_output_z_blurs(z_spacing))
    points = points.reshape(-1, COLUMN_COUNT)
    map_indices = points[:, FEATURE_MAP]
    z_radii = np.select([IS_PIXEL[map_indices], IS_STAGE_OUTPUT[map_indices]], [0, stage_output_radius], image_radius)
    z_halos = z_radii + np.abs(points[:, DZ])
    yx_halos = HALOS[map_indices] + np.abs(points[:, [DY, DX]]).max(axis=1)
    return np.stack([z_halos, yx_halos], axis=1)
