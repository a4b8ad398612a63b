# Each replica is scraped by itself: through the proxy, every scrape would reach another one.
scrape_configs:
  - job_name: momentap
    scrape_interval: 15s
    authorization:
      credentials_file: /run/secrets/token
    dns_sd_configs:
      - names: [replica]
        type: A
        port: 8000
        refresh_interval: 15s
