"""Adapters for training frameworks, one module each; see docs/frameworks.md.

Importing this package imports no framework. Importing one of its modules needs only that module's.
"""
