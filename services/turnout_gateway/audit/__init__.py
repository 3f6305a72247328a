"""Audits: a second answer to a request that has been served, and a blind comparison of the two."""
