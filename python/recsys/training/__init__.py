"""Training a model on the archive, and publishing, listing and rolling back its versions."""
