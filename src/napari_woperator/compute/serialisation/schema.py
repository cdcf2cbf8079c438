"""The stored schema of a .wop file: every JSON key and array name, beside the attribute that holds its value.

The keys are the file format and never change. To rename an attribute, change its name here as well.
"""

from .keys import Key, Record

METHOD: Record = {
    "per_slice": Key("per_slice"),
    "scale": Key("scale"),
    "size": Key("size"),
    "footprint": Key("footprint"),
    "share": Key("share"),
    "levels": Key("levels"),
    "quantisation": Key("quantisation"),
    "name": Key("name"),
    "smoothing": Key("smoothing"),
    "capacity": Key("capacity"),
    "class_shares": Key("class_shares"),
    "normalise": Key("normalise"),
    "alpha": Key("alpha"),
    "search": Key("search"),
    "mode_filters": Key("mode_filters"),
    "windows": Key("windows"),
    "count": Key("count"),
    "points": Key("points"),
}
"""The settings of all methods. Each method has some of them."""

PROTOTYPE: Record = {
    "share": Key("share"),
    "level": Key("level"),
    "variance": Key("variance"),
    "curvature": Key("curvature"),
    "skew": Key("skew"),
    "grain": Key("grain"),
    "deviations": Key("deviations"),
}

APPEARANCE: Record = {
    "prototypes": Key("prototypes", PROTOTYPE, "list"),
    "scores": Key("scores"),
    "median": Key("median"),
    "structure_level": Key("structure_level"),
    "amplitude": Key("amplitude"),
    "sharpness": Key("sharpness"),
    "variety": Key("variety"),
    "has_background": Key("has_background"),
    "background_share": Key("background_share"),
    "darkest": Key("darkest"),
    "flat_is_data": Key("flat_is_data"),
}

COMPONENT: Record = {
    "weight": Key("weight"),
    "level": Key("level"),
    "level_deviation": Key("level_deviation"),
    "variance": Key("variance"),
    "amplitude_deviation": Key("amplitude_deviation"),
    "roughness": Key("roughness"),
}

INTENSITY_MODEL: Record = {
    "cell_size": Key("cell_size"),
    "components": Key("components", COMPONENT, "list"),
    "class_levels": Key("class_levels"),
    "is_absolute": Key("is_absolute"),
    "median_level": Key("median_level"),
    "amplitude": Key("amplitude"),
    "noise_variance": Key("noise_variance"),
    "has_background": Key("has_background"),
    "min_level": Key("min_level"),
    "flat_is_data": Key("flat_is_data"),
}

CHANNEL: Record = {
    "centre": Key("centre"),
    "spread": Key("spread"),
    "background": Key("background"),
    "calm": Key("max_background_deviation"),
    "appearance": Key("appearance", APPEARANCE),
    "intensity_model": Key("intensity_model", INTENSITY_MODEL, omitted=(None,)),
}

NORMALISATION: Record = {
    "channels": Key("channels", CHANNEL, "list"),
    "adaptive": Key("adaptive"),
    "binary": Key("binary"),
    "depth": Key("depth"),
    "tints": Key("tints"),
}

MERGE_MODEL: Record = {
    "bias": Key("bias"),
    "separation": Key("separation"),
    "irregularity": Key("irregularity"),
    "elongation": Key("elongation"),
    "contact_width": Key("contact_width"),
    "faintness": Key("faintness"),
    "part_excess": Key("part_excess"),
    "union_excess": Key("union_excess"),
    "part_width": Key("part_width"),
    "size_ratio": Key("size_ratio"),
    "contrast": Key("contrast"),
    "union_size": Key("union_size"),
    "median_size": Key("median_size"),
    "log_size_deviation": Key("log_size_deviation"),
}

WATERSHED_PARAMETERS: Record = {
    "distance": Key("distance_weight"),
    "certainty": Key("log_odds_weight"),
    "core": Key("seed_weight"),
    "sigma": Key("sigma"),
    "valley": Key("min_depth"),
    "neck": Key("min_constriction"),
    "fragment": Key("min_fragment_size"),
    "share": Key("min_size_ratio"),
    "smallest": Key("min_size"),
    "weakest": Key("min_total_log_odds"),
    "saturation": Key("saturation", omitted=(1000.0,)),
    "uses_shape": Key("uses_shape", omitted=(False,)),
    "min_peak_log_odds": Key("min_peak_log_odds", omitted=(0.0,)),
    "merge_model": Key("merge_model", MERGE_MODEL, omitted=(None,)),
}

OBJECT_FILTERS: Record = {
    "min_size": Key("min_size"),
    "max_size": Key("max_size"),
    "drop_border": Key("drop_border"),
    "fill_holes": Key("fill_holes"),
    "split": Key("split"),
}

OBJECT_SET: Record = {
    "name": Key("name"),
    "classes": Key("classes"),
    "source": Key("source"),
    "distance": Key("distance"),
    "exclude_source": Key("exclude_source"),
    "filters": Key("filters", OBJECT_FILTERS),
    "parent": Key("parent"),
    "measurements": Key("measurements"),
    "classifier": Key("classifier", omitted=(None,)),  # its field names are its stored keys
    "kind_names": Key("kind_names", omitted=({},)),
    "kind_colours": Key("kind_colours", omitted=({},)),
}

PLATE_LAYOUT: Record = {
    "well_pattern": Key("well_pattern"),
    "plate_map": Key("plate_map"),
}

TRACKING: Record = {
    "objects": Key("objects"),
    "max_gap": Key("max_gap"),
    "divisions": Key("divisions"),
    "subtract_drift": Key("subtract_drift"),
}

ANALYSIS: Record = {
    "object_sets": Key("object_sets", OBJECT_SET, "list"),
    "plate": Key("plate", PLATE_LAYOUT, omitted=(None,)),
}

FEATURE_MAP: Record = {
    "kind": Key("kind"),
    "level": Key("level"),
    "grain": Key("source_level"),
}

MODEL: Record = {
    "planes": Key("feature_maps", FEATURE_MAP, "list"),
}

OPERATOR: Record = {
    "ids": Key("ids"),
    "names": Key("names"),
    "colours": Key("colours"),
    "axes": Key("axes"),
    "input_names": Key("input_channel_names"),
    "input_picked": Key("input_channel_selection"),
    "spacing": Key("spacing"),
    "unit": Key("unit"),
    "method": Key("method", METHOD),
    "seed": Key("seed"),
    "zero_is_class": Key("zero_is_class"),
    "scale": Key("scale"),
    "blended_slices": Key("blended_slice_count"),
    "normalisation": Key("normalisation", NORMALISATION),
    "partings": Key("watershed_parameters", WATERSHED_PARAMETERS, "mapping"),
    "filters": Key("filters", OBJECT_FILTERS, "mapping"),
    "analysis": Key("analysis", ANALYSIS, omitted=(None,)),
    "tracking": Key("tracking", TRACKING, omitted=(None,)),
    "model": Key("model", MODEL),
    "cores": Key("seed_model", MODEL),
}

MULTISCALE_ARRAYS: Record = {
    "points": Key("points"),
    "tables": Key("tables"),
    "seen": Key("is_observed"),
    "gains": Key("gains"),
    "first": Key("first_stage_size"),
    "bias": Key("bias"),
    "smoothing": Key("smoothing_index"),
    "rgb": Key("rgb"),
    "z_scale": Key("z_scale"),
    "feature_set": Key("feature_set"),
    "held_out_errors": Key("held_out_errors"),
    "density_point_indices": Key("density_point_indices"),
    "density_whitening": Key("density_whitening"),
    "density_centroids": Key("density_centroids"),
    "density_squared_radii": Key("density_squared_radii"),
    "density_anchor_positions": Key("density_anchor_positions"),
    "density_anchor_values": Key("density_anchor_values"),
}

_CLASSIC_ARRAYS: Record = {
    "footprint": Key("footprint"),
    "cuts": Key("thresholds"),
    "per_window": Key("per_window"),
    "points": Key("points"),
    "gains": Key("gains"),
    "entropy": Key("entropy"),
    "branches": Key("child_masks"),
    "shares": Key("node_probabilities"),
}

SINGLE_WINDOW_ARRAYS: Record = {
    **_CLASSIC_ARRAYS,
    "filters": Key("filter_radii"),
    "alpha": Key("alpha"),
}

TWO_LEVEL_ARRAYS: Record = {
    **_CLASSIC_ARRAYS,
    "lengths": Key("point_counts"),
    "nodes": Key("node_counts"),
    "factors": Key("log_factors"),
}

SEED_MODEL_PREFIX = "cores-"
"""The prefix of the array names of the model for object seeds."""
