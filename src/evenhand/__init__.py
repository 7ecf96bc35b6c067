"""Fair, repeatable, budgeted verdicts from language-model judges.

Names are imported on first use, because pytest imports this package in every project that has it installed.
PYTEST_DONT_REWRITE spares a warning to programs that import it before they call pytest.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from evenhand._public import *  # noqa: F403
else:

    def __getattr__(name):
        from importlib import import_module
        from importlib.util import find_spec

        if not name.startswith("_") and find_spec(f"evenhand.{name}"):
            return import_module(f"evenhand.{name}")
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
        public = {key: value for key, value in vars(import_module("evenhand._public")).items() if key[0] != "_"}
        globals().update(public, __all__=sorted(public))
        if name not in globals():
            raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return __getattr__("__all__")
