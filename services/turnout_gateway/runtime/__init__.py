"""What every part of a gateway stands on: the config in force, the clock and background tasks."""
