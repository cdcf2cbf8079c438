"""The distribution of the features of the training images, against which prediction detects novelty."""
