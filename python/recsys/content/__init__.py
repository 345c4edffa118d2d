"""Vectors from what items say about themselves: their words, and a sentence encoder."""
