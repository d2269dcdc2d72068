"""Language models, beside the gguf package, Jinja and float64."""

import json
import os
import pty
import shutil
import subprocess
import threading
from pathlib import Path

import gguf
import jinja2.sandbox
import kvant
import numpy as np
import pytest

CHAT = Path(__file__).parents[1] / "generation/chat.gguf"
STORY = {"max_new_tokens": 20, "temperature": 2, "seed": 7, "ignore_end": True}
COMMAND = os.environ.get("KVANT_COMMAND") or shutil.which("kvant")
BLOCKS = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS".split()  # noqa: SIM905


def write_gguf(path, family, values, tensors):
    writer = gguf.GGUFWriter(path, family)
    for key, value in values.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("name", BLOCKS)
def test_blocks_mean_what_the_gguf_package_says(tmp_path, name):
    kind = gguf.GGMLQuantizationType[name]
    terms, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(1).integers(0, 256, (16, 256 // terms * size), np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, kind)
    tensor = kvant.load(write_gguf(tmp_path / "a.gguf", "llama", {}, {"w": (blocks, kind)}))["w"]
    assert isinstance(tensor, kvant.QuantizedTensor)
    assert (tensor.dtype, tensor.shape) == (name.lower(), (16, 256))
    np.testing.assert_array_equal(tensor.dequantize(), expected)
    kvant.save(tmp_path / "a.kvant", {"w": tensor})
    assert kvant.load(tmp_path / "a.kvant")["w"].codes.tobytes() == blocks.tobytes()


def float64_logits(family, w, ids):
    is_gemma, count = family == "gemma3", len(ids)

    def norm(x, name):
        scale = w.get(f"{name}.weight")
        return x if scale is None else x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    def turned(x, base):
        angles = np.arange(count)[:, None, None] * base ** (-np.arange(4) / 4)
        angles = angles / w.get("rope_freqs.weight", 1)
        a, b = (x[..., ::2], x[..., 1::2]) if family == "llama" else np.split(x, 2, -1)
        z = (a + 1j * b) * np.exp(1j * angles)
        return np.concatenate([z.real, z.imag], -1)

    x = w["token_embd.weight"][ids].astype(np.float64) * (np.sqrt(32) if is_gemma else 1)
    for block in ("blk.0.", "blk.1."):
        slides = is_gemma and block == "blk.0."
        h = norm(x, block + "attn_norm")
        q, k, v = (linear(h, f"{block}attn_{n}").reshape(count, -1, 8) for n in "qkv")
        base = 1e4 if slides else 500.0
        q, k = (turned(norm(y, f"{block}attn_{n}_norm"), base) for y, n in ((q, "q"), (k, "k")))
        back = np.arange(count)[:, None] - np.arange(count)
        shares = np.exp(np.einsum("thd,shd->hts", q, k.repeat(2, 1)) / np.sqrt(8))
        shares *= (back >= 0) & (back < (5 if slides else count))
        mixed = np.einsum("hts,shd->thd", shares / shares.sum(-1, keepdims=True), v.repeat(2, 1))
        x = x + norm(
            linear(mixed.reshape(count, -1), block + "attn_output"), block + "post_attention_norm"
        )
        h = norm(x, block + "ffn_norm")
        g = linear(h, block + "ffn_gate")
        g = g / (1 + np.exp(-(np.sqrt(8 / np.pi) * (g + 0.044715 * g**3) if is_gemma else g)))
        x = x + norm(
            linear(g * linear(h, block + "ffn_up"), block + "ffn_down"), block + "post_ffw_norm"
        )
    return norm(x, "output_norm") @ w["token_embd.weight"].T


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3", "gemma3"])
def test_each_family_gives_the_logits_of_float64(tmp_path, family):
    random = np.random.default_rng(2)
    shapes = dict.fromkeys(["attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"], (32, 32))
    shapes |= {"attn_k": (16, 32), "attn_v": (16, 32), "attn_norm": (32,), "ffn_norm": (32,)}
    if family in ("qwen3", "gemma3"):
        shapes |= {"attn_q_norm": (8,), "attn_k_norm": (8,)}
    if family == "gemma3":
        shapes |= {"post_attention_norm": (32,), "post_ffw_norm": (32,)}
    shapes = {f"blk.{i}.{name}.weight": shape for i in (0, 1) for name, shape in shapes.items()}
    shapes |= {"token_embd.weight": (50, 32), "output_norm.weight": (32,)}
    shapes |= {"llama": {"rope_freqs.weight": (4,)}, "qwen2": {"blk.1.attn_k.bias": (16,)}}.get(
        family, {}
    )
    w = {n: np.float32(random.normal(len(s) == 1, 0.2, s)) for n, s in shapes.items()}
    values = {"block_count": 2, "embedding_length": 32, "feed_forward_length": 32}
    values |= {"attention.head_count": 4, "attention.head_count_kv": 2, "rope.freq_base": 500.0}
    values |= {"attention.layer_norm_rms_epsilon": 1e-5}
    if family == "gemma3":
        values |= {"attention.sliding_window": 5, "attention.sliding_window_pattern": 2}
    path = write_gguf(
        tmp_path / "m.gguf", family, {f"{family}.{k}": v for k, v in values.items()}, w
    )
    ids = random.integers(0, 50, 40)
    # The cache is in half precision.
    np.testing.assert_allclose(
        kvant.Runner(path)([ids])[0][0], float64_logits(family, w, ids), atol=0.01
    )


TEMPLATES = [
    "{% for m in messages %}\r\n  {% if m['role'] == 'system' %}\r\n[{{ m.content | trim }}]\r\n"
    "  {% elif loop.last %}\r\n{{ m.role.title() ~ ': ' + m.content }}\r\n"
    "  {% endif %}\r\n{% endfor %}\r\n",
    """{%- if messages[0].role == 'system' %}{% set rest = messages[1:] %}
    {%- else %}{% set rest = messages %}{% endif -%}
    {%- for m in rest -%}
      {%- if (m.role == 'user') != (loop.index0 % 2 == 0) -%}
      {{ raise_exception('turns') }}{% endif %}
      {{- '<' + ('model' if m.role == 'assistant' else m.role) + '>\\n' -}}
      {%- if m.content is string %}{{ m.content.split('</t>')[-1].lstrip('\\n') }}{% endif %}
    {%+ endfor %}{# end #}
    {{ 'go' if add_generation_prompt and tools is not defined }}""",
    """{% set ns = namespace(last=-1, seen=[]) %}
    {% for m in messages[::-1] %}{% set i = messages|length - 1 - loop.index0 %}
      {% if ns.last < 0 and m.role not in ['assistant'] and not m.content.startswith(('x', 'y')) %}
      {% set ns.last = i %}{% endif %}{% set ns.seen = ns.seen + [m.role|upper] %}
    {% endfor %}{% macro show(m, end='.') %}{{ m|tojson }}{{ end }}{% endmacro %}
    {% set kept %}{{ ns.seen|join('-') }}{% endset %}{{ kept }}
    {{ show(messages[ns.last], end='\\u00e9') }}
    {{ messages|selectattr('role', 'equalto', 'user')|map(attribute='content')|list|first }}
    {{ messages[0].get('name', 'no') }}
    {{ missing|default('none')|replace('n', 'N') }} {{ 7 // -2 }}""",
]


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_chat_formats_give_what_jinja_gives(tmp_path, template):
    source = gguf.GGUFReader(CHAT)
    values = {
        k: f.contents() for k, f in source.fields.items() if not k.startswith(("GGUF", "general"))
    }
    values["tokenizer.chat_template"] = template
    tensors = {t.name: (t.data, t.tensor_type) for t in source.tensors}
    generator = kvant.Generator(write_gguf(tmp_path / "m.gguf", "llama", values, tensors))
    peer = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    peer.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    turns = [
        ("system", "\u00a0 Be brief.\n"),
        ("user", 'Ça "va"?'),
        ("assistant", "a</t>\n\nb"),
        ("user", "ok"),
    ]
    for start, end in ((0, 4), (1, 4), (1, 2)):
        messages = [{"role": role, "content": content} for role, content in turns[start:end]]
        expected = peer.from_string(template).render(messages=messages, add_generation_prompt=True)
        assert generator(messages, max_new_tokens=1).prompt_ids == generator.tokenize(expected)


def test_streams_conversations_and_prompts_of_each_kind_agree():
    generator = kvant.Generator(CHAT, threads=2)
    whole = generator("the", **STORY)
    assert (len(whole.ids), whole.stop_reason) == (20, "length")
    assert "".join(generator.stream("the", **STORY)) == whole.text
    assert generator(np.array(whole.prompt_ids), **STORY).ids == whole.ids
    assert generator("the", raw=True, **STORY).prompt_ids == [257]
    chat = kvant.Conversation(generator, **STORY)
    assert chat.ask("the") == whole.text
    chat.ask("more")
    assert [message["role"] for message in chat.messages] == ["user", "assistant"] * 2
    assert generator.result.reused_count >= len(whole.prompt_ids)


def test_mistakes_are_named():
    generator = kvant.Generator(CHAT)
    with pytest.raises(kvant.InvalidArgumentError, match="not UTF-8 at byte 1"):
        generator("a\ud800")
    with pytest.raises(kvant.LimitError, match="too long"):
        generator("a" * 3000)
    with pytest.raises(kvant.InvalidArgumentError, match="top_p is 0"):
        generator("a", top_p=0)
    with pytest.raises(TypeError, match="'max_tokens'"):
        generator("a", max_tokens=3)
    first = generator.stream("a", **STORY)
    generator.stream("b")
    with pytest.raises(kvant.InvalidArgumentError, match="another generation"):
        next(first)


def test_another_thread_cancels():
    generator = kvant.Generator(CHAT)
    for _ in generator.stream("a", ignore_end=True):
        other = threading.Thread(target=generator.cancel)
        other.start()
        other.join()
    assert generator.result.stop_reason == "cancelled"


def command(*words, stdin=b"", status=0):
    done = subprocess.run([COMMAND, *map(str, words)], input=stdin, capture_output=True)
    assert done.returncode == status, done.stderr
    return done.stdout.decode(), done.stderr.decode()


def test_the_command_gives_what_the_library_gives(tmp_path):
    command("convert", CHAT, "--output", tmp_path / "chat.kvant")
    options = {"max_new_tokens": 9, "temperature": 2, "seed": 7}
    words = ["--new-tokens", 9, "--temperature", 2, "--seed", 7]
    for raw in (False, True):
        expected = kvant.Generator(CHAT)("a,\nb", raw=raw, **options)
        said, _ = command(
            "generate",
            tmp_path / "chat.kvant",
            "--prompt",
            "a,\nb",
            *words,
            "--json",
            *["--raw"] * raw,
        )
        assert [json.loads(said)[key] for key in expected._fields[:3]] == list(expected[:3])
    for saved in (b"a,\nb\n", b"\xef\xbb\xbfa,\r\nb\r\n", "a,\r\nb".encode("utf-16")):
        text, report = command("generate", CHAT, *words, stdin=saved)
        assert text.rstrip("\n") == kvant.Generator(CHAT)("a,\nb", **options).text.rstrip("\n")
        assert "tokens/s" in report
    assert (
        "the context is full" in command("generate", CHAT, "--raw", "--context", 3, stdin=b"a")[1]
    )
    assert (
        "chat.gguf: the prompt is 2 token"
        in command("generate", CHAT, "--raw", "--context", 3, stdin=b"abcd", status=1)[1]
    )


def test_the_command_times_tokens():
    report = json.loads(
        command("bench", CHAT, "--prompt-tokens", 9, "--new-tokens", 3, "--profile", "--json")[0]
    )
    assert (report["prompt_tokens"], report["new_tokens"]) == (9, 3)
    assert report["prompt_tokens_per_s"] > 0 and report["new_tokens_per_s"] > 0
    assert any(layer["kernel"].startswith("block gemm") for layer in report["profile"]["layers"])


def test_a_terminal_gets_a_chat_that_outlives_a_refused_message():
    ours, theirs = pty.openpty()
    words = [COMMAND, "generate", CHAT, "--new-tokens", "4", "--context", "70"]
    chat = subprocess.Popen(words, stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    os.write(ours, b"one\n" + b"x" * 80 + b"\ntwo\n/clear\none\n\x04")
    report = chat.communicate(timeout=60)[1].decode()
    assert chat.returncode == 0
    assert report.count("tokens/s]") == 3 and report.count("too long") == 1
    assert "[prompt: 22 tokens" in report.split("tokens/s]")[0]
    assert "[prompt: 1 tokens" in report.split("tokens/s]")[2]


def test_a_half_precision_file_is_quantized_with_a_text(tmp_path):
    source, random = gguf.GGUFReader(CHAT), np.random.default_rng(3)
    values = {
        k: f.contents() for k, f in source.fields.items() if k.startswith(("llama.", "tokenizer."))
    }
    tensors = {t.name: np.float16(gguf.dequantize(t.data, t.tensor_type)) for t in source.tensors}
    tensors = {
        n: t if t.ndim == 1 else np.float16(random.normal(0, 0.2, t.shape))
        for n, t in tensors.items()
    }
    half, made = write_gguf(tmp_path / "half.gguf", "llama", values, tensors), tmp_path / "q.kvant"
    text = "\n".join(
        " ".join(random.choice(["the", "cat", "sat", "on", "it"], 9)) for _ in range(60)
    )
    (tmp_path / "text").write_text(text)
    (tmp_path / "saved.TXT").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())

    def divergence(*words):
        command("quantize", half, "-o", made, *words)
        return json.loads(command("compare", half, made, tmp_path / "text", "--json")[0])[
            "answers"
        ][0]["divergence"]

    eight_bits, nearest = divergence("--scheme", "dynamic"), divergence("--scheme", "int4")
    fitted = divergence("--scheme", "int4", "--calibration", tmp_path / "text")
    assert 0 < eight_bits < fitted < 0.6 * nearest
    first = made.read_bytes()
    command(
        "quantize",
        half,
        "-o",
        made,
        "--scheme",
        "int4",
        "--calibration",
        tmp_path / "saved.TXT",
        "--threads",
        1,
    )
    assert made.read_bytes() == first
    report = command("quantize", half, "-o", made, "--scheme", "int4", "--json")[0]
    assert (
        json.loads(report)["weight_bytes_after"] < 0.5 * json.loads(report)["weight_bytes_before"]
    )
    assert len(kvant.Generator(made)("the", **STORY).ids) == 20
    assert (
        "quantized already"
        in command("quantize", CHAT, "-o", made, "--scheme", "int4", status=1)[1]
    )
    (tmp_path / "text").write_bytes(b"the \xff")
    assert (
        "not UTF-8 at byte 4"
        in command("quantize", half, "-o", made, "--calibration", tmp_path / "text", status=1)[1]
    )
