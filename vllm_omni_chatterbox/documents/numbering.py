"""The numbers of lists and chapters."""

_ROMAN = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}


def numeral(number: int, style: str) -> str:
    """`style` is as HTML names it: 1, a, A, i or I. Roman numerals are given in digits, as they are said."""
    return chr(ord(style) + number - 1) if style in ("a", "A") and 1 <= number <= 26 else str(number)


def value_of(written: str) -> int:
    """Of digits or of a Roman numeral."""
    if written.isdecimal():
        return int(written)
    values = [_ROMAN[letter] for letter in written.upper()]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))
