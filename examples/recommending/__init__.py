"""The parts of `examples/recommender.py`."""
