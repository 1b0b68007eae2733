"""Requests, job records and where they are stored."""
