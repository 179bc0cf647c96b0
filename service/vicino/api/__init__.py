"""The HTTP layer: the only FastAPI code. A route parses, calls one function of the core, and renders."""
