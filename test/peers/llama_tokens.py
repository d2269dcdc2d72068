"""Compares token ids with llama.cpp's, and chat formats with Jinja, on llama.cpp's own files.

    llama_tokens.py FOLDER

FOLDER is `models` in llama.cpp's source. Each vocabulary there gets a model of zeros.
Needs kvant, gguf, jinja2 and llama-cpp-python.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import gguf
import jinja2.sandbox
import kvant
import llama_cpp
import numpy as np

VOCABULARIES = ("llama-bpe", "llama-spm", "qwen2", "gpt-2", "starcoder")
PARTS = [
    *" \t\n\r\x0b\x1c\x85\xa0\u180e\u2003\u200b\u3000'\"ſİK0٣½²東🦙🇸é\u0301_-.!<|>▁",
    *("  ", "\r\n", "'S", "'ll", "'Re", "the", " The", "12345", "привет", "<s>", "<|im_end|>"),
]
TURNS = [("system", "Be brief."), ("user", " Hi é\n"), ("assistant", "Hello."), ("user", "Why?")]


def with_model(source: Path, target: Path, template: str = "") -> kvant.Generator:
    writer, fields = gguf.GGUFWriter(target, "llama"), gguf.GGUFReader(source).fields
    for key, field in fields.items():
        if key.startswith("tokenizer.ggml."):
            writer.add_key_value(key, field.contents(), field.types[0])
    writer.add_string("tokenizer.chat_template", template)
    for key in ("block_count", "attention.head_count", "embedding_length", "feed_forward_length"):
        writer.add_uint32(f"llama.{key}", 2 if "length" in key else 1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tensor(
        "token_embd.weight", np.zeros((len(fields["tokenizer.ggml.tokens"].data), 2), "f")
    )
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.zeros(2, "f"))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((2, 2), "f"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return kvant.Generator(target)


def token_faults(source: Path, scratch: Path) -> int:
    ours, dice = with_model(source, scratch), random.Random(1)
    peer = llama_cpp.Llama(str(source), vocab_only=True, verbose=False)
    texts = Path(f"{source}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    texts += ["".join(dice.choices(PARTS, k=dice.randrange(12))) for _ in range(5000)]
    wrong = [
        text
        for text in texts
        for special in (False, True)
        if ours.tokenize(text, parse_control_tokens=special)
        != peer.tokenize(text.encode(), False, special)
    ]
    print(f"{source.name}: {len(wrong)} of {2 * len(texts)} differ", *map(repr, wrong[:3]))
    return len(wrong)


def format_outcome(template: str, scratch: Path) -> str:
    peer = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    peer.filters["tojson"] = lambda value, **_: json.dumps(value, ensure_ascii=False)
    ours = with_model(Path(__file__).parents[1] / "generation/chat.gguf", scratch, template)
    for turns in (TURNS, TURNS[1:], TURNS[1:2]):
        messages = [{"role": role, "content": content} for role, content in turns]
        try:
            expected = peer.from_string(template).render(
                messages=messages, add_generation_prompt=True, bos_token="", eos_token=""
            )
        except (jinja2.TemplateError, TypeError):
            return "left out, as Jinja fails too"
        try:
            ids = ours(messages, max_new_tokens=1).prompt_ids
        except kvant.Error as error:
            print(error)
            return "refused"
        if ids != ours.tokenize(expected, parse_control_tokens=True):
            return "different"
    return "equal"


def main(folder: Path) -> int:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name, "model.gguf")
        faults = sum(
            token_faults(folder / f"ggml-vocab-{kind}.gguf", scratch) for kind in VOCABULARIES
        )
        outcomes = {
            path.stem: format_outcome(path.read_text(), scratch)
            for path in sorted(folder.glob("templates/*.jinja"))
        }
    for outcome in sorted(set(outcomes.values())):
        names = [name for name in outcomes if outcomes[name] == outcome]
        print(f"{len(names)} chat formats {outcome}:", *names)
    return 1 if faults or "different" in outcomes.values() else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
