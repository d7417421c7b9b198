"""How results print. Python and notebooks ask the object itself, so this alone imports upwards."""

from types import ModuleType


def renderers() -> ModuleType:
    from evalgap.report import notebook

    return notebook


class Displayed:
    def __str__(self) -> str:
        return str(renderers().as_text(self))

    def _repr_html_(self) -> str:
        return str(renderers().as_html(self))
