"""The TIFF family: plain, ImageJ, OME, Micro-Manager, LSM, STK and whole-slide files."""
