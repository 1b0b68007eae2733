"""The Celery app, the stage supervisor and the reconciler."""
