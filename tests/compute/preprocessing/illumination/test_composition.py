"""Other class fractions must not be mistaken for another exposure. An unexpected warning fails a test."""

import numpy as np
import pytest
from scipy import ndimage

from napari_woperator import samples
from napari_woperator.compute import Multiscale, train
from napari_woperator.compute.preprocessing.illumination import comparison, identification
from napari_woperator.compute.preprocessing.illumination.cells import sample_cells
from napari_woperator.compute.preprocessing.illumination.proposals import IlluminationSearch
from napari_woperator.compute.preprocessing.illumination.surfaces import make_uniform_surfaces
from napari_woperator.samples import draw_strokes
from tests.scenes import compute_iou, make_blobs, make_cells, make_phases, make_textures, render_fluorescence


def make_assay(seed, marker_levels):
    """Return a nuclear stain and a marker, and the truth: 2 for cells with a marker level under 400, and else 3."""
    nuclear, mask = make_cells(seed, 50, 320)
    instances, count = ndimage.label(mask == 2)
    levels = np.append(0, np.resize(marker_levels, count))[instances]
    truth = np.where(levels > 400, 3, mask).astype(np.uint8)
    return np.stack([nuclear, render_fluorescence(levels, seed)]), truth


@pytest.fixture(scope="module")
def assay_operator(method):
    image, truth = make_assay(0, [120, 900])
    return train(image, draw_strokes(truth), axes="CYX", method=method)


@pytest.fixture(scope="module")
def phase_operator(method):
    image, truth = make_phases(0, (0.3, 0.4, 0.3))
    return train(image, draw_strokes(truth), method=method)


def test_only_the_marker_channel_is_absolute(assay_operator):
    assert assay_operator.decisions.absolute_channels == ("channel 2",)


@pytest.mark.parametrize(("level", "expected"), [(120, 2), (900, 3)])
def test_control_with_one_kind_of_cell_keeps_its_class(assay_operator, level, expected):
    image, truth = make_assay(1, [level])
    assert np.mean(assay_operator.predict(image)[ndimage.binary_erosion(truth > 1, iterations=2)] == expected) > 0.97


@pytest.mark.parametrize("level", [0, 25, 60, 100])
def test_negative_control_at_another_level_has_no_positive_cells(assay_operator, level):
    image, truth = make_assay(1, [level])
    assert np.mean(assay_operator.predict(image, report=lambda _: None)[truth > 1] == 3) < 0.03


def test_level_between_two_classes_is_reported_as_ambiguous(assay_operator):
    with pytest.warns(UserWarning, match="level in channel 2.*another exposure from another specimen"):
        assay_operator.predict(make_assay(1, [420])[0])


@pytest.mark.parametrize("gain", [0.4, 3])
def test_exposure_of_an_absolute_channel_is_undone_when_all_classes_show_it(assay_operator, gain):
    image, truth = make_assay(1, [120 * gain, 900 * gain])
    expected = assay_operator.predict(make_assay(1, [120, 900])[0])
    assert np.mean((assay_operator.predict(image) == expected)[truth > 1]) > 0.9


@pytest.mark.parametrize("fractions", [(0.9, 0.05, 0.05), (0, 0.3, 0.7), (0.6, 0.4, 0), (0, 0, 1), (1, 0, 0)])
def test_phases_keep_their_classes_at_any_fractions(phase_operator, fractions):
    image, truth = make_phases(1, fractions)
    assert np.mean(phase_operator.predict(image) == truth) > 0.93


@pytest.mark.parametrize("gain", [0.6, 40])
def test_exposure_is_undone_under_other_fractions(phase_operator, gain):
    image, truth = make_phases(1, (0.6, 0.2, 0.2))
    assert np.mean(phase_operator.predict(image * float(gain)) == truth) > 0.93


def test_training_images_of_other_fractions_share_their_levels(method):
    images, truths = zip(*map(make_phases, range(3), [(0.3, 0.4, 0.3), (0.9, 0.1, 0), (0, 0.1, 0.9)]), strict=True)
    operator = train(images, [draw_strokes(truth) for truth in truths], method=method)
    for image, truth in zip(images, truths, strict=True):
        assert np.mean(operator.predict(image) == truth) > 0.93


@pytest.mark.parametrize("bare_size", [0, 60])
def test_confluent_sheet_is_foreground(method, bare_size):
    image, truth = make_cells(0)
    sheet = np.ones((400, 400), bool)
    sheet[:bare_size, :bare_size] = False
    labels = train(image, draw_strokes(truth), method=method).predict(render_fluorescence(600 * sheet))
    assert np.mean((labels == 2) == sheet) > 0.99


def test_class_that_was_rare_in_training_keeps_its_level_when_it_fills_the_field():
    image, truth = make_phases(0, (0.8, 0.1, 0.1))
    test_image, expected = make_phases(9, (0, 0.97, 0.03))
    assert np.mean(train(image, draw_strokes(truth)).predict(test_image) == expected) > 0.98


def test_thin_strip_of_padding_is_not_classified_as_a_dark_object():
    image, truth = make_cells(0)
    test_image, expected = make_cells(1)
    labels = train(3000 - image, draw_strokes(truth)).predict(ndimage.shift(3000 - test_image, (3, 2), order=0))
    assert (labels[:3] == 1).all()
    assert compute_iou(labels[3:, 2:], expected[:-3, :-2]) > 0.93


def test_movie_at_constant_exposure_gets_the_training_mapping_in_every_frame():
    colony = samples.colony()
    adaptive, fixed = (
        train(colony.image, colony.strokes, axes="TYX", method=Multiscale(normalise=normalise))
        for normalise in (True, False)
    )
    assert adaptive.normalisation.adaptive
    unchanged = adaptive.replace_fields(normalisation=fixed.normalisation)
    np.testing.assert_array_equal(adaptive.predict(colony.image), unchanged.predict(colony.image))


def test_area_is_stable_during_slow_bleaching():
    image, truth = make_cells(0)
    signal = 600 * (truth == 2)
    movie = np.stack([render_fluorescence(gain * signal, seed) for seed, gain in enumerate(np.geomspace(1, 0.3, 25))])
    areas = (train(image, draw_strokes(truth)).predict(movie, axes="TYX") == 2).sum(axis=(1, 2))
    assert np.abs(np.diff(areas)).max() < 0.03 * areas[0]
    assert areas[-1] == pytest.approx(areas[0], rel=0.03)


@pytest.mark.parametrize("shift", range(4))
def test_straight_edge_at_another_position_is_not_fitted_as_shading(shift):
    noise = np.random.default_rng(0).normal(0, 6, (96, 96))
    columns = np.indices(noise.shape)[1]
    labels = np.select([np.abs(columns - 24) < 5, np.abs(columns - 72) < 5], [1, 2])
    operator = train(np.where(columns < 48, 180, 60) + noise, labels)
    is_dark = columns < 48 + shift
    assert np.mean((operator.predict(np.where(is_dark, 60, 180) + noise) == 2) == is_dark) > 0.97


@pytest.mark.parametrize(
    ("fractions", "extra_noise"), [((0.15, 0, 0.85), 12), ((0, 0.02, 0.98), 0), ((0, 0.02, 0.98), 20)]
)
def test_exposure_that_moves_the_bright_phase_onto_the_middle_one_is_undone(fractions, extra_noise, method):
    """The levels 24 and 120 are near those of the two darker phases, 40 and 115, but the noise has fallen too."""
    image, truth = make_phases(0, (0.3, 0.4, 0.3))
    image += np.random.default_rng(0).normal(0, extra_noise, image.shape)
    operator = train(image, draw_strokes(truth), method=method)
    image, truth = make_phases(1, fractions)
    image += np.random.default_rng(1).normal(0, extra_noise, image.shape)
    assert np.mean(operator.predict(0.6 * image, report=lambda _: None) == truth) > 0.9


def test_stray_light_is_removed_from_an_absolute_channel_that_shows_too_few_classes(assay_operator):
    image, truth = make_assay(1, [120])
    image = image + np.array([0, 1])[:, None, None] * np.linspace(0, 700, image.shape[-1])
    predicted = assay_operator.predict(image, report=lambda _: None)
    assert np.mean(predicted[ndimage.binary_erosion(truth > 1, iterations=2)] == 2) > 0.97


@pytest.mark.parametrize("gain", [0.5, 2.0])
def test_exposure_is_undone_if_the_median_lies_on_the_edge_between_two_equal_areas(gain):
    def make_bands(seed, width):
        is_band = np.indices((320, 320))[1] % 64 < width
        return render_fluorescence(1200.0 * is_band, seed), is_band.astype(np.uint8) + 1

    image, truth = make_bands(0, 16)
    operator = train(image, draw_strokes(truth))
    image, truth = make_bands(1, 31)
    assert np.mean(operator.predict(gain * image) == truth) > 0.99


def test_uniform_field_that_may_be_a_dimmer_sheet_is_reported():
    image, truth = make_cells(0)
    with pytest.warns(UserWarning, match="another exposure from another specimen"):
        train(image, draw_strokes(truth)).predict(render_fluorescence(np.full((400, 400), 420.0)))


@pytest.mark.parametrize("seed", range(3))
def test_field_of_the_smoother_texture_is_not_amplified_into_the_rougher(seed):
    columns = np.indices((320, 320))[1]
    image, truth = make_textures(seed, columns < 215, smooth_deviation=6)
    test_image, _ = make_textures(seed + 9, columns < 8, smooth_deviation=6)
    predicted = train(image, draw_strokes(truth)).predict(test_image, report=lambda _: None)
    assert np.mean(predicted[:, 30:] == 1) > 0.95


@pytest.mark.parametrize(("smooth_deviation", "sigma"), [(6, 2.5), (1.2, 1.6)])
@pytest.mark.parametrize("seed", range(4))
def test_smoother_texture_with_specks_of_the_rougher_is_not_amplified(seed, smooth_deviation, sigma):
    y, x = np.indices((320, 320))
    image, truth = make_textures(seed, x < 250, smooth_deviation, sigma)
    test_image, _ = make_textures(seed + 9, np.hypot(y % 160 - 80, x) < 9, smooth_deviation, sigma)
    predicted = train(image, draw_strokes(truth)).predict(test_image, report=lambda _: None)
    assert np.mean(predicted[:, 30:] == 1) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_dim_sheet_with_a_gap_is_not_erased_as_haze(seed):
    def make_sheet(seed, signal, gap_width):
        texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(320, 320)), 2)
        is_cell = np.abs(np.indices(texture.shape)[1] - 160) > gap_width / 2
        return render_fluorescence(signal * is_cell * np.exp(0.3 * texture / texture.std()), seed), is_cell + 1

    image, truth = make_sheet(seed, signal=900, gap_width=130)
    test_image, expected = make_sheet(seed + 9, signal=250, gap_width=36)
    assert np.mean(train(image, draw_strokes(truth)).predict(test_image) == expected) > 0.95


def test_negative_control_stays_negative_if_the_positive_cells_vary_widely():
    image, truth = make_assay(0, [120, 450, 120, 700, 120, 1100, 120, 1500])
    operator = train(image, draw_strokes(truth), axes="CYX")
    assert len(operator.decisions.absolute_channels) == 1
    image, truth = make_assay(1, [120])
    assert np.mean(operator.predict(image, report=lambda _: None)[truth > 1] == 3) < 0.03


@pytest.mark.parametrize("negative_level", [140, 160])
def test_edges_of_amplified_negative_cells_are_not_taken_for_a_third_class(negative_level):
    image, truth = make_assay(0, [negative_level, 800])
    channel = train(image, draw_strokes(truth), axes="CYX").normalisation.channels[1]
    y, x = np.indices((320, 320))
    soft_discs = ndimage.gaussian_filter(1.0 * (np.hypot(y % 25 - 12, x % 25 - 12) < 8), 1.5)
    cells = sample_cells(render_fluorescence(negative_level * soft_discs)[None], False, channel.model.cell_size)
    search = IlluminationSearch(cells, channel, channel.model, rgb=False)
    ratio = negative_level / 800
    amplified = make_uniform_surfaces(200 + ratio * (channel.centre - 200), ratio * channel.spread)

    verified, _ = identification.verify_absolute_fit(
        search,
        null=search.evaluate_expected(make_uniform_surfaces(channel.centre, channel.spread)),
        fit=search.evaluate_expected(amplified),
        allow_shading=False,
    )

    assert verified.gain * cells.unit == pytest.approx(channel.spread)


def test_shading_is_seldom_fitted_to_the_few_cells_of_small_images(monkeypatch):
    image, truth = make_blobs((7, 64, 64), 0, sigma=(0, 4, 4))
    operator = train(image[:-1], truth[1:], axes="ZYX")
    fixed = operator.replace_fields(normalisation=operator.normalisation.model_copy(update={"adaptive": False}))
    image, _ = make_blobs((24, 64, 64), 1, sigma=(0, 4, 4))

    def measure_disagreement():
        return np.mean(operator.predict(image, report=lambda _: None) != fixed.predict(image, report=lambda _: None))

    disagreement = measure_disagreement()
    monkeypatch.setattr(comparison, "_compute_parameter_cost", lambda *_: 0)
    assert disagreement < 0.6 * measure_disagreement()


def make_vignette(size):
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    return 1 - 0.15 * ((y + 0.2) ** 2 + (x - 0.2) ** 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "change",
    [lambda image: image[:80, :96], lambda image: image * 257],
    ids=["small crop", "16 bits"],
)
def test_smoother_texture_is_not_amplified_under_other_imaging(change, seed):
    image, truth = make_textures(seed, make_blobs((320, 320), seed, sigma=30)[1] == 2, 3)
    smooth_image, _ = make_textures(seed + 10, np.zeros((320, 320), bool), 3)
    assert np.mean(train(image, draw_strokes(truth)).predict(change(smooth_image)) == 1) > 0.97


def make_stained_nuclei(seed, brown_fraction):
    """Return a bright-field RGB image of a grid of blue and brown nuclei, and its class ids: 3 for brown."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((320, 320))
    is_brown = (rng.random((12, 12)) < brown_fraction)[y // 27, x // 27]
    truth = np.where(np.hypot(y % 27 - 13, x % 27 - 13) < 9, 2 + is_brown, 1).astype(np.uint8)
    density = np.array([[0.08, 0.1, 0.06], [0.65, 0.6, 0.25], [0.45, 0.8, 1.1]])[truth - 1]
    return rng.normal(240 * np.exp(-ndimage.gaussian_filter(density, (1, 1, 0))), 3).astype(np.uint8), truth


@pytest.mark.parametrize("seed", range(4))
def test_bright_field_vignette_is_corrected_when_a_stain_is_absent(seed):
    image, truth = make_stained_nuclei(seed, 0.7)
    operator = train(image, draw_strokes(truth))
    image, truth = make_stained_nuclei(seed + 10, 0)
    assert np.mean(operator.predict((image * make_vignette(320)[..., None] ** 1.5).astype(np.uint8)) == truth) > 0.95


@pytest.mark.parametrize("fractions", [(0, 0.9, 0.1), (0, 0.1, 0.9), (0.05, 0.95, 0)])
def test_vignette_is_corrected_when_a_phase_is_absent(phase_operator, fractions):
    image, truth = make_phases(1, fractions)
    assert np.mean(phase_operator.predict(image * make_vignette(256) ** 1.5) == truth) > 0.93


@pytest.mark.parametrize("seed", range(3))
def test_channel_is_absolute_even_if_a_wide_brush_overshoots_the_cells(seed):
    image, truth = make_cells(seed, 30, 320, signal=(700, 1200), radius=11)
    strokes = draw_strokes(truth) * (truth == 1) + ndimage.maximum_filter(truth * (truth > 1), 4)
    assert train(image, np.minimum(strokes, 3)).decisions.absolute_channels == ("channel 1",)


@pytest.mark.parametrize("seed", range(3))
def test_negative_control_without_noise_stays_negative(seed):
    def make_denoised_cells(signal):
        _, truth = make_cells(seed, 30, 320, signal=signal)
        return ndimage.gaussian_filter(np.append([0, 0], signal)[truth] * 1.0, 1.2), truth

    image, truth = make_denoised_cells((300, 1200))
    operator = train(image, draw_strokes(truth))
    image, truth = make_denoised_cells((300,))
    assert np.mean(operator.predict(image) == truth) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_attenuation_with_depth_is_undone_in_slices_that_lack_a_phase(seed):
    image, truth = make_phases(seed, (0.3, 0.4, 0.3), size=128)
    operator = train(image, draw_strokes(truth))
    slices, truths = zip(*(make_phases(seed + z, (0, 0.1, 0.9), size=128) for z in range(1, 13)), strict=True)
    volume = np.array(slices) * np.linspace(1, 0.5, 12)[:, None, None]
    assert np.mean(operator.predict(volume, axes="ZYX") == truths, axis=(1, 2)).min() > 0.95


@pytest.mark.parametrize(("gain", "noise"), [(0.85, 4), (0.7, 4), (0.5, 8)])
def test_exposure_of_a_continuous_range_of_levels_is_not_taken_for_other_class_fractions(gain, noise):
    def make_mottled_scene(seed, noise):
        rng = np.random.default_rng(seed)
        field = ndimage.gaussian_filter(rng.normal(size=(320, 320)), 2.5)
        field /= field.std()
        return rng.normal(130 + 40 * field, noise), (field < -0.5).astype(np.uint8) + 1

    image, truth = make_mottled_scene(0, 4)
    operator = train(image, draw_strokes(truth))
    image, truth = make_mottled_scene(1, noise)
    assert compute_iou(operator.predict(image * gain), truth) > 0.85
