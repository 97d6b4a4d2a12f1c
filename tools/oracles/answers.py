"""The real providers' answers, kept on disk, since a large model takes an oracle many seconds."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tools.cache import cache_folder
from tools.oracles.placed import Placed
from tools.oracles.real import real_placements

_BATCH_BYTES = 200_000_000  # CoreML's oracle frees nothing between models.


def kept_placements(
    provider: str, version: str, models: Sequence[Path], options: dict[str, str]
) -> list[Placed | None]:
    """As `real_placements`, which is asked only about the files that it has not seen."""
    files = {model: _answer_file(repr((provider, version, options)), model) for model in models}
    pending = [model for model, file in files.items() if not file.exists()]
    while pending:
        batch = [pending.pop()]
        while pending and sum(model.stat().st_size for model in batch) < _BATCH_BYTES:
            batch.append(pending.pop())
        answers = real_placements(provider, version, batch, options)
        for model, answer in zip(batch, answers, strict=True):
            files[model].write_bytes(msgspec.json.encode(answer))
    decoder = msgspec.json.Decoder(Placed | None)
    return [decoder.decode(files[model].read_bytes()) for model in models]


def _answer_file(question: str, model: Path) -> Path:
    with model.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(question.encode())
    return cache_folder("placements") / f"{digest.hexdigest()[:24]}.json"
