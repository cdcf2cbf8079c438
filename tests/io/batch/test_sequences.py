"""After any sequence of runs, the tables are consistent with the outputs and list each image once."""

import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from napari_woperator.compute import load
from napari_woperator.io import BatchOptions, read_image, run_batch
from napari_woperator.io.outlines import read_outlines
from tests.io.scenes import create_scene, save_tiff, train_cached_operator

SHAPE = (24, 32)
CLASS_ID = 7
INPUT_NAMES = st.sampled_from(["day1/a.tif", "day2/a.tif", "day1/b.tif", "c.tif"])
REGIONS = {"left.tif": np.indices(SHAPE)[1] < 16, "top.tif": np.indices(SHAPE)[0] < 12}
SETTINGS = {
    "operator_seed": st.sampled_from([0, 1]),
    "min_size": st.sampled_from([0, 60]),
    "class_name": st.sampled_from(["cell", "nucleus"]),
    "format": st.sampled_from(["tiff", "zarr"]),
    "probabilities": st.booleans(),
    "objects": st.sampled_from([None, CLASS_ID]),
    "outlines": st.sampled_from([(), ("geojson",), ("imagej",)]),
    "within": st.sampled_from([None, *REGIONS]),
    "tables": st.sampled_from(["csv", "tsv"]),
}
SETTING_CHANGES = st.one_of([st.fixed_dictionaries({name: values}) for name, values in SETTINGS.items()])


@functools.cache
def create_image(seed):
    return create_scene(SHAPE, seed)[0]


class BatchMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.input_directory = self.root / "in"
        self.output_directory = self.root / "out"
        self.image_count = 0
        self.seeds_by_result = {}
        for name, mask in REGIONS.items():
            save_tiff(self.root / name, mask.astype(np.uint8))

    def teardown(self):
        shutil.rmtree(self.root)

    @initialize(options=st.fixed_dictionaries(SETTINGS))
    def run_first_batch(self, options):
        self.options = options | {"objects": CLASS_ID}
        self.write_image("day1/a.tif")
        self.apply_operator({}, "resume", ".")

    def write_image(self, name):
        """Write an image with a new seed, so that its pixels identify it."""
        self.image_count += 1
        save_tiff(self.input_directory / name, create_image(self.image_count))

    @rule(name=INPUT_NAMES, mode=st.sampled_from(["resume", "both"]))
    def add_image_and_run(self, name, mode):
        self.write_image(name)
        self.apply_operator({}, mode, ".")

    @rule(index=st.integers(0, 3), name=INPUT_NAMES, mode=st.sampled_from(["resume", "both", "neither"]))
    def rename_image_and_run(self, index, name, mode):
        paths = sorted(self.input_directory.rglob("*.tif"))
        target = self.input_directory / name
        target.parent.mkdir(exist_ok=True)
        paths[index % len(paths)].replace(target)
        self.apply_operator({}, mode, ".")

    @rule(attribute=st.sampled_from(["input_directory", "output_directory"]))
    def rename_directory(self, attribute):
        directory = getattr(self, attribute)
        setattr(self, attribute, directory.rename(directory.with_name(directory.name + "x")))

    @rule(
        changes=SETTING_CHANGES,
        mode=st.sampled_from(["resume", "overwrite", "both", "neither"]),
        subset=st.sampled_from([".", "day1", "day2"]),
    )
    def apply_operator(self, changes, mode, subset):
        self.options |= changes
        options = dict(self.options)
        operator = train_cached_operator(options.pop("operator_seed")).with_legend(
            {CLASS_ID: options.pop("class_name")}, {}
        )
        operator = operator.with_filters(CLASS_ID, min_size=options.pop("min_size"))
        if options["objects"] is None:
            options["outlines"] = ()
        if options["within"]:
            options["within"] = str(self.root / options["within"])
        options["resume"] = mode in ("resume", "both")
        options["overwrite"] = mode in ("overwrite", "both")
        inputs = self.input_directory / subset
        if not any(inputs.rglob("*.tif")):
            inputs = self.input_directory
        tables_before = self.list_tables()

        outcomes = run_batch(operator, inputs, self.output_directory, BatchOptions(recursive=True, **options))

        for name in tables_before - self.list_tables():
            assert name in outcomes.remark
        for outcome in outcomes:
            if outcome.status == "failed":
                assert not options["overwrite"], outcome.messages
                assert "overwrite" in outcome.messages[0]
            else:
                assert all(path.exists() for path in outcome.outputs)
                self.seeds_by_result[outcome.outputs[0].name] = self.find_seed(outcome.source)
        self.check_directory(outcomes)

    def find_seed(self, path):
        pixels = tifffile.imread(path)
        return next(seed for seed in range(1, self.image_count + 1) if np.array_equal(pixels, create_image(seed)))

    def list_tables(self):
        return {path.name for path in self.output_directory.glob("*.?sv")}

    def read_table(self, name):
        path = self.output_directory / f"{name}.{self.options['tables']}"
        assert str(self.root) not in path.read_text("utf-8")
        return pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",", keep_default_na=False, dtype=str)

    def check_directory(self, outcomes):
        summary = self.read_table("summary")
        rows = summary[summary["class"] == str(CLASS_ID)]
        listed_files = [*rows["file"], *summary[summary["class"] == ""]["file"]]
        assert len(set(listed_files)) == len(listed_files)
        seeds = [self.seeds_by_result[name] for name in rows["result"]]
        assert len(set(seeds)) == len(seeds)
        for outcome in outcomes:
            if outcome.status != "failed":
                (file,) = rows[rows["result"] == outcome.outputs[0].name]["file"]
                assert (self.output_directory / file).samefile(outcome.source)

        expected_names = {"report.html", ".woperator", f"summary.{self.options['tables']}"}
        object_rows = None
        if rows["objects"].any() or self.options["objects"]:
            expected_names.add(f"objects.{self.options['tables']}")
            object_rows = self.read_table("objects")
            assert set(object_rows["result"]) <= set(rows[rows["objects"] != ""]["result"])
        for _, row in rows.iterrows():
            expected_names |= self.check_result(row, object_rows)
        assert {path.name for path in self.output_directory.iterdir()} == expected_names

    def check_result(self, row, object_rows):
        """Recompute the outputs of `row` from its provenance columns alone, and return their names."""
        stem = row["result"].rpartition("_segmentation")[0]
        image = create_image(self.seeds_by_result[row["result"]])
        operator = load(self.output_directory / ".woperator" / f"{row['operator']}.wop")
        region = REGIONS[Path(row["region"].split()[0]).name] if row["region"] else np.ones(SHAPE, bool)
        labels = read_image(self.output_directory / row["result"]).data
        np.testing.assert_array_equal(labels, operator.predict(image, report=lambda _: None))
        assert int(row["pixels"]) == np.count_nonzero((labels == CLASS_ID) & region)
        names = {row["result"]}

        probability_paths = list(self.output_directory.glob(f"{stem}_probabilities.*"))
        for path in probability_paths[:1]:
            expected = operator.predict_proba(image, report=lambda _: None)
            np.testing.assert_array_equal(np.moveaxis(read_image(path).data, 0, -1), expected)
            names.add(path.name)
        if not row["filters"]:
            assert row["objects"] == ""
            return names

        min_size = {"none": 0, "min_size=60 px": 60}[row["filters"]]
        expected = operator.with_filters(CLASS_ID, min_size=min_size).predict_objects(
            image, CLASS_ID, report=lambda _: None
        )
        paths = list(self.output_directory.glob(f"{stem}_objects.*"))
        (objects_path,) = [path for path in paths if path.suffix in (".tif", ".zarr")]
        np.testing.assert_array_equal(read_image(objects_path).data, expected)
        inside_ids = [
            object_id for object_id in range(1, expected.max() + 1) if region[expected == object_id].mean() > 0.5
        ]
        assert int(row["objects"]) == len(inside_ids)
        assert list(map(int, object_rows[object_rows["result"] == row["result"]]["object"])) == inside_ids
        for path in set(paths) - {objects_path}:
            areas = {outline.object_id: outline.geometry.area for outline in read_outlines(path)}
            assert areas == {object_id: np.count_nonzero(expected == object_id) for object_id in inside_ids}
        return names | {path.name for path in paths}


TestBatchSequences = BatchMachine.TestCase
TestBatchSequences.settings = settings(max_examples=12, stateful_step_count=8)
