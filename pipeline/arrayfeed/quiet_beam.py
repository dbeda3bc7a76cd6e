"""Apache Beam, imported without the dozen notices that it and Google's clients print."""

import logging
import warnings

_disabled = logging.root.manager.disable
logging.disable(logging.WARNING)
try:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import apache_beam as beam
finally:
    logging.disable(_disabled)

__all__ = ["beam"]
