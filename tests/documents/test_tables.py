import pytest

from vllm_omni_chatterbox.documents.tables import read_lexicon


@pytest.fixture
def lexicon(tmp_path):
    def read(saved):
        (path := tmp_path / "words").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        return read_lexicon(path).entries

    return read


@pytest.mark.parametrize(
    "saved",
    [
        '{"SQL": "sequel", "Zoë": "zo, ee"}',
        'SQL,sequel\nZoë,"zo, ee"'.encode("utf-8-sig"),
        "My words;\r\n;\r\nWord;Pronunciation\r\nSQL;sequel\r\nZoë;zo, ee\r\n".encode("cp1252"),
        "word;say;note\nSQL;sequel;old\nZoë;zo, ee;",
        "SQL\tsequel\t\n\nZoë\tzo, ee\t\n".encode("utf-16"),
        'SQL,sequel,a database\nZoë,"zo, ee"',
        ";SQL;sequel\n;Zoë;zo, ee",
        "#;Say as;Word\n1;sequel;SQL\n2;zo, ee;Zoë",
        "Word;Say\nSQL;sequel\nWord;Say\nZoë;zo, ee",
        "SQL\t\tsequel\nZoë\tzo, ee",
        "```csv\nsep=;\n# mine\nSQL;sequel\nZoë;zo, ee\n```",
        "| Word | Say |\n|---|---|\n| SQL | sequel |\n| Zoë | zo, ee |",
    ],
    ids=range(12),
)
def test_a_lexicon_however_it_was_saved(lexicon, saved):
    assert lexicon(saved) == {"SQL": "sequel", "Zoë": "zo, ee"}


def test_a_row_that_looks_like_a_header_costs_no_row(lexicon):
    assert lexicon("a,b\n#,hash\nkey,say\nc,d") == {"a": "b", "#": "hash", "key": "say", "c": "d"}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("a,b\nc", "line 2"),
        ("a,b,note\nc,,note", "line 2"),
        ("a,b\na,c", "twice"),
        ('{"a": 1}', "one object of texts"),
        ("a," + "b" * 201, "longer"),
        ("a", "two columns"),
    ],
)
def test_refusals_name_the_cause(lexicon, saved, cause):
    with pytest.raises(ValueError, match=cause):
        lexicon(saved)
