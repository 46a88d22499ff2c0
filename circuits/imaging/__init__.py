"""Pictures: reading them, filtering them, and encoding them as the rates of an input."""
