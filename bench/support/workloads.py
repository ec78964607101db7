"""What Python's onnxruntime makes of the real models of bench/workloads.mjs. Each command prints JSON."""

import json
import os
import subprocess
import sys
import urllib.request
import wave
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime as ort
import tokenizers

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
RATE = 16000
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"


def tokens(folder: str, prompt: str, count: str) -> list[int]:
    """SmolLM2's greedy answer, with its chat template written out, and no cache."""
    chat = f"<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    ids, made = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").encode(chat).ids, []
    session = ort.InferenceSession(f"{folder}/model.onnx")
    empty = {port.name: np.zeros((1, 3, 0, 64), "f4") for port in session.get_inputs() if "past" in port.name}
    while len(made) < int(count) and made[-1:] != [2]:
        row = np.array([ids + made])
        feeds = dict(input_ids=row, attention_mask=np.ones_like(row), position_ids=np.arange(row.size)[None], **empty)
        made.append(int(session.run(["logits"], feeds)[0][0, -1].argmax()))
    return made


def speak(piper: str, sentences: dict[str, str]) -> None:
    """Writes each sentence in Piper's voice to its path, as a WAV file at 16 kHz."""
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    with urllib.request.urlopen(f"{hub}/rhasspy/piper-voices/resolve/main/{VOICE}.onnx.json") as reply:
        voice = json.load(reply)
    session = ort.InferenceSession(piper)
    for sound, sentence in sentences.items():
        words = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", voice["espeak"]["voice"], sentence], text=True).split()
        ids = [id for sign in "^_" + "_".join(" ".join(words) + ".") + "_$" for id in voice["phoneme_id_map"][sign]]
        feeds = dict(input=np.array([ids]), input_lengths=np.array([len(ids)]), scales=np.array([0, 1, 0], "f4"))
        samples = session.run(None, feeds)[0].ravel()
        count = len(samples) * RATE // voice["audio"]["sample_rate"]
        resampled = np.fft.irfft(np.fft.rfft(samples)[: count // 2 + 1], count) * count / len(samples)
        with wave.open(sound, "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((np.pad(resampled, RATE // 2).clip(-1, 1) * 32767).astype("<i2").tobytes())


def spoken(folder: str, piper: str, sentence: str) -> list[str]:
    """The paths of that sentence as a sound, and of Silero's model, from its wheel."""
    sound = f"{folder}/spoken.wav"
    speak(piper, {sound: sentence})
    subprocess.run([sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "-d", folder, "silero-vad==6.3"], check=True)
    return [sound, zipfile.ZipFile(next(Path(folder).glob("*.whl"))).extract("silero_vad/data/silero_vad.onnx", folder)]


def probabilities(model: str, sound: str) -> list[float]:
    """As Silero's own wrapper feeds it: 512 new samples, after the last 64."""
    with wave.open(sound) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").astype("f4") / 32768
    session, state, heard = ort.InferenceSession(model), np.zeros((2, 1, 128), "f4"), []
    padded = np.pad(samples, (64, -len(samples) % 512))
    for start in range(0, len(samples), 512):
        output, state = session.run(None, dict(input=padded[None, start : start + 576], state=state, sr=np.array(RATE)))
        heard.append(output.item())
    return heard


if __name__ == "__main__":
    print(json.dumps({"tokens": tokens, "spoken": spoken, "probabilities": probabilities}[sys.argv[1]](*sys.argv[2:])))
