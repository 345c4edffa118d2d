"""What the console shows and changes. Its routes are in `web.routes.dashboard`."""
