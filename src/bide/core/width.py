"""How many cells of a terminal a text takes."""


def text_width(text: str) -> int:
    if text.isascii():  # which spares most commands the loading of the tables
        return len(text)
    import wcwidth

    return wcwidth.width(text, control_codes="ignore")


def fit(text: str, cells: int) -> str:
    """One line, cut to this many cells."""
    text = text[: 4 * cells]
    if text_width(text) <= cells:
        return text
    text = text[: cells - 1]
    while text_width(text) >= cells:
        text = text[:-1]
    return text + "…"
