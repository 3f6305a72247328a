data_dir: /var/lib/turnout
reports_dir: /var/lib/turnout-reports
secret: ${TURNOUT_SECRET}
audit:
  enabled: ${TURNOUT_AUDIT}
  daily_budget_usd: ${TURNOUT_AUDIT_DAILY_BUDGET_USD}
kafka:
  bootstrap_servers: kafka:19092
auth:
  admin_token: ${TURNOUT_ADMIN_TOKEN}
  api_keys:
    - name: default
      key: ${TURNOUT_API_KEY}
