"""What replicas share: commands, stays and reloads."""
