"""The container's half of wheel-install: it installs, looks, and records what it saw.

Runs on the image's Python, 3.9 or later, with only the standard library and pip.
"""
