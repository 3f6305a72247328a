"""What replicas share: commands, keys, stays and reloads."""
