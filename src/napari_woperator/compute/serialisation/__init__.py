"""The .wop file, and migration from its earlier versions."""
