"""Runs inputs that may be refused, or may crash the runtime."""

from typing import Self

from ortdoctor.comparing.variant import Variant
from ortdoctor.ort.process import OrtError, WorkerError
from ortdoctor.ort.session import Feeds, Result, Session
from ortdoctor.schema.measurement import Failure


class Attempts:
    """One session, which is opened again after a crash. Raises WorkerError if it cannot be."""

    def __init__(self, variant: Variant) -> None:
        self._variant = variant
        self._session: Session | None = None
        self.crash_count = 0
        self.failure: Failure | None = None
        """Of the last run that failed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._session:
            self._session.__exit__(kind)

    def run(self, feeds: Feeds, *, with_values: bool = True) -> Result | None:
        self._session = self._session or self._variant.open()
        try:
            return self._session.run(feeds, with_values=with_values)
        except WorkerError as error:
            self.failure = error.failure
            if not isinstance(error, OrtError):
                self._session.close()
                self._session, self.crash_count = None, self.crash_count + 1
            return None
