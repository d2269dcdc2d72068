"""Text from language models."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from . import _native
from ._arguments import Settings, c_name, settings_tuple, within
from ._errors import InvalidArgumentError
from ._model import Model, Source, as_model

if TYPE_CHECKING:
    from typing_extensions import Unpack

Message = Mapping[str, str]
"""A "role" and a "content"."""
Prompt = str | Sequence[Message] | Sequence[int]

_STOP_REASONS = (None, "end", "stop_word", "length", "context_full", "cancelled")


class GenerationOptions(TypedDict, total=False):
    """With no temperature the likeliest token is taken."""

    max_new_tokens: int | None
    context_tokens: int | None
    """The most for prompt and answer together; by default, the model's."""
    repetition_penalty: float
    repetition_window: int
    top_k: int | None
    top_p: float
    min_p: float
    temperature: float
    seed: int
    """One seed gives the same tokens on every machine."""
    stop: str | Sequence[str]
    """The text ends before the first of these."""
    raw: bool
    """Continue a string as it is, with no chat format."""
    parse_control_tokens: bool
    """With `raw`, for text that you trust."""
    ignore_end: bool


class Generation(NamedTuple):
    text: str
    prompt_ids: list[int]
    ids: list[int]
    """The new ones."""
    reused_count: int
    """Of the prompt's tokens, those that the cache already held."""
    prompt_tokens_per_s: float
    new_tokens_per_s: float
    stop_reason: str | None
    """"end", "stop_word", "length", "context_full" or "cancelled"; None while it goes on."""


def _utf8(text: Any) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"expected a string, not {type(text).__name__}")
    return text.encode(errors="surrogatepass")  # the library names the place of a lone surrogate


def _options_tuple(options: GenerationOptions) -> tuple[Any, ...]:
    for key in options.keys() - GenerationOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {key!r}")
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    # To the library zero means the default, which is the opposite of what these would ask for.
    for key in ("max_new_tokens", "top_p", "repetition_penalty", "repetition_window"):
        if given.get(key) == 0:
            raise InvalidArgumentError(f"{key} is 0; expected a positive number")
    stop = given.get("stop", ())

    def count(key: str, bits: int = 31) -> int:
        return within(key, given.get(key, 0), 0, 2**bits - 1)

    return (
        *(count("max_new_tokens"), count("context_tokens")),
        *(float(given.get("repetition_penalty", 0)), count("repetition_window"), count("top_k")),
        *(float(given.get(key, 0)) for key in ("top_p", "min_p", "temperature")),
        count("seed", 64),
        [_utf8(word) for word in ([stop] if isinstance(stop, str) else stop)],
        *(bool(given.get(key)) for key in ("parse_control_tokens", "ignore_end")),
    )


class Generator:
    """A language model's tokenizer, runner and cache, for one generation at a time.

    A prompt is a user's message, a list of messages, or a list of token ids. The cache outlives a
    generation, so the next one computes only what follows the beginning that they share.
    """

    backend: str
    has_chat_format: bool

    def __init__(self, model: Model | Source, **settings: "Unpack[Settings]") -> None:
        chosen = settings_tuple(settings)
        self.backend, self.has_chat_format, self._handle = _native.make_generator(
            as_model(model)._handle, chosen
        )
        self._seed, self._starts = settings.get("seed", 0), 0

    def __call__(self, prompt: Prompt, **options: "Unpack[GenerationOptions]") -> Generation:
        for _ in self.stream(prompt, **options):
            pass
        return self.result

    def stream(self, prompt: Prompt, **options: "Unpack[GenerationOptions]") -> Iterator[str]:
        """The text as it comes, in whole characters."""
        options.setdefault("seed", self._seed)
        chosen = _options_tuple(options)
        given: Any = prompt
        if isinstance(given, str) and self.has_chat_format and not options.get("raw"):
            given = [{"role": "user", "content": given}]
        if isinstance(given, str | bytes):
            _native.start_text(self._handle, _utf8(given), chosen)
        elif len(given) > 0 and isinstance(given[0], Mapping):
            pairs = [(c_name(message["role"]), _utf8(message["content"])) for message in given]
            _native.start_chat(self._handle, pairs, chosen)
        else:
            tokens = [within("a token", token, 0, 2**31 - 1) for token in given]
            _native.start_tokens(self._handle, tokens, chosen)
        self._starts += 1
        return self._pieces(self._starts)

    def _pieces(self, start: int) -> Iterator[str]:
        while start == self._starts:
            text = _native.next_text(self._handle)
            if text is None:
                return
            if text:
                yield text
        raise InvalidArgumentError("the generator has since begun another generation")

    @property
    def result(self) -> Generation:
        """The present generation so far."""
        reason, *rest = _native.generation(self._handle)
        return Generation._make([*rest, _STOP_REASONS[reason]])

    def tokenize(self, text: str, *, parse_control_tokens: bool = False) -> list[int]:
        """With no start token."""
        return _native.tokenize(self._handle, _utf8(text), bool(parse_control_tokens))

    def cancel(self) -> None:
        """From any thread: the present generation soon ends, with what it has."""
        _native.cancel_generation(self._handle)


class Conversation:
    """A chat that keeps its messages, and its cache, between turns."""

    generator: Generator
    messages: list[dict[str, str]]
    """Yours to change between turns."""

    def __init__(
        self,
        model: Generator | Model | Source,
        system: str | None = None,
        **options: "Unpack[GenerationOptions]",
    ) -> None:
        _options_tuple(options)
        self.generator = model if isinstance(model, Generator) else Generator(model)
        self.messages = [] if system is None else [{"role": "system", "content": system}]
        self._options = options

    def ask(self, text: str, **options: "Unpack[GenerationOptions]") -> str:
        return "".join(self.stream(text, **options))

    def stream(self, text: str, **options: "Unpack[GenerationOptions]") -> Iterator[str]:
        """The answer as it comes. What you have taken of it is in `messages`."""
        question = {"role": "user", "content": text}
        pieces = self.generator.stream([*self.messages, question], **(self._options | options))
        answer = {"role": "assistant", "content": ""}
        self.messages += [question, answer]

        def recorded() -> Iterator[str]:
            for piece in pieces:
                answer["content"] += piece
                yield piece

        return recorded()
