"""One module for each group of routes. Each has `routes(service)`."""
