"""From many images to features and classes."""
