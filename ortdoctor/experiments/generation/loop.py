"""One generation, from a prompt or from a made-up cache."""

import math
import sys
from dataclasses import dataclass
from statistics import median

from ortdoctor.model.decoders import successor
from ortdoctor.ort.session import Session
from ortdoctor.ort.worker.generating import Generated, Wiring
from ortdoctor.schema.model import Decoder
from ortdoctor.workload.modes import with_tokens
from ortdoctor.workload.usage import dtype_of
from ortdoctor.workload.workload import Case, Workload


@dataclass(frozen=True)
class Loop:
    workload: Workload
    decoder: Decoder
    shares_buffers: bool

    @property
    def wiring(self) -> Wiring:
        decoder = self.decoder
        paired = [cache for cache in decoder.caches if cache.input and cache.output]
        of_encoder = [cache for cache in decoder.caches if cache.input and cache.kind == "encoder"]
        shared = paired if self.shares_buffers else []
        limits = (self.workload.usages[decoder.tokens].index_limit, self.workload.cases[0].id_limit)
        return Wiring(
            tokens=decoder.tokens,
            logits=decoder.logits,
            mask=decoder.mask,
            positions=decoder.positions,
            switch=decoder.switch,
            counters=dict(decoder.counters),
            fed_back={c.output: c.input for c in paired if c.kind != "encoder"},
            kept={c.output or successor(c.input): c.input for c in of_encoder},
            shared_axes={cache.input: cache.axis or 0 for cache in shared},
            id_limit=min(filter(None, limits), default=sys.maxsize),
        )

    def prompt(self, tokens: int) -> Case | None:
        """The user's own, if it is that long. None if the model takes no such prompt."""
        return self._as_prompt(self.workload.cases[0], tokens) or self.made_up_prompt(tokens)

    def made_up_prompt(self, tokens: int) -> Case | None:
        made = with_tokens(self.workload, self.workload.cases[0], cached=0, new=tokens)
        return self._as_prompt(made, tokens)

    def _as_prompt(self, case: Case, tokens: int) -> Case | None:
        fits = not self.decoder.needs_first_call and self.workload.token_counts(case) == (0, tokens)
        return case if fits else None

    def step(self, context: int) -> Case:
        """A step that ends with so many tokens in the cache."""
        cached = max(1, context - 1)
        return with_tokens(self.workload, self.workload.cases[0], cached=cached, new=1)

    def run(self, session: Session, case: Case, steps: int, seconds: float) -> Generated:
        cached, new = self.workload.token_counts(case)
        wiring = self.wiring
        if cached:  # The branch for steps gives no cache of the encoder's.
            wiring["kept"] = {}
        room = (self.decoder.max_tokens or sys.maxsize) - cached - new
        steps = max(0, min(steps, room)) if self.decoder.takes_steps else 0
        return session.generate(self.workload.feeds(case), cached, wiring, steps, seconds)

    def cache_bytes(self, case: Case, found: Generated) -> tuple[int, int]:
        """For one sequence: those of each token, and those of the encoder's part."""
        facts = self.workload.model.facts
        ends = {info.name: info for info in (*facts.inputs, *facts.outputs)}
        shapes = found["shapes"] | self.workload.shapes(case)
        batch, each_token, of_encoder = shapes[self.decoder.tokens][0], 0, 0
        for cache in self.decoder.caches:
            shape = shapes[name := cache.input or cache.output]
            width = dtype_of(ends[name]).itemsize
            if cache.kind == "growing":
                each_token += width * math.prod(n for at, n in enumerate(shape) if at != cache.axis)
            elif cache.kind == "encoder":
                of_encoder += width * math.prod(shape)
        return each_token // batch, of_encoder // batch


def step_ms(found: Generated) -> float | None:
    steps = found["times_ms"][1:]
    return median(steps) if steps else None
