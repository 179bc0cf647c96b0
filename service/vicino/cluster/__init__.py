"""Spreading datasets over machines: each shard is a Ray actor that follows its part of the store."""
