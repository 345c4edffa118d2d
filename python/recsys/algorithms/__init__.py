"""Fitting models: `fit.fit` is the one way in, over `interactions.Interactions`."""
