# LiteLLM asks Turnwatch about every request and every reply. See docs/litellm.md.
model_list:
  - model_name: chat
    litellm_params:
      model: os.environ/PROVIDER_MODEL
      api_base: os.environ/PROVIDER_URL
      api_key: os.environ/PROVIDER_KEY
      # LiteLLM hides these older kinds of tool from a guardrail. Add this to every model.
      additional_drop_params: [functions, function_call, web_search_options]

guardrails:
  - guardrail_name: turnwatch
    litellm_params:
      guardrail: generic_guardrail_api
      api_base: os.environ/GATE_URL
      api_key: os.environ/GATE_TOKEN
      headers:
        Turnwatch-Role: agent
        Turnwatch-Approval-Wait: "60"
      mode: [pre_call, post_call]
      default_on: true
      # Without this, a streamed tool call reaches the client before it is ruled on.
      streaming_buffer_until_moderated: true
      # Without this, LiteLLM drops the parts of a message that it does not know.
      forward_messages_as_sent: true
      # Other session headers that your clients send.
      extra_headers: [x-session-id, x-claude-code-session-id]
      unreachable_fallback: fail_closed
      fail_on_error: true
      timeout: 180

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
