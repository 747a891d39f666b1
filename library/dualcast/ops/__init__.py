"""The namespace: each array primitive beside its rules."""
