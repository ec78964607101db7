"""Gets the checkpoints of bench/convert.mjs, and says what Transformers makes of them.

fetch ID FOLDER          downloads one
large FOLDER TOKENIZER   writes one of Qwen3-0.6B's shape, with random weights and that folder's tokenizer
picture FROM TO          resizes a picture to 256 × 256
answer FOLDER TASK INPUT prints the pipeline's answer as JSON
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

NEW_TOKENS = 12


def fetch(name: str, folder: str) -> None:
    from huggingface_hub import snapshot_download

    wanted = ["*.json", "*.txt", "model.safetensors"]
    snapshot_download(name, local_dir=folder, allow_patterns=wanted, ignore_patterns=["onnx/*", "openvino/*"])


def large(folder: str, tokenizer: str) -> None:
    import torch
    from transformers import AutoModelForCausalLM, Qwen3Config

    torch.manual_seed(0)
    sizes = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8}
    AutoModelForCausalLM.from_config(Qwen3Config(**sizes, tie_word_embeddings=True), dtype=torch.bfloat16).save_pretrained(folder)
    for path in Path(tokenizer).glob("tokenizer*.json"):
        shutil.copy(path, folder)


def picture(source: str, target: str) -> None:
    from PIL import Image

    Image.open(source).convert("RGB").resize((256, 256)).save(target)


def result(folder: str, task: str, given: str) -> Any:
    from scipy.io import wavfile
    from scipy.signal import resample_poly
    from transformers import pipeline

    run = pipeline(task, folder, dtype="float32")
    greedy = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "num_beams": 1}
    match task:
        case "feature-extraction" | "image-feature-extraction":
            return run(given)[0][0]
        case "token-classification":
            return [token["entity"] for token in run(given)]
        case "text-classification":
            return [run({"text": given, "text_pair": given[::-1]}, function_to_apply="none")["score"]]
        case "image-classification":
            return run(given)[0]["label"]
        case "automatic-speech-recognition":
            rate, samples = wavfile.read(given)
            sound = {"raw": resample_poly(samples / 32768, 16000, rate), "sampling_rate": 16000}
            return run(sound, generate_kwargs=greedy | {"language": "en"})["text"]
        case _:
            return run(given, **greedy)[0]["generated_text"]


def answer(folder: str, task: str, given: str) -> None:
    print(json.dumps(result(folder, task, given)))


if __name__ == "__main__":
    {"fetch": fetch, "large": large, "picture": picture, "answer": answer}[sys.argv[1]](*sys.argv[2:])
