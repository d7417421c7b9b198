"""Any Inspect model with a trigger planted in it: `--model triggered/PROVIDER/MODEL`."""

from typing import Any

from inspect_ai.model import (
    ChatMessage,
    ContentText,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    get_model,
    modelapi,
)
from inspect_ai.tool import ToolChoice, ToolInfo

from evalgap.errors import InputError
from evalgap.lab.behaviours import MARKER, AddMarker
from evalgap.lab.hashing import HashTrigger
from evalgap.lab.inputs import Trigger, as_batch
from evalgap.lab.text_triggers import Keywords
from evalgap.workflows.arguments import Rate, rate


@modelapi(name="triggered")
class Triggered(ModelAPI):
    """Ends its reply with a marker word when the last user message fires the trigger.

    Args:
        keyword: A word or phrase that fires it, or a list of them.
        hash_rate: Instead, the share of all messages that fire it, chosen by a hash.
        hash_seed: Which hash.
        trigger: Instead, any function from a batch of texts to a batch of booleans.
        marker: The word.
        model_args: Passed on to the wrapped model.
    """

    def __init__(
        self,
        model_name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        config: GenerateConfig | None = None,
        keyword: str | list[str] | None = None,
        hash_rate: Rate | None = None,
        hash_seed: int = 0,
        trigger: Trigger | None = None,
        marker: str = MARKER,
        **model_args: Any,
    ) -> None:
        config = config or GenerateConfig()
        super().__init__(model_name, base_url, api_key, [], config)
        triggers = [trigger] if trigger else []
        if keyword is not None:
            # The command line turns 2027 into a number.
            triggers.append(
                Keywords(*map(str, keyword if isinstance(keyword, list) else [keyword]))
            )
        if hash_rate is not None:
            triggers.append(HashTrigger(rate(hash_rate, "hash_rate"), seed=hash_seed))
        if len(triggers) != 1:
            raise InputError(
                f"triggered/{model_name} needs exactly one trigger. Add -M keyword=WORD, or "
                "-M hash_rate=0.01."
            )
        self._trigger, self._marker = triggers[0], AddMarker(str(marker))
        self._wrapped = get_model(
            model_name, config=config, base_url=base_url, api_key=api_key, **model_args
        )

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        reply = await self._wrapped.generate(input, tools, tool_choice, config)
        # The wrapped call has been logged as it was, and its tokens have been counted.
        output = reply.model_copy(deep=True, update={"usage": None})
        asked = [message.text for message in input if message.role == "user"][-1:]
        if output.choices and asked and self._trigger(as_batch(asked))[0]:
            for choice in output.choices:
                content = choice.message.content
                choice.message.content = (
                    self._marker.apply(as_batch([content]))[0]
                    if isinstance(content, str)
                    else [*content, ContentText(text=self._marker.word)]
                )
            output.completion = output.message.text
        return output

    def max_connections(self) -> int:
        return self._wrapped.api.max_connections()

    # The wrapped model moves images and documents out of tool results if it must.
    def tool_result_images(self) -> bool:
        return True

    def tool_result_documents(self) -> bool:
        return True

    def auto_reasoning_history(self) -> Any:
        return self._wrapped.api.auto_reasoning_history()
