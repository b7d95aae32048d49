# LiteLLM sends Turnwatch its logs. Nothing is blocked or delayed. See docs/litellm.md.
model_list:
  - model_name: chat
    litellm_params:
      model: os.environ/PROVIDER_MODEL
      api_base: os.environ/PROVIDER_URL
      api_key: os.environ/PROVIDER_KEY

litellm_settings:
  callbacks: [turnwatch]
  # Without this, a client can keep a call out of the logs by sending "no-log": true.
  global_disable_no_log_param: true

callback_settings:
  turnwatch:
    callback_type: generic_api
    endpoint: os.environ/GATE_LOGS_URL
    headers:
      x-api-key: os.environ/GATE_TOKEN
    # By default LiteLLM drops a batch at its first failure.
    max_retries: 6
    retry_delay: 1
    timeout: 180

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
