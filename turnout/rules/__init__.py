"""Rules: matching them, editing them, and what is shown of each."""
