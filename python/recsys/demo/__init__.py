"""The demos, and the generator of their traffic."""
