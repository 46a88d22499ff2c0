"""Top-down attention: where each class is in an image, and glimpses of those places."""
