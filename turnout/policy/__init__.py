"""A snapshot, and the chances that it gives: the read side of learning."""
