"""Holds each converted checkpoint to what Transformers computes from it, on ONNX Runtime and on rten."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import ROOT, Refused, assert_close, on_onnxruntime
from tokenizers import Tokenizer

CHECKPOINTS = ROOT / "tests/fixtures/checkpoints"
CASES = sorted(path.stem for path in CHECKPOINTS.glob("*.npz"))
TOLERANCE = 1e-4


@pytest.fixture(scope="session")
def converter():
    command = ["cargo", "run", "--quiet", "--example", "convert"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


@pytest.fixture
def convert(converter, tmp_path):
    """Converts a folder, with its base if it is an adapter. Returns the path of each part."""

    def run(folder, **settings):
        adapter = folder / "adapter_config.json"
        base = [CHECKPOINTS / json.loads(adapter.read_text())["base_model_name_or_path"].split("/")[1]] if adapter.exists() else []
        files = {str(path.relative_to(own)): path for own in [*base, folder] for path in own.rglob("*.*")}
        print(json.dumps({"files": files, "into": tmp_path, **settings}, default=str), file=converter.stdin, flush=True)
        reply = json.loads(converter.stdout.readline())
        if "error" in reply:
            raise Refused(reply["error"])
        return [tmp_path / f"{part}.onnx" for part in reply["converted"]["parts"]]

    return run


def runs_of(case):
    arrays = np.load(CHECKPOINTS / f"{case}.npz")
    prefixed = lambda start: {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}  # noqa: E731
    return [(prefixed(f"{run}/in/"), prefixed(f"{run}/out/")) for run in range(2)]


def without_padding(outputs, mask):
    """What a model gives at a padded position means nothing."""
    is_by_token = lambda name, own: mask is not None and own.shape[:2] == mask.shape and "_per_" not in name  # noqa: E731
    return {name: own[mask == 1] if is_by_token(name, own) else own for name, own in outputs.items()}


def assert_as_transformers(outputs, expected, mask, tolerance=TOLERANCE):
    shared = {name: own for name, own in expected.items() if name in outputs}
    assert shared and set(outputs) - set(shared) <= {"last_hidden_state"}
    assert all(np.isfinite(own).all() for own in outputs.values())
    assert_close([without_padding(outputs, mask)], [without_padding(shared, mask)], tolerance)


def generate(parts, inputs, expected):
    """Feeds the decoder as Transformers.js does. Returns its tokens, all logits, and the feeds and outputs of its first two steps."""
    decoder = onnxruntime.InferenceSession(parts[-1])
    ports = {port.name: port.shape for port in decoder.get_inputs()}
    names = [port.name for port in decoder.get_outputs()]
    ids = expected["start"]
    mask = inputs["attention_mask"] if len(parts) == 1 else np.ones_like(ids)
    known = {"encoder_attention_mask": inputs.get("attention_mask")}
    if len(parts) > 1:
        known["encoder_hidden_states"] = on_onnxruntime(parts[0], [inputs])[0]["last_hidden_state"]
    for name, shape in ports.items():
        if name.startswith("past_key_values"):
            assert shape[0] == "batch_size"
            known[name] = np.zeros([len(ids), shape[1], 0, shape[3]], np.float32)
    steps = []
    for step in range(expected["tokens"].shape[1]):
        positions = (mask.cumsum(1) - 1).clip(0)[:, -ids.shape[1] :]
        known |= {"input_ids": ids, "attention_mask": mask, "position_ids": positions, "use_cache_branch": np.array([step > 0])}
        feeds = {name: known[name] for name in ports}
        outputs = dict(zip(names, decoder.run(None, feeds)))
        steps.append((feeds, outputs))
        is_new = [name for name in names[1:] if step == 0 or ".encoder." not in name]
        known |= {name.replace("present", "past_key_values"): outputs[name] for name in is_new}
        ids = outputs["logits"][:, -1:].argmax(-1)
        mask = np.concatenate([mask, np.ones_like(ids)], 1)
    tokens = np.stack([outputs["logits"][:, -1].argmax(-1) for _, outputs in steps], 1)
    return tokens, np.concatenate([outputs["logits"] for _, outputs in steps], 1), mask[:, :-1], steps[:2]


@pytest.mark.parametrize("optimize", ["none", "O2"])
@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_computes_what_transformers_does(convert, build, case, optimize):
    sources = convert(CHECKPOINTS / case)
    for source in sources:
        onnx.checker.check_model(source, full_check=True)
        assert {node.domain for node in onnx.load(source).graph.node} == {""}
    runs = runs_of(case)
    if "tokens" not in runs[0][1]:
        built = build(sources[0], [inputs for inputs, _ in runs], optimize=optimize)
        for outputs in (built.on_rten, on_onnxruntime(built.path, [inputs for inputs, _ in runs])):
            for own, (inputs, expected) in zip(outputs, runs, strict=True):
                assert_as_transformers(own, expected, inputs.get("attention_mask"))
        return
    parts = [build(source, optimize=optimize).path for source in sources]
    for inputs, expected in runs:
        tokens, logits, mask, steps = generate(parts, inputs, expected)
        assert_as_transformers({"logits": logits}, expected, mask)
        assert tokens.tolist() == expected["tokens"].tolist()
        on_rten = build(sources[-1], [feeds for feeds, _ in steps], optimize=optimize).on_rten
        for own, (_, outputs) in zip(on_rten, steps, strict=True):
            assert_close([{"logits": own["logits"][:, -1]}], [{"logits": outputs["logits"][:, -1]}], TOLERANCE)


@pytest.mark.parametrize(
    ("case", "dtype", "fused"),
    [
        ("bert", "source", {"Attention": 2}),
        ("bert", "int8", {"QAttention": 2}),
        ("bert", "q4", {"MultiHeadAttention": 2}),
        ("mpnet", "source", {"Attention": 2}),
        ("vit-classes", "source", {"Attention": 2}),
        ("modernbert", "source", {"MultiHeadAttention": 2, "RotaryEmbedding": 4}),
        ("llama", "q4", {"GroupQueryAttention": 2, "RotaryEmbedding": 4}),
        ("gemma3", "int8", {"GroupQueryAttention": 2, "RotaryEmbedding": 4}),
        ("qwen3-embedder", "source", {"GroupQueryAttention": 2, "RotaryEmbedding": 4}),
        ("gemma3-bidirectional", "source", {"RotaryEmbedding": 4}),
        ("gpt2", "source", {"GroupQueryAttention": 2}),
        ("t5", "source", {"GroupQueryAttention": 2}),
        ("whisper", "source", {"GroupQueryAttention": 2}),
    ],
)
def test_o2_fuses_its_attention(convert, build, case, dtype, fused):
    ops = [node.op_type for node in build(convert(CHECKPOINTS / case)[-1], optimize="O2", dtype=dtype).model.graph.node]
    assert {op: ops.count(op) for op in ops if op.endswith(("Attention", "RotaryEmbedding"))} == fused


@pytest.mark.parametrize("case", ["bert-classes", "modernbert", "mpnet", "qwen3-embedder", "sentence-dense", "t5-encoder"])
@pytest.mark.parametrize("export", [{"dtype": "fp16"}, {"optimize": "O2"}, {"opset": 13, "optimize": "O2"}])
def test_a_row_of_padding_gives_numbers(convert, build, case, export):
    inputs, _ = runs_of(case)[0]
    inputs["attention_mask"][1] = 0
    built = build(convert(CHECKPOINTS / case)[0], [inputs], **export)
    for outputs in built.on_rten + on_onnxruntime(built.path, [inputs]):
        assert all(np.isfinite(own).all() for own in outputs.values())


@pytest.mark.parametrize("dtype", ["int8", "q4"])
@pytest.mark.parametrize("case", ["llama", "gpt2", "t5"])
def test_rounding_each_tensor_as_it_is_read_gives_the_usual_build(convert, build, case, dtype):
    sources = convert(CHECKPOINTS / case)
    usual = [build(source, dtype=dtype, optimize="none").path for source in sources]
    numbers = sum(np.prod(weight.dims) for source in sources for weight in onnx.load(source).graph.initializer)
    rounded = convert(CHECKPOINTS / case, dtype=dtype, largest_bytes=int(3 * numbers))
    for source in rounded:
        onnx.checker.check_model(source, full_check=True)
        assert {"int8": "MatMulInteger", "q4": "MatMulNBits"}[dtype] in {node.op_type for node in onnx.load(source).graph.node}
    rebuilt = [build(source, dtype=dtype, optimize="none").path for source in rounded]
    logits = [{"logits": generate(parts, *runs_of(case)[1])[1]} for parts in (usual, rebuilt)]
    assert_close(logits[:1], logits[1:], TOLERANCE)


@pytest.mark.parametrize("case", ["bert-masked", "roberta-classes", "modernbert-masked", "llama-3", "t5", "whisper", "lora-head"])
def test_the_head_can_be_left_out(convert, case):
    [part] = convert(CHECKPOINTS / case, head="none")
    assert [list(outputs) for outputs in on_onnxruntime(part, [runs_of(case)[0][0]])] == [["last_hidden_state"]]


def test_a_vocabulary_becomes_the_tokenizer_that_transformers_makes_of_it(convert, tmp_path):
    convert(CHECKPOINTS / "bert-classes")
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    for expected in json.loads((CHECKPOINTS / "bert-classes.tokens.json").read_text()):
        encoded = tokenizer.encode(*expected["texts"])
        assert (encoded.ids, encoded.type_ids) == (expected["input_ids"], expected["token_type_ids"])


@pytest.mark.parametrize(
    ("case", "processor", "size"),
    [("vit", "ViTImageProcessor", {"height": 12, "width": 12}), ("resnet", "ConvNextImageProcessor", {"shortest_edge": 12})],
)
def test_an_early_processor_config_is_spelled_as_transformers_js_reads_it(convert, tmp_path, case, processor, size):
    folder = shutil.copytree(CHECKPOINTS / case, tmp_path / "early")
    (folder / "preprocessor_config.json").write_text('{"size": 12}')
    convert(folder)
    assert json.loads((tmp_path / "preprocessor_config.json").read_text()) == {"size": size, "image_processor_type": processor}


@pytest.mark.parametrize(
    ("case", "file", "change", "words"),
    [
        ("bert", "config.json", {"model_type": "deberta-v2"}, '"deberta-v2".*optimum-cli export onnx'),
        ("bert", "config.json", {"use_alibi": True}, 'has "use_alibi", which is not known'),
        ("bert", "config.json", {"auto_map": {"AutoModel": "own.Model"}}, '"auto_map"'),
        ("bert", "config.json", {"position_embedding_type": "relative_key"}, '"position_embedding_type" to "relative_key"'),
        ("bert", "config.json", {"is_decoder": True}, '"is_decoder" to true'),
        ("bert", "config.json", {"pruned_heads": {"0": [1]}}, '"pruned_heads"'),
        ("bert", "config.json", {"hidden_act": "mish"}, '"hidden_act" to "mish".*gelu'),
        ("bert", "config.json", {"num_attention_heads": 0}, '"num_attention_heads" to 0'),
        ("bert", "config.json", {"num_attention_heads": 3}, "a divisor of the width"),
        ("bert", "config.json", {"num_hidden_layers": 1}, "16 tensors that its config does not call for: encoder.layer.1"),
        ("bert", "config.json", {"num_hidden_layers": 10**7}, 'no tensor "encoder.layer.2'),
        ("bert", "config.json", {"intermediate_size": 32}, r"has the shape \[24, 16\], and its config calls for \[32, 16\]"),
        ("bert", "config.json", {"architectures": ["BertForMultipleChoice"]}, "BertForMultipleChoice.*head=none"),
        ("bert", "config.json", {"architectures": ["BertForMaskedLM"]}, 'no tensor "cls.predictions.*head=none'),
        ("llama-3", "config.json", {"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ("llama-3", "config.json", {"rope_scaling": {"rope_type": "yarn", "factor": 2}}, '"rope_scaling.rope_type" to "yarn"'),
        ("llama-3", "config.json", {"rope_scaling": {"type": "linear", "factor": 2, "mscale": 2}}, '"rope_scaling.mscale"'),
        ("llama-3", "config.json", {"partial_rotary_factor": 0.5}, '"partial_rotary_factor"'),
        ("llama-3", "config.json", {"quantization_config": {"bits": 4}}, '"quantization_config"'),
        ("llama-3", "config.json", {"tie_word_embeddings": True}, 'ties "lm_head.weight".*differ'),
        ("llama-biased", "config.json", {"mlp_bias": False}, "does not call for: layers.0.mlp.down_proj.bias"),
        ("gemma3", "config.json", {"attn_logit_softcapping": 50}, '"attn_logit_softcapping" to 50'),
        ("modernbert-masked", "config.json", {"decoder_bias": True}, 'no tensor "decoder.bias"'),
        ("modernbert-masked-untied", "config.json", {"decoder_bias": False}, "does not call for: decoder.bias"),
        ("clip", "config.json", {"vision_config": {"hidden_size": 16}}, "num_attention_heads|shape"),
        ("llama", "model.safetensors.index.json", {"weight_map": {"a": "gone.safetensors"}}, "needs its gone.safetensors"),
        ("sentence-dense", "1_Pooling/config.json", {"include_prompt": False}, '1_Pooling/config.json sets "include_prompt"'),
        ("lora", "adapter_config.json", {"peft_type": "IA3"}, '"peft_type" to "IA3"'),
        ("lora", "adapter_config.json", {"init_lora_weights": "pissa"}, '"init_lora_weights" to "pissa"'),
        ("lora", "adapter_config.json", {"alpha_pattern": {".*_proj": 2}}, '"alpha_pattern"'),
        ("lora", "adapter_config.json", {"layer_replication": [[0, 2]]}, '"layer_replication"'),
        ("lora-dora", "adapter_config.json", {"use_dora": False}, "does not call for.*lora_magnitude_vector"),
    ],
)
def test_what_is_not_built_is_refused_by_name(convert, tmp_path, case, file, change, words):
    folder = shutil.copytree(CHECKPOINTS / case, tmp_path / "changed")
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | change))
    with pytest.raises(Refused, match=words):
        convert(folder)
