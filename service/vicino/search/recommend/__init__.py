"""Recommendations: from examples to candidates, and from candidates to a page of picks."""
