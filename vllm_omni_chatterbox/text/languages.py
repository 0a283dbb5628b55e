"""The languages of the Multilingual models, and the scripts that they are written in."""

from collections import Counter

import regex

LANGUAGES = {
    "ar": "Arabic",
    "da": "Danish",
    "de": "German",
    "el": "Greek",
    "en": "English",
    "es": "Spanish",
    "fi": "Finnish",
    "fr": "French",
    "he": "Hebrew",
    "hi": "Hindi",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "ms": "Malay",
    "nl": "Dutch",
    "no": "Norwegian",
    "pl": "Polish",
    "pt": "Portuguese",
    "ru": "Russian",
    "sv": "Swedish",
    "sw": "Swahili",
    "tr": "Turkish",
    "zh": "Chinese",
}
_CODES = (
    {code: code for code in LANGUAGES}
    | {name.lower(): code for code, name in LANGUAGES.items()}
    | {"nb": "no", "nn": "no", "iw": "he", "mandarin": "zh"}
)
_SCRIPTS = {
    "ar": {"Arabic"},
    "el": {"Greek"},
    "he": {"Hebrew"},
    "hi": {"Devanagari"},
    "ja": {"Han", "Hiragana", "Katakana"},
    "ko": {"Hangul"},
    "ru": {"Cyrillic"},
    "zh": {"Han"},
}
_LETTER = regex.compile(
    "|".join(rf"(?P<{script}>\p{{{script}}})" for script in sorted({"Latin"}.union(*_SCRIPTS.values()))) + r"|\p{L}"
)
_TAG = regex.compile(r"\[[^\[\]]*\]")
_HEBREW_POINT = regex.compile("[\u05b0-\u05bc]")


def language_code(name: str) -> str:
    """`de`, `de-DE` and `German` are one language, in any letter case."""
    key = name.strip().lower().replace("_", "-").partition("-")[0]
    if key not in _CODES:
        known = ", ".join(f"{code} ({english})" for code, english in LANGUAGES.items())
        raise ValueError(f"{name!r} is not a known language; the languages are {known}")
    return _CODES[key]


def script_warning(text: str, language: str) -> str | None:
    """Why `text` would come out garbled in `language`, if that is plain from its letters."""
    scripts = Counter(match.lastgroup or "another" for match in _LETTER.finditer(_TAG.sub("", text)))
    native = sum(scripts[script] for script in _SCRIPTS.get(language, {"Latin"}))
    if native < scripts.total() / 4:
        return (
            f"the text is in {scripts.most_common(1)[0][0]} script but is read as {LANGUAGES[language]}, "
            "so it will be garbled; set language, with a Multilingual model"
        )
    if language == "he" and native and not _HEBREW_POINT.search(text):
        return (
            "the Hebrew text has no vowel points, so words will be misread, and this package has no diacritiser; "
            "add the points first, for example with dicta-onnx (pip install dicta-onnx)"
        )
    return None
