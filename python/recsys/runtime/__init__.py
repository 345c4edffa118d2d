"""Starting, supervising and waiting for the processes of `recsys up`."""
