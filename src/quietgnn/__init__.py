"""Train graph neural networks on many processes, moving few bytes and counting every one.

The public surface is the command line, the config keys, and the names in `__all__`.
Every submodule is internal.
"""

from quietgnn.errors import QuietGNNError

__all__ = ["QuietGNNError", "__version__"]
__version__ = "0.1.0"
