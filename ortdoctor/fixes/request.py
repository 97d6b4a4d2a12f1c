"""What the user asked of `fix`."""

from dataclasses import dataclass

from ortdoctor.schema.measurement import OptimizationLevel

SAVED_LEVELS = ("basic", "extended", "all")


@dataclass(frozen=True)
class Request:
    freeze: bool = False
    opset: int | None = None
    simplify: bool = False
    save_optimized: OptimizationLevel | None = None
    float32: bool = False
    allow_unproven: bool = False
    rewrites: bool = True
    skip: frozenset[str] = frozenset()
    """The ids of default rewrites to leave out."""
    threads: int | None = None

    def flags(self) -> list[str]:
        switches = {
            "--freeze": self.freeze,
            "--simplify": self.simplify,
            "--float32": self.float32,
            "--allow-unproven": self.allow_unproven,
            "--no-rewrites": not self.rewrites,
        }
        values = {"--opset": self.opset, "--save-optimized": self.save_optimized}
        pairs: list[tuple[str, object]] = [*values.items(), ("--threads", self.threads)]
        pairs += [("--skip", name) for name in sorted(self.skip)]
        words = [flag for flag, given in switches.items() if given]
        return words + [word for flag, value in pairs if value for word in (flag, str(value))]
