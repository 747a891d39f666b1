"""The errors and warnings that users may want to catch."""


class TracingError(TypeError):
    """A value that is being differentiated or compiled went where that cannot follow."""


class ScalarIndexingError(RuntimeError):
    """One element of an array was indexed under `allow_scalar(False)`."""


class ScalarIndexingWarning(UserWarning):
    """One element of an array was indexed, which costs a GPU a launch or a copy each time."""
