"""The marks by which chat models and encyclopaedias cite a source. One that is part of its sentence stays."""

import regex

from vllm_omni_chatterbox.text.layout import CONTINUES
from vllm_omni_chatterbox.text.markup import Warn

_ADDRESS = r"\((?:https?://|#)(?:[^\s()]|\([^\s()]{0,100}\)){0,2000}+\)"
_NUMBERS = r"[1-9]\d{0,2}(?:(?:, ?|[-–])[1-9]\d{0,2}){0,20}"
# These mean nothing else, wherever they stand.
_NAMED = (
    r"\[\^[\w-]{1,30}\^?\]:?|【\d{1,4}(?::\d{1,4})?†[^【】\n]{0,200}】|\ue200[a-z]{0,9}cite[^\ue200\ue201\n]{0,500}\ue201"
    r"|:?contentReference\[oaicite:\d{1,3}\](?:\{index=\d{1,3}\})?|cite(?:turn\d{1,3}[a-z]{3,9}\d{1,3}){1,20}"
    r"|\[cite_(?:start|end)\]|\[citation needed\]|\[(?:cite|citation|web|post|file|page):\s?\d[\d, ]{0,60}\]"
    r"|\[(?:doc|ref)_?\d{1,3}\]"
    rf"|\(\[[\w-]{{1,63}}(?:\.[\w-]{{1,63}}){{1,4}}\](?:{_ADDRESS}|\[\d{{1,3}}\])\)"
)
_NUMBERED = rf"(?:\\?\[(?:(?i:source|note) )?{_NUMBERS}\\?\]|\[\\?\[{_NUMBERS}\\?\]\]|【\d{{1,3}}】)(?:{_ADDRESS})?"
_CITATION = regex.compile(
    r"(?P<code>`[^`\n]{1,200}+`)"
    rf"| ?(?:(?:{_NAMED})|(?P<numbered>{_NUMBERED}(?:,? ?{_NUMBERED}){{0,30}}+)(?!\(|[^\[\]\n]{{0,40}}\]))"
    r"|(?<=\p{L}{2}(?<!\b(?:ft|in|yd|mi|[cmk]m))[.,;:!?][\"”’]?)[⁰¹²³⁴-⁹]{1,3}(?:[,˒][⁰¹²³⁴-⁹]{1,3}){0,9}(?!\w)"
)
_MAY_CITE = regex.compile(r"[\[【\ue200⁰¹²³⁴-⁹]|citeturn")
_DEFINITION = regex.compile(r"""\[[^\[\]\n]{1,100}\]: +<?https?://\S{1,2000}(?: +["'(].{0,300})?""")
_AFTER_A_STOP = regex.compile(rf"(?<=(?:\A{CONTINUES}|[.!?…。！？][\"”’)*_]{{0,4}}) ?)")
_AFTER_A_WORD = regex.compile(r"(?<=(?P<word>[\w%°]{1,40})(?P<marks>[\"”’)*_,;]{0,4}))")
_BEFORE_A_STOP = regex.compile(r"[*_]{0,3} ?(?:[.,;:!?|)。，、；](?!\w(?<!\p{Han}))|\Z)")
# After these, it is what the sentence speaks of: "as shown in [3]", "the result is [1, 2]", "items[1]".
_NEEDS_AN_OBJECT = regex.compile(
    r"(?i)in|of|by|to|from|with|on|at|as|than|like|see|cf|and|or|is|are|was|be|becomes?|equals?|returns?|gives?|gets?"
    r"|yields?|prints?|press|choose|select|type|options?|steps?|items?|ref(?:erence)?s?|sources?|eq(?:uation)?s?"
    r"|interval|range|array|list|vector|matrix|tuple|set|sequence|numbers|values|shape|input|output|index|into|for"
    r"|siehe|von|ist|und|voir|dans|est|et|de|en|es|véase"
)
_VARIABLE = regex.compile(r"[A-Za-z]|\w*_\w*|\p{Ll}+\p{Lu}\w*|arr|arg[sv]|nums|lst|dp|row|col|matrix")


def without_citations(line: str, warn: Warn) -> str:
    """`line` is one line as it was written, since a number in brackets that begins one is a list's."""

    def replace(mark: regex.Match[str]) -> str:
        if mark["code"] or mark["numbered"] and not _cites(line, *mark.span()):
            return mark[0]
        warn("citation marks, such as [1], are left out")
        return " " if mark[0][0] == " " and line[mark.end() : mark.end() + 1].isalnum() else ""

    if not _MAY_CITE.search(line):
        return line
    return "" if _DEFINITION.fullmatch(line) else _CITATION.sub(replace, line)


def _cites(line: str, start: int, end: int) -> bool:
    if _AFTER_A_STOP.match(line, start):
        return True
    if not (before := _AFTER_A_WORD.match(line, start)):
        return False
    word, is_attached = before["word"], line[start] != " "
    if not before["marks"] and (_NEEDS_AN_OBJECT.fullmatch(word) or is_attached and _VARIABLE.fullmatch(word)):
        return False
    numbers = [int(number) for number in regex.findall(r"\d+", line[start:end].partition("]")[0])]
    if numbers != sorted(set(numbers)):  # data, since sources are cited in order
        return False
    is_sure = "][" in line[start:end] or "](" in line[start:end] or is_attached and not word.islower()
    return is_sure or bool(_BEFORE_A_STOP.match(line, end)) or is_attached and bool(before["marks"])
