"""Neighbours, and the predictions that are made from them."""
