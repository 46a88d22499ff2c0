"""The compiled form of single operations."""
