"""The base estimator: the template of ``fit``, and the public methods of a fitted model."""
