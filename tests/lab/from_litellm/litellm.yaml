model_list:
  - model_name: gpt-4o
    litellm_params:
      model: azure/prod-4o
      api_base: os.environ/AZURE_EAST_BASE
      api_key: os.environ/AZURE_EAST_KEY
      api_version: 2024-10-21
      rpm: 900
    model_info: {id: east, base_model: azure/gpt-4o}
  - model_name: gpt-4o
    litellm_params:
      model: azure/prod-4o-se
      api_base: os.environ/AZURE_SWEDEN_BASE
      api_key: hush-azure-0123
      api_version: "2024-10-21"
      rpm: 300
      timeout: 45
    model_info: {id: sweden, base_model: azure/gpt-4o}
  - model_name: mini-low
    litellm_params:
      model: openai/gpt-5-mini
      api_base: os.environ/OPENAI_BASE
      reasoning_effort: low
      extra_headers:
        Helicone-Auth: Bearer hush-header
        X-Team: search
  - model_name: sonnet
    litellm_params:
      model: anthropic/claude-sonnet-4-5
      api_base: os.environ/ANTHROPIC_BASE
      api_key: os.environ/ANTHROPIC_API_KEY
      order: 1
  - model_name: sonnet
    litellm_params:
      model: bedrock/eu.anthropic.claude-sonnet-4-5-20250929-v1:0
      aws_region_name: eu-west-3
      aws_bedrock_runtime_endpoint: os.environ/BEDROCK_BASE
      aws_access_key_id: os.environ/AWS_ACCESS_KEY_ID
      aws_secret_access_key: hush-aws
      order: 2
  - model_name: haiku
    litellm_params:
      model: vertex_ai/claude-haiku-4-5@20251001
      litellm_credential_name: vertex
  - model_name: flash
    litellm_params:
      model: vertex_ai/gemini-2.5-flash
      litellm_credential_name: vertex
  - model_name: "llama-*"
    litellm_params:
      model: hosted_vllm/meta-llama/Llama-3.3-70B-Instruct
      api_base: os.environ/VLLM_BASE
      api_key: none
      temperature: 0.20
      input_cost_per_token: 0.0000002
      output_cost_per_token: 6e-7
  - model_name: "openai/*"
    litellm_params:
      model: "openai/*"
      api_base: os.environ/OPENAI_BASE
  - model_name: vectors
    litellm_params: {model: text-embedding-3-small, api_base: os.environ/OPENAI_BASE}
  - model_name: pictures
    litellm_params: {model: openai/gpt-image-1, api_key: hush-pictures}
    model_info: {mode: image_generation}

credential_list:
  - credential_name: vertex
    credential_values:
      api_base: os.environ/VERTEX_BASE
      vertex_project: shop
      vertex_location: us-east5

router_settings:
  routing_strategy: latency-based-routing
  num_retries: 2
  redis_password: hush-redis
  model_group_alias: {gpt-4: gpt-4o}
  fallbacks:
    - gpt-4o: [sonnet, openai/gpt-4.1]
  default_fallbacks: [mini-low]

litellm_settings:
  request_timeout: 120
  success_callback: [langfuse]

general_settings:
  master_key: sk-hush-master
  database_url: postgresql://litellm:hush-database@db/litellm

environment_variables:
  LANGFUSE_SECRET_KEY: hush-langfuse
