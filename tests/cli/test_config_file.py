"""`serve --config` and `--api-key-file`, as people write them."""

import pytest

from vllm_omni_chatterbox.cli.key_file import api_keys
from vllm_omni_chatterbox.cli.parser import parse_arguments
from vllm_omni_chatterbox.server.config import ApiKey

CLEAN = """model: [turbo, de=multilingual]
port: 9000
api-key: ["0123", b]
open-listings: true
set: {flow_steps: 6}
max-num-seqs: 4
"""
AS_TYPED = """# my server

Model:
  - turbo
  - de: multilingual
--port: '9000'
API_KEY:
- 0123
- b
open_listings: Yes
verify: no
set: [flow_steps=6]
max_num_seqs: 4
headless: false
"""


@pytest.fixture
def parse(tmp_path):
    def run(content, *flags):
        (path := tmp_path / "serve.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return vars(parse_arguments(["serve", *flags, "--config", str(path)])) | {"config": None}

    return run


@pytest.mark.parametrize(
    "content", [CLEAN, AS_TYPED, CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.encode("utf-16")]
)
def test_a_file_gives_what_its_flags_would(parse, content):
    flags = "--model turbo --model de=multilingual --port 9000 --api-key 0123 b --open-listings --set flow_steps=6"
    assert parse(content) == vars(parse_arguments(["serve", *flags.split(), "--max-num-seqs", "4"]))


def test_the_command_line_wins_and_settings_add_up(parse):
    args = parse(CLEAN, "--model", "nano", "--port=1", "--set", "watermark=false", "--max_num_seqs", "2")
    assert (args["model"], args["port"], args["api_key"]) == (["nano"], 1, ["0123", "b"])
    assert (dict(args["set"]), args["engine_flags"]) == (
        {"flow_steps": "6", "watermark": "false"},
        ["--max-num-seqs", "2"],
    )


def test_the_engines_flags_keep_their_types(parse):
    words = parse("stage-overrides: {1: {num_replicas: 2}}\nenforce-eager: true\nenable-prefix-caching: false")
    expected = ["--stage-overrides", '{"1": {"num_replicas": 2}}', "--enforce-eager", "--no-enable-prefix-caching"]
    assert words["engine_flags"] == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("api-keys: [secret]", "'api-keys' is not a flag of `serve`; did you mean api-key?"),
        ("chat-template: x", "'chat-template' is not a flag"),
        ("config: other.yaml", "'config' is not a flag"),
        ("model: turbo\nmodel: nano", "line 2 repeats"),
        ("api-key: secret\napi_key: b", "given twice"),
        ("api-key:", "has no value"),
        ("api-key: []", "has no value"),
        ("api-key: {ada: secret}", "api-key-file"),
        ("port: [1, 2]", "takes one value"),
        ("port: high", "--port"),
        ("verify: maybe", "true or false"),
        ("--port 8000", "each flag with its value"),
        ("port: 1\napi-key: [secret\n", "not valid YAML at line"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_shown(parse, capsys, content, cause):
    with pytest.raises(SystemExit, match="2"):
        parse(content)
    assert cause in (told := capsys.readouterr().err)
    assert "secret" not in told


@pytest.fixture
def keys(tmp_path):
    def read(content, *given):
        (path := tmp_path / "keys").write_bytes(content if isinstance(content, bytes) else content.encode())
        return api_keys(given, [path])

    return read


def test_plain_keys_and_named_ones(keys, monkeypatch):
    monkeypatch.setenv("CHATTERBOX_API_KEY", "unused")
    assert keys("# ours\r\n0123\r\n\r\nYWJj== \r\n".encode("utf-8-sig"), "c") == [*map(ApiKey, ["c", "0123", "YWJj=="])]
    named = "admin: 0123  # Ada's\nphones:\n  Key: b\n  Access: Speak\nweb: {key: c}"
    assert keys(named) == [ApiKey("0123", "admin"), ApiKey("b", "phones", speaks_only=True), ApiKey("c", "web")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n# none yet\n", "holds no key"),
        ("ada secret", "a line is"),
        ("ada:secret", "looks like a name"),
        ("ada=secret", "looks like a name"),
        ("ada,secret", "looks like a name"),
        ("ada:", "key 1 is empty"),
        ("ada: secret speak", "has a space"),
        ("ada: {key: secret, acess: speak}", "unknown field"),
        ("ada: {key: secret, access: read}", "all or speak"),
        ("ada: secret\nbo: {key: secret, access: speak}", "given twice"),
        ("ada: secret\nada: other", "repeats"),
    ],
)
def test_a_file_that_could_let_in_more_than_was_meant_is_refused(keys, content, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        keys(content)
    assert "secret" not in str(refusal.value)
