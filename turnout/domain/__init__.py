"""What every layer speaks of: events, ids, errors, a request's facts, prices and tally rows."""
