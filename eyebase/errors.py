"""The exception hierarchy. Each message is one sentence that gives the cause and the remedy."""


class EyeforgeError(Exception):
    """Base class: the command line prints the message as one line, and the page displays it."""


class InputError(EyeforgeError):
    """An input file or value is invalid."""


class LimitError(InputError):
    """An input exceeds a documented limit."""


class FaceError(InputError):
    """The photo shows no face that glasses can be fitted to."""


class ModelError(EyeforgeError):
    """A model is missing, corrupt or of the wrong type."""


class OutputError(EyeforgeError):
    """A result cannot be written to the requested path or in the requested format."""


class TrainingError(EyeforgeError):
    """A fit or a training run cannot continue."""
