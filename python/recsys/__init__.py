"""A real-time recommender for news, video and shop sites."""
