"""The API, the webhook and the dashboard."""
