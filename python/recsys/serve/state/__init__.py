"""What a server keeps in memory for ranking, and how it is kept in step with Redis."""
