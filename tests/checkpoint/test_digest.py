import os
import shutil

from vllm_omni_chatterbox.checkpoint import digest
from vllm_omni_chatterbox.checkpoint.locate import locate


def test_a_large_file_is_read_again_only_once_it_has_changed(seeded, tmp_path, monkeypatch):
    checkpoint, read, file_digest = locate(shutil.copytree(seeded("turbo"), tmp_path / "m")), [], digest._file_digest
    plain = digest.checkpoint_digest(checkpoint)
    monkeypatch.setattr(digest, "LARGE_BYTES", 0)
    assert digest.checkpoint_digest(checkpoint) == plain
    monkeypatch.setattr(digest, "_file_digest", lambda path: read.append(path) or file_digest(path))
    assert (digest.checkpoint_digest(checkpoint), read) == (plain, [])
    before = checkpoint.talker.stat()
    checkpoint.talker.write_bytes(checkpoint.talker.read_bytes()[:-1] + b"?")
    os.utime(checkpoint.talker, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` would
    assert digest.checkpoint_digest(checkpoint) != plain
    assert read == [checkpoint.talker]
