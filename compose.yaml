services:
  recsys:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 60s
    environment:
      RECSYS_API_KEY: ${RECSYS_API_KEY:?choose a key for the API}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data

volumes:
  data:
