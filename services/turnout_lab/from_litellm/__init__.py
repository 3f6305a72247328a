"""From the config of a LiteLLM proxy to Turnout's files."""
