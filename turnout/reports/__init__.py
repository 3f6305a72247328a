"""Where the money went, and where it would go: saving, ledger, cost and forecast."""
