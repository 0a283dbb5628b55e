"""What a listener gets from a document."""

from vllm_omni_chatterbox.documents.read import read_book


def paragraphs(book):
    return [paragraph for chapter in book.chapters for paragraph in chapter.text.split("\n\n") if paragraph]


def said(source, name="", **options):
    return paragraphs(read_book(source, name, markdown=False, **options))


def left_out(book):
    return [(omission.kind, omission.text) for omission in book.left_out]


def titles(book):
    return [chapter.title for chapter in book.chapters]
