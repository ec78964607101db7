"""Prints the mean cosine of two embedders' pooled outputs: python mean_cosine.py SOURCE BUILD TOKENIZER SENTENCES"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer

sessions = [ort.InferenceSession(path) for path in sys.argv[1:3]]
tokenizer = Tokenizer.from_file(sys.argv[3])
tokenizer.no_padding()
cosines = []
for sentence in Path(sys.argv[4]).read_text().splitlines():
    tokens = tokenizer.encode(sentence)
    feeds = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
    a, b = (session.run(None, {name: np.array([ids]) for name, ids in feeds.items()})[0][0].mean(0) for session in sessions)
    cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
print(np.mean(cosines))
