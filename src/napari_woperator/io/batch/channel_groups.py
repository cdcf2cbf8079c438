"""Reading every channel of a file, including those that were not segmented."""

from dataclasses import replace

from ...compute import MAX_CHANNELS, Image
from ..source import ImageSource


def read_channel_groups(source: ImageSource, image: Image) -> list[Image]:
    """Return all channels of a file, in groups of at most MAX_CHANNELS, which is the limit of one `Image`.

    Parameters
    ----------
    source : ImageSource
    image : Image
        The selected channels of `source`. If there are no others, the result is `[image]`.
    """
    if not source.channels:
        return [image]
    raw_image = source.load(slices_only=True)
    selection = source.read(lambda _: image.axes, raw_image).channel_selection
    if selection is None or selection.total_count == 1:
        return [image]
    group_size = MAX_CHANNELS // (3 if image.is_rgb else 1)
    channel_numbers = range(1, selection.total_count + 1)
    groups = []
    for start in range(0, selection.total_count, group_size):
        numbers = tuple(channel_numbers[start : start + group_size])
        group = replace(source, channels=numbers).read(lambda _: image.axes, raw_image)
        groups.append(replace(group, channel_names=group.channel_names or tuple(map(str, numbers))))
    return groups
