"""Plain text in pdflatex: its source, and an estimate of its typeset size.

The source needs no package and no particular font encoding. Widths are in em, for Computer Modern, which is wider than
Times. They are rounded up, so that a layout that fits by estimate also fits when it is compiled.
"""

import re
import unicodedata

MAX_WORD_LENGTH = 24  # A longer word, such as a path, may break between any two characters.

_MATH_SYMBOLS = {
    "±": "pm", "×": "times", "÷": "div", "·": "cdot", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx",
    "∞": "infty", "√": "surd", "→": "rightarrow", "←": "leftarrow", "↑": "uparrow", "↓": "downarrow",
    "†": "dagger", "‡": "ddagger", "•": "bullet", "\N{MICRO SIGN}": "mu",
}  # fmt: skip
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATH_SYMBOLS |= dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True))
_TEXT_SYMBOLS = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless", ">": "textgreater",
    "|": "textbar", "–": "textendash", "—": "textemdash", "…": "dots", "§": "S", "ß": "ss", "æ": "ae", "Æ": "AE",
    "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "“": "textquotedblleft", "”": "textquotedblright",
    "\N{LEFT SINGLE QUOTATION MARK}": "textquoteleft", "\N{RIGHT SINGLE QUOTATION MARK}": "textquoteright",
    "\N{LATIN SMALL LETTER DOTLESS I}": "i",
}  # fmt: skip
_SOURCES = {character: rf"\ensuremath{{\{name}}}" for character, name in _MATH_SYMBOLS.items()}
_SOURCES |= {character: rf"\{name}{{}}" for character, name in _TEXT_SYMBOLS.items()}
_SOURCES |= {character: "\\" + character for character in "&%$#_{}"}
_SOURCES |= {"[": "{[}", "*": "{*}"}  # After `\\`, these would start its arguments.
_SOURCES |= {'"': r"\texttt{\symbol{34}}", "`": r"\texttt{\symbol{18}}", "\N{MINUS SIGN}": r"\ensuremath{-}"}
_SOURCES |= {"°": r"\ensuremath{^\circ}", "²": r"\textsuperscript{2}", "³": r"\textsuperscript{3}"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)

_WIDTH_CLASSES = {
    0.28: "il.,:;!'|[]",
    0.34: " fj-",
    0.40: "rstI()",
    0.45: "cez",
    0.50: "0123456789ago–/",
    0.56: "bdhknpquvxyJSμσ_",
    0.79: "wABCDEFGHKLNOPQRTUVXYZ+=<>±×≤≥\N{MINUS SIGN}",
    0.84: "m%",
}
_WIDTHS = {character: width for width, characters in _WIDTH_CLASSES.items() for character in characters}
_DEFAULT_WIDTH = 1.2


def escape_text(text: str) -> str:
    """Return LaTeX source that typesets `text` literally.

    Args:
        text: Any text. Runs of white space become one space.

    Returns:
        ASCII source. A character that the standard fonts lack appears as its code point, such as "[U+4E2D]".
    """
    words = []
    for word in _normalize_text(text).split():
        separator = r"\allowbreak{}" if len(word) > MAX_WORD_LENGTH else ""
        words.append(separator.join(_convert_character(character) or "" for character in word))
    return re.sub(r"([-',])(?=\1)", r"\1{}", " ".join(words))  # Prevent ligatures, as in `--option`.


def estimate_width(text: str) -> float:
    """Estimate the typeset width of text on one line.

    Args:
        text: Any text.

    Returns:
        An upper bound on the width, in em.
    """
    return sum(_WIDTHS.get(character, _DEFAULT_WIDTH) for character in _normalize_text(text))


def split_words(text: str) -> list[str]:
    """Split text at the positions where a line may break.

    Args:
        text: Any text.

    Returns:
        The words. A long word is divided into pieces of at most `MAX_WORD_LENGTH` characters.
    """
    return re.findall(rf"\S{{1,{MAX_WORD_LENGTH}}}", _normalize_text(text))


def wrap_text(text: str, width: float) -> list[str]:
    """Break `text` into lines.

    Args:
        text: Any text.
        width: The maximum line width in em. A wider word gets its own line.

    Returns:
        At least one line.
    """
    lines: list[str] = []
    for word in split_words(text):
        if lines and estimate_width(f"{lines[-1]} {word}") <= width + 1e-6:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines or [""]


def _normalize_text(text: str) -> str:
    """Collapse white space, and replace each character that has no LaTeX source with its code point."""
    characters = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(
        character if _convert_character(character) else f"[U+{ord(character):04X}]" for character in characters
    )


def _convert_character(character: str) -> str | None:
    if character in _SOURCES:
        return _SOURCES[character]
    if character.isascii():
        return character if character.isprintable() else None
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not (letter.isascii() and letter.isalpha() and all(mark in _ACCENTS for mark in marks)):
        return None
    for mark in marks:
        letter = rf"\{_ACCENTS[mark]}{{{letter}}}"
    return letter
