from vllm_omni_chatterbox.stages.code2wav.deadlines import Chunk, Deadlines


def test_deadline_order():
    deadlines = Deadlines()
    deadlines.delivered("running dry", now=0)
    deadlines.delivered("far ahead", now=0)
    waiting = {
        "whole file": Chunk(500, 0, True, 100),
        "far ahead": Chunk(200, 195, False, 100),
        "new": Chunk(20, 0, False, 100),
        "running dry": Chunk(125, 70, False, 100),
    }
    assert deadlines.choose(waiting, 400, now=2) == ["running dry", "new", "far ahead", "whole file"]
    assert deadlines.choose(waiting, 50, now=2) == ["running dry"]
    assert deadlines.choose({"whole file": waiting["whole file"], "later": waiting["new"]}, 100, now=23) == [
        "whole file"
    ]
