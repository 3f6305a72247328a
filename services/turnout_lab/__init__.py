"""Turnout away from live traffic: replay, calibration and the demo."""
