"""Controls, layouts and the base class that the dock widgets share."""
