"""How well a dataset predicts, which settings suit it, and what is wrong with it."""
