"""Judges builds on Python's onnxruntime, on data that tuned none of them. Each command prints JSON.

tokens SOURCE FILE…          each one's KL divergence and share of top tokens
llama-cpp ID QUANTIZE        the same for that checkpoint in Q4_K_M, with its size
cosines SOURCE FILE…         of mean-pooled embeddings
classes SOURCE FOLDER FILE…  the share of that folder's pictures whose top class is the same, and the KL divergence
faces FILE                   a YOLO's best score on each of two portraits
photos YOLO FOLDER NAME…     writes scikit-image's photographs as its inputs, and quantize_static's build of it on them
clips FOLDER PIPER           speaks the clips that calibrate, and those that judge
words CLIPS FOLDER…          the word error rate of each folder's Whisper, and its KL divergence from the first's
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime as ort
import sklearn.datasets
from scipy.special import log_softmax
from tokenizers import Tokenizer
from workloads import RATE, speak

Logits = Callable[[np.ndarray], np.ndarray]
TEXTS = Path(__file__).parents[2] / "crates/evaluator/src/text"
CHUNKS = 16
CHUNK_TOKENS = 256
CLIPS = 30
YOLO_SIDE = 320


def prose() -> list[str]:
    """Paragraphs of Python's reference, and of scikit-learn's descriptions of data sets, by turns."""
    descriptions = [path.read_text() for path in sorted((Path(sklearn.datasets.__file__).parent / "descr").glob("*.rst"))]
    sources = ["\n\n".join(texts).split("\n\n") for texts in (topics.values(), descriptions)]
    plain = [[" ".join(own.split()) for own in source if re.fullmatch(r"[A-Z][^|=*`>]{200,}", own)] for source in sources]
    return list(dict.fromkeys([paragraph for pair in zip(*plain) for paragraph in pair] + plain[0]))


def feeds_of(session: ort.InferenceSession, ids: np.ndarray) -> dict[str, np.ndarray]:
    known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0, "position_ids": np.arange(ids.size)[None]}
    known["use_cache_branch"] = np.array([False])
    ports = session.get_inputs()
    empty = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), "f4") for port in ports if port.name.startswith("past")}
    return empty | {port.name: known[port.name] for port in ports if port.name in known}


def first_output(path: str) -> Logits:
    session = ort.InferenceSession(path)
    return lambda ids: session.run([session.get_outputs()[0].name], feeds_of(session, ids))[0][0]


def divergence(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    nats, same = [], []
    for pair in pairs:
        right, built = (log_softmax(logits, -1) for logits in pair)
        nats.extend((np.exp(right) * (right - built)).sum(-1))
        same.extend(right.argmax(-1) == built.argmax(-1))
    return {"kl": float(np.mean(nats)), "same": float(np.mean(same))}


def chunks(tokenizer: Tokenizer) -> np.ndarray:
    return np.array(tokenizer.encode("\n\n".join(prose())).ids[: CHUNKS * CHUNK_TOKENS]).reshape(CHUNKS, 1, -1)


def tokenizer_of(source: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(Path(source).with_name("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def tokens(source: str, *files: str) -> list[dict[str, float]]:
    texts = chunks(tokenizer_of(source))
    right = list(map(first_output(source), texts))
    return [divergence(zip(right, map(first_output(file), texts))) for file in files]


def llama_cpp(name: str, quantize: str) -> dict[str, float]:
    """Its weights are widened again and run in PyTorch, on the same text. llama.cpp would round the activations too."""
    import gguf
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    texts = chunks(Tokenizer.from_pretrained(name))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    weights = {names.get_name(own, try_suffixes=[".weight"]): weight.data for own, weight in model.named_parameters()}

    def run(ids: np.ndarray) -> np.ndarray:
        return model(torch.tensor(ids)).logits[0].numpy()

    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        exact, rounded = Path(folder, "exact.gguf"), Path(folder, "rounded.gguf")
        writer = gguf.GGUFWriter(exact, "llama")
        writer.add_block_count(config.num_hidden_layers)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        for own, weight in weights.items():
            writer.add_tensor(own, weight.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        subprocess.run([quantize, exact, rounded, "Q4_K_M"], check=True, capture_output=True)
        right = list(map(run, texts))
        for tensor in gguf.GGUFReader(rounded).tensors:
            weights[tensor.name].copy_(torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type)))
        return divergence(zip(right, map(run, texts))) | {"bytes": rounded.stat().st_size}


def cosines(source: str, *files: str) -> list[float]:
    sentences = [sentence for paragraph in prose() for sentence in re.split(r"(?<=\.) ", paragraph)][:100]
    texts = [np.array([tokenizer_of(source).encode(text).ids]) for text in sentences + (TEXTS / "sentences.txt").read_text().splitlines()]

    def embeddings(file: str) -> np.ndarray:
        pooled = np.array([states.mean(0) for states in map(first_output(file), texts)])
        return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)

    right = embeddings(source)
    return [float((right * embeddings(file)).sum(1).mean()) for file in files]


def classes(source: str, folder: str, *files: str) -> list[dict[str, float]]:
    from PIL import Image
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(Path(source).parent, use_fast=False)
    pictures = [processor(Image.open(path), return_tensors="np")["pixel_values"] for path in sorted(Path(folder).iterdir())]

    def logits(file: str) -> list[np.ndarray]:
        session = ort.InferenceSession(file)
        return [session.run(None, {"pixel_values": picture})[0] for picture in pictures]

    right = logits(source)
    return [divergence(zip(right, logits(file))) for file in files]


def yolo_feeds(photo: str) -> dict[str, np.ndarray]:
    import skimage.data
    from PIL import Image, ImageOps

    square = ImageOps.pad(Image.fromarray(getattr(skimage.data, photo)()).convert("RGB"), (YOLO_SIDE, YOLO_SIDE), centering=(0, 0))
    return {"images": np.asarray(square, "f4").transpose(2, 0, 1)[None] / 255}


def faces(file: str) -> list[float]:
    session = ort.InferenceSession(file)
    return [float(session.run(None, yolo_feeds(photo))[0][0, 4:].max()) for photo in ("astronaut", "camera")]


def photos(source: str, folder: str, *names: str) -> dict[str, str | list[str]]:
    """Each is written twice, since the workbench calibrates on one of each two examples."""
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    files = [f"{folder}/{name}-{copy}.npz" for name in names for copy in (1, 2)]
    for at, file in enumerate(files):
        np.savez(file, **yolo_feeds(names[at // 2]))
    feeds = map(yolo_feeds, names)

    class Reader(CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    quantize_static(source, f"{folder}/theirs.onnx", Reader(), per_channel=True, op_types_to_quantize=["Conv"])
    return {"files": files, "theirs": f"{folder}/theirs.onnx"}


def clips(folder: str, piper: str) -> None:
    for own, text in [("tuning", "calibration.txt"), ("held-out", "sentences.txt")]:
        Path(folder, own).mkdir(parents=True, exist_ok=True)
        lines = [line for line in (TEXTS / text).read_text().splitlines() if re.fullmatch(r"[A-Za-z ,.?!']{30,}", line)]
        lines += (TEXTS / "questions.txt").read_text().splitlines()
        sentences = {f"{folder}/{own}/{at:02}.wav": line for at, line in enumerate(lines[:CLIPS])}
        speak(piper, sentences)
    Path(folder, "labels.json").write_text(json.dumps(sentences))


def words(folder: str, *models: str) -> list[dict[str, float]]:
    import jiwer
    from scipy.io import wavfile
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(models[0])
    tokenizer = processor.tokenizer
    labels = json.loads(Path(folder, "labels.json").read_text())
    start = tokenizer.convert_tokens_to_ids(["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"])

    of_source: dict[str, tuple[list[int], np.ndarray]] = {}

    def judge(model: str) -> dict[str, float]:
        files = [next(Path(model).rglob(f"{part}*.onnx")) for part in ("encoder_model", "decoder_model_merged")]
        encoder, decoder = map(ort.InferenceSession, files)

        def logits(ids: list[int], states: np.ndarray) -> np.ndarray:
            return decoder.run(["logits"], feeds_of(decoder, np.array([ids])) | {"encoder_hidden_states": states})[0][0, len(start) - 1 :]

        heard, pairs = [], []
        for sound in labels:
            features = processor(wavfile.read(sound)[1] / 32768, sampling_rate=RATE, return_tensors="np").input_features
            states = encoder.run(None, {"input_features": features})[0]
            ids = list(start)
            while ids[-1] != tokenizer.eos_token_id and len(ids) < 96:
                ids.append(int(logits(ids, states)[-1].argmax()))
            heard.append(tokenizer.normalize(tokenizer.decode(ids, skip_special_tokens=True)))
            fed, right = of_source.setdefault(sound, (ids[:-1], logits(ids[:-1], states)))
            pairs.append((right, logits(fed, states)))
        return divergence(pairs) | {"wer": 100 * jiwer.wer([tokenizer.normalize(label) for label in labels.values()], heard)}

    return [judge(model) for model in models]


if __name__ == "__main__":
    functions = (tokens, llama_cpp, cosines, classes, faces, photos, clips, words)
    commands = {command.__name__.replace("_", "-"): command for command in functions}
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
