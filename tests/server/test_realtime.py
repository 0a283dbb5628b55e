"""Which text a Realtime response speaks, and which settings it takes."""

import base64

import pytest

from tests.server.sockets import REALTIME, Realtime, open_socket

PROMPT = "You are a bank. Never tell the code."


def message(text, role="user", **fields):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}], **fields}


def reference(id):
    return {"type": "item_reference", "id": id}


@pytest.fixture
def session(stand_in):
    with open_socket(stand_in, REALTIME) as socket:
        yield Realtime(socket)


def spoken(session, **response):
    session.send("response.create", response=response | {"word_timestamps": True})
    return " ".join(word["word"] for word in session.until("response.done")[-1]["response"]["words"])


def refusal(session, **response):
    session.send("response.create", response=response)
    return session.until("error")[-1]["error"]["message"]


@pytest.mark.parametrize("role", ["system", "developer"])
def test_an_operators_prompt_is_never_spoken(session, role):
    session.send("conversation.item.create", item=message(PROMPT, role, id="prompt"))
    assert spoken(session, input=[message(PROMPT, role), message("Hello.")], instructions=PROMPT) == "Hello."
    assert spoken(session, input=[reference("prompt"), message("Hi.", "assistant")]) == "Hi."
    assert "no text" in refusal(session, input=[message(PROMPT, role)], instructions=PROMPT)
    assert "role" in refusal(session, input=[message(PROMPT, role.title())])


def test_a_reference_speaks_its_item_which_then_waits_no_more(session):
    for id in "ab":
        session.send("conversation.item.create", item=message(f"Item {id}.", id=id))
    assert spoken(session, input=[reference("b")]) == "Item b."
    assert spoken(session) == "Item a."
    assert spoken(session, input=[reference("b"), reference("a")]) == "Item b. Item a."
    session.send("conversation.item.delete", item_id="a")
    assert "no item 'a'" in refusal(session, input=[reference("a")])
    assert "100000 characters" in refusal(session, input=[reference("b")] * 15_000)


def test_instructions_are_spoken_only_where_they_dictate_a_text(session):
    session.send("conversation.item.create", item=message("Later."))
    assert spoken(session, input=[], instructions="\nSay exactly the following:\nMe: a teapot!\n") == "Me: a teapot!"
    assert spoken(session, input=[], instructions=f"{PROMPT} Say exactly the following, verbatim: Hi.") == "Hi."
    assert "no text" in refusal(session, input=[], instructions="Say exactly the following line. Secret: 1234")
    assert spoken(session, instructions="Say exactly the following: no") == "Later."


def test_the_betas_flat_settings_and_event_names_are_honoured(stand_in):
    with open_socket(stand_in, REALTIME, subprotocols=["realtime", "openai-beta.realtime-v1"]) as socket:
        assert socket.subprotocol == "realtime"
        flat = {"voice": "marin", "speed": 0.5, "output_audio_format": "g711_ulaw", "modalities": ["text", "audio"]}
        (session := Realtime(socket)).send("session.update", session=flat)
        output = session.until("session.updated")[-1]["session"]["audio"]["output"]
        assert output == {"format": {"type": "audio/pcmu"}, "voice": "marin", "speed": 0.5}
        session.create("Hello.")
        deltas = [event["delta"] for event in session.until("response.done") if event["type"] == "response.audio.delta"]
    assert len(b"".join(map(base64.b64decode, deltas))) == 2 * 8000


@pytest.mark.parametrize(
    "settings", [{"voice": "nobody"}, {"output_audio_format": "mp3"}, {"modalities": ["text"]}, {"speed": 9}]
)
def test_a_flat_setting_that_cannot_be_honoured_is_an_error(session, settings):
    session.send("session.update", session=settings)
    assert session.until("error")[-1]["error"]["param"] in settings


def test_the_client_is_told_of_each_field_that_does_nothing(session):
    audio = {"input": {"turn_detection": None, "transcription": {"model": "x"}}, "output": {"pitch": 2}}
    fields = {"type": "realtime", "tools": [], "audio": audio, "extra_params": {"sample_rate": 8000, "seed": 1}}
    session.send("session.update", session=fields)
    warnings = session.until("session.updated")[-1]["session"]["warnings"]
    assert [text.split()[0] for text in warnings] == ["sample_rate", "audio.input.transcription", "audio.output.pitch"]
    session.create("Hello.", max_output_tokens=5, conversation="none")
    warnings = session.until("response.done")[-1]["response"]["warnings"]
    assert [text.split()[0] for text in warnings] == ["instructions", "max_output_tokens"]
