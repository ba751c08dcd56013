# Scrapes the replicas of compose.yaml. /metrics needs the API key, which is read from a file.
scrape_configs:
  - job_name: noskew
    metrics_path: /metrics
    authorization:
      type: Bearer
      credentials_file: /run/secrets/noskew-api-key
    # Each replica has counts of its own, so scrape them all, and not the proxy before them.
    static_configs:
      - targets: ["replica-a:8000", "replica-b:8000"]
