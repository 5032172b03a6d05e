# Scrapes one worker that was started with "vetoline serve --http 4318".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: vetoline
    # If the workers have a VETOLINE_TOKEN:
    # authorization: {credentials_file: /run/secrets/vetoline_token}
    static_configs:
      - targets: ["127.0.0.1:4318"]
