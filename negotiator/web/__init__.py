"""The status page, its JSON, a health check and metrics. All of it only reads."""
