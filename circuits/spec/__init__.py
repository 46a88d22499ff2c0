"""A circuit as frozen data: its parts, the checked whole, and the shorthand."""
