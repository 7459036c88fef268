"""The one trainer behind ``tuned`` and ``turnlab.fitting``, which differ only in their features.

``folds`` splits the calls so that no caller or voice is on both sides. ``crossfit`` trains and calibrates a
model without each fold, and one on all calls. ``fingerprints`` recognises a training call later, so that it
gets the model that never saw it. ``storage`` is the file.
"""
