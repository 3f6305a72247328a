"""The gateway over HTTP: the applications' routes, and what all routes are built from."""
