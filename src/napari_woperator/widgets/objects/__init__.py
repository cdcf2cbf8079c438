"""The Objects widget, which finds, corrects, measures and classifies objects."""
