"""Feedback: its intake, its fusion into a reward, and what counts as a rating."""
