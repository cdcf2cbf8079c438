"""The ROI format of ImageJ and Fiji."""
