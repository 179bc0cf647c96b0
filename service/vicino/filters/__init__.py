"""Conditions on labels, targets and metadata: the language, and the columns that it is evaluated on."""
