"""The systems that Vicino is compared with."""
