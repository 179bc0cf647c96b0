"""The HTTP layer: the only FastAPI code. A route parses, calls one method of the engine, and renders."""
