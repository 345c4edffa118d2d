"""Plain recounts of the built-in jobs, mostly in SQL. They use none of the jobs' operators."""
