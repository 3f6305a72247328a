"""Uses a real model, from the Hugging Face hub."""

import shutil
import sys

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from turnout.config.document import Document
from turnout.config.settings import Settings
from turnout.domain.errors import ConfigError
from turnout.semantics.reader import load_encoder

MODEL = "Xenova/all-MiniLM-L6-v2"
HARDWARE = {"name": "hardware", "examples": ["My laptop won't turn on", "The computer does not boot"]}


@pytest.fixture(scope="module")
def read(reader_with):
    return reader_with(encoder=MODEL, intents=[HARDWARE])


def test_it_knows_a_paraphrase_that_the_ngrams_miss(read, reader_with):
    paraphrase = "My PC fails to start up"
    assert read(paraphrase).task == "hardware"
    assert reader_with(intents=[HARDWARE])(paraphrase).task != "hardware"
    assert read("What is the capital of Portugal?").task == "simple-qa"


def test_chinese_still_works_under_an_english_model(read):
    assert "simple-qa" in read("退款大概几天能收到").capabilities
    assert read("帮我找一下这段代码的瓶颈").task == "code-analysis"


@pytest.mark.parametrize("text", ["", "\ud800", "word " * 9000])
def test_any_text_can_be_encoded(read, text):
    assert read(text).encoder.startswith("sbert-")


def test_a_folder_beside_the_config_gives_the_same_space_as_the_hub(tmp_path):
    (tmp_path / "minilm").mkdir()
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        shutil.copy(hf_hub_download(MODEL, name), tmp_path / "minilm")
    settings = Document("config.yaml", {"semantics": {"encoder": "minilm"}}).validate(Settings, {}, tmp_path)
    local, hub = load_encoder(settings.semantics.encoder), load_encoder(MODEL)
    assert local.name == hub.name
    assert np.array_equal(local.encode("good day").embedding, hub.encode("good day").embedding)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"semantics.encoder: cannot load .* no onnx/model_quantized.onnx"):
        load_encoder(str(tmp_path))


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "turnout.semantics.sentence", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ConfigError, match=r"pip install .\.\[sbert\]"):
        load_encoder(MODEL)
