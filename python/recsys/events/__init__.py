"""Record types and their decoding. Nothing here reads a file or a socket."""
