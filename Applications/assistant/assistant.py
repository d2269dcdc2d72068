#!/usr/bin/env python3
"""A voice assistant: hears a question with Whisper, asks a language model, and answers with Piper.

All three run on Kvant. It needs espeak-ng, and: pip install huggingface_hub soundfile soxr
"""

import argparse
import json
import re
import subprocess
from pathlib import Path

import kvant
import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download

WHISPER = "Xenova/whisper-tiny"
VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SYSTEM = "You are a voice assistant. Answer in one or two short sentences."
# Whisper's tokens spell the bytes that cannot be seen with the letters from U+0100 on.
UNSEEN = [*range(33), *range(127, 161), 173]
BYTES = {chr(256 + UNSEEN.index(byte) if byte in UNSEEN else byte): byte for byte in range(256)}


def fetch(folder: Path | None, repository: str, name: str) -> str:
    return str(folder / name) if folder else hf_hub_download(repository, name)


class Listener:
    RATE, SECONDS, WINDOW, HOP, BANDS = 16000, 30, 400, 160, 80
    OPENING = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")

    def __init__(self, folder: Path | None) -> None:
        self.encoder = kvant.Runner(fetch(folder, WHISPER, "onnx/encoder_model_quantized.onnx"))
        self.decoder = kvant.Runner(
            fetch(folder, WHISPER, "onnx/decoder_model_merged_quantized.onnx")
        )
        tokenizer = json.loads(Path(fetch(folder, WHISPER, "tokenizer.json")).read_text())
        self.special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
        self.spellings = {token: word for word, token in tokenizer["model"]["vocab"].items()}

    def mel_filters(self) -> np.ndarray:
        """Triangles of equal area, on a scale that is linear up to 1 kHz and logarithmic above."""
        step = np.log(6.4) / 27
        mels = np.linspace(0, 15 + np.log(self.RATE / 2000) / step, self.BANDS + 2)
        hertz = np.where(mels > 15, 1000 * np.exp(step * (mels - 15)), mels * 1000 / 15)[:, None]
        low, centre, high = hertz[:-2], hertz[1:-1], hertz[2:]
        bins = np.fft.rfftfreq(self.WINDOW, 1 / self.RATE)
        slopes = np.minimum((bins - low) / (centre - low), (high - bins) / (high - centre))
        return slopes.clip(0) * 2 / (high - low)

    def features(self, samples: np.ndarray) -> np.ndarray:
        whole = np.zeros(self.RATE * self.SECONDS)
        whole[: samples.size] = samples
        whole = np.pad(whole, self.WINDOW // 2, "reflect")
        places = np.arange(0, self.RATE * self.SECONDS, self.HOP)[:, None] + np.arange(self.WINDOW)
        window = np.sin(np.pi * np.arange(self.WINDOW) / self.WINDOW) ** 2
        power = np.abs(np.fft.rfft(whole[places] * window)) ** 2
        levels = np.log10((self.mel_filters() @ power.T).clip(1e-10))
        return (levels.clip(levels.max() - 8)[None] + 4) / 4

    def transcribe(self, samples: np.ndarray) -> str:
        feeds = {"encoder_hidden_states": self.encoder(self.features(samples))[0]}
        for port in self.decoder.model.inputs:
            if port.name.startswith("past"):
                feeds[port.name] = np.zeros(
                    (1, port.shape[1] or 1, 0, port.shape[3] or 1), np.float32
                )
        new = [self.special[name] for name in self.OPENING]
        end = self.special["<|endoftext|>"]
        heard: list[int] = []
        while len(heard) < 200 and new != [end]:
            outputs = self.decoder(input_ids=[new], use_cache_branch=[bool(heard)], **feeds)
            for name, cache in outputs.by_name().items():
                # The encoder's keys and values come with the first token only.
                if ".decoder." in name or (".encoder." in name and not heard):
                    feeds[name.replace("present", "past_key_values")] = cache
            new = [int(outputs["logits"][0, -1].argmax())]
            heard += new
        spelled = "".join(self.spellings[token] for token in heard if token < end)
        return bytes(BYTES[letter] for letter in spelled).decode(errors="replace").strip()


class Speaker:
    def __init__(self, voice: str) -> None:
        self.runner = kvant.Runner(voice)
        self.config = json.loads(Path(f"{voice}.json").read_text())
        self.rate = self.config["audio"]["sample_rate"]

    def say(self, sentence: str) -> np.ndarray:
        words = ["espeak-ng", "-q", "--ipa", "-v", self.config["espeak"]["voice"], "--stdin"]
        phonemes = ", ".join(
            subprocess.check_output(words, input=sentence, text=True).strip().split("\n")
        )
        table = self.config["phoneme_id_map"]
        # Piper's voices take a start, each phoneme followed by a pad, and an end.
        ids = [i for p in f"^{phonemes}{sentence[-1]}" if p in table for i in table[p] + table["_"]]
        ids += table["$"]
        scales = [
            self.config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")
        ]
        return self.runner(input=[ids], input_lengths=[len(ids)], scales=scales)[0].ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF language model")
    parser.add_argument("question", type=Path, help="a WAV file of up to 30 seconds of English")
    parser.add_argument("answer", type=Path, help="the WAV file to write")
    parser.add_argument("--whisper", type=Path, help=f"a folder like {WHISPER}, the default")
    parser.add_argument("--voice", help="a Piper voice's .onnx file; by default, LJSpeech's")
    args = parser.parse_args()
    sound, rate = soundfile.read(args.question, always_2d=True)
    if len(sound) > rate * Listener.SECONDS:
        parser.error(f"{args.question} is longer than {Listener.SECONDS} seconds")
    if args.answer.exists() and any(map(args.answer.samefile, (args.question, args.model))):
        parser.error(f"{args.answer} is also an input")
    chat = kvant.Conversation(args.model, SYSTEM, max_new_tokens=100)
    if not args.voice:
        hf_hub_download(VOICES, f"{VOICE}.json")
    speaker = Speaker(args.voice or hf_hub_download(VOICES, VOICE))

    question = Listener(args.whisper).transcribe(soxr.resample(sound.mean(1), rate, Listener.RATE))
    print("Heard:", question)
    answer = chat.ask(question)
    print("Answer:", answer)
    parts = [np.zeros(speaker.rate // 5)]
    for sentence in filter(None, re.split(r"(?<=[.!?])\s+", answer.strip())):
        parts += [speaker.say(sentence), parts[0]]
    soundfile.write(args.answer, np.concatenate(parts).clip(-1, 1), speaker.rate, format="WAV")


if __name__ == "__main__":
    try:
        main()
    except (kvant.Error, OSError, soundfile.SoundFileError) as error:
        raise SystemExit(f"assistant: {error}") from None
