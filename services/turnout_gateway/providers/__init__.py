"""Calls to model providers, and their budgets and health."""
