"""The tables and the HTML report of an output directory."""
