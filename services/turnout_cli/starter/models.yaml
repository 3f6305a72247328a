# The models that Turnout chooses among. These two are a start: put in your own.
# A provider's model needs a name, an endpoint and its key. Its prices and context come from a table,
# and `turnout check` shows them.

models:
  - name: small
    endpoint: https://api.openai.com/v1/responses   # or a base URL, or one ending in /chat/completions or /messages
    upstream_model: gpt-6-luna              # the provider's name for it, if that is not `name`
    # api_key_env: OPENAI_API_KEY           # the variable that holds its key
    capabilities: [simple-QA]               # tasks and intents that it gets from the first request on
    supports: [tools, json_schema, vision]  # it gets no request that needs anything else
    # params: {reasoning: {effort: low}}    # set in every call; with others it is a new model
    # reasoning_strength: 4                 # 0 to 10, for semantic matching
    # knowledge_breadth: 5

  - name: large                             # the dearest, and so the baseline, which is taken to support everything
    endpoint: https://api.openai.com/v1/responses
    upstream_model: gpt-6.2-sol
    # api_key_env: OPENAI_API_KEY

  # - name: claude-haiku-5-5
  #   endpoint: https://api.anthropic.com/v1/messages
  #   api_key_env: ANTHROPIC_API_KEY

  # - name: proxied                         # where the endpoint does not say whose model it is
  #   endpoint: https://llm.example.com/v1
  #   price_as: anthropic/claude-sonnet-5-6

  # - name: qwen3-8b                        # a server of your own has the prices that you write, in dollars
  #   endpoint: http://127.0.0.1:8080/v1
  #   cost_per_1k_input: 0.0001
  #   cost_per_1k_output: 0.0002
  #   context_tokens: 32000
