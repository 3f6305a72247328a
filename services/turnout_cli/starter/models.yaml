# The models that Turnout chooses among. These two are placeholders: put in your own.
# A model needs a name, an endpoint and its prices in dollars. All else is optional.

models:
  - name: small
    endpoint: http://127.0.0.1:8080/v1      # or a full URL, ending in /chat/completions, /responses or /messages
    cost_per_1k_input: 0.0001
    cost_per_1k_output: 0.0002
    capabilities: [simple-QA]               # tasks and intents that it gets from the first request on
    context_tokens: 32000
    # supports: [tools, json_schema]        # and vision, audio; it gets no request that needs anything else
    # upstream_model: qwen3-8b              # the provider's name for it
    # params: {temperature: 0.2}            # set in every call; with others it is a new model
    # api_key_env: SMALL_API_KEY            # the variable that holds its key
    # reasoning_strength: 4                 # 0 to 10, for semantic matching
    # knowledge_breadth: 5

  - name: large                             # the dearest, and so the baseline, which is taken to support everything
    endpoint: http://127.0.0.1:8081/v1
    cost_per_1k_input: 0.0025
    cost_per_1k_output: 0.01
    # cost_per_1k_cached_input: 0.00125
    # api_key_env: LARGE_API_KEY
