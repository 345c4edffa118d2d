"""What a visitor's browser may do: the tracker, user tokens, and the three public routes."""
