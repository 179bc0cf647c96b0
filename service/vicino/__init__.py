"""Vicino: a REST nearest-neighbour service."""

from importlib.metadata import version

__version__ = version("vicino")
