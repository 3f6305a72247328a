"""`turnout demo`: the real gateway among simulated models and users."""
