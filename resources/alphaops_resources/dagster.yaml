telemetry:
  enabled: false

concurrency:
  pools:
    # Steps that call a model are in the pool `llm`, which holds across runs.
    granularity: op
    default_limit: 2

python_logs:
  managed_python_loggers: [alphaops]
  python_log_level: INFO
