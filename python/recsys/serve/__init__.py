"""Ranking. `Recommender` is the way in; `pipeline.rank` is the method."""
