"""Fair, repeatable, budgeted verdicts from language-model judges.

Names are imported on first use, because pytest imports this package in every project that has it installed.
PYTEST_DONT_REWRITE spares a warning to programs that import it before they call pytest.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from evenhand._public import *  # noqa: F403
else:

    def __getattr__(name):
        if name.startswith("_") and name != "__all__":  # Tools probe for these.
            raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
        from evenhand._lazy import attribute

        return globals().setdefault(name, attribute(name))

    def __dir__():
        return __getattr__("__all__")
