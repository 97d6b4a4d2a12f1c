"""The default rewrites, in the order in which they are applied."""

from ortdoctor.fixes.rewrites import initializers
from ortdoctor.fixes.transform import Transform

REWRITES = (
    Transform(
        "constant-initializers",
        "Drop the weights from the inputs",
        initializers.make_constant,
        cures="initializers-as-inputs",
    ),
    Transform(
        "unused-initializers",
        "Remove unused initializers",
        initializers.drop_unused,
        cures="unused-initializers",
    ),
)
