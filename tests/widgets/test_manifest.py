from pathlib import Path

from npe2 import PluginManifest


def test_manifest_is_valid_and_matches_installed_manifest():
    manifest = PluginManifest.from_file(Path(__file__).parents[2] / "napari.yaml")
    manifest.validate_imports()
    assert PluginManifest.from_distribution("napari-woperator").contributions == manifest.contributions
