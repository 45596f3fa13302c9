"""examples/disaggregated_gpt2.py, on the real model."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "disaggregated_gpt2.py"
MODEL = "distilbert/distilgpt2"


def test_two_processes_give_the_tokens_of_one():
    # Nothing of it is imported here, because later tests fork this process.
    if not importlib.util.find_spec("transformers"):
        pytest.skip("needs the package transformers")
    fetch = f"import huggingface_hub; huggingface_hub.hf_hub_download({MODEL!r}, 'model.safetensors')"
    fetched = subprocess.run([sys.executable, "-c", fetch], capture_output=True, text=True)
    if fetched.returncode != 0:
        pytest.skip(f"cannot download {MODEL}: {fetched.stderr.splitlines()[-1]}")

    result = subprocess.run([sys.executable, EXAMPLE, "--model", MODEL], capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    texts = dict(line.split(":", 1) for line in result.stdout.splitlines()[:2])
    assert texts["two processes"].strip() == texts["one process"].strip()
    assert "all 24 new tokens are the same" in result.stdout
