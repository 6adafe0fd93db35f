"""The outside world: files, Redis, Celery, GitHub and keys."""
