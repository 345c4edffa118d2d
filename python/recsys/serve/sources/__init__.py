"""The sources of a blended list. Each recalls candidates, then gives its signals for them all."""
