"""What a gateway tells its operators: logs, metrics and notifications."""
