"""Keep users' names as text, wherever they are shown."""


def printable(text: object) -> str:
    """Spell out line breaks, control codes and bytes that are not text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
