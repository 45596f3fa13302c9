"""DistilGPT2 prefills a prompt in one process, and decodes in another.

    pip install torch transformers
    python examples/disaggregated_gpt2.py

The prefiller pushes each layer's keys and values as soon as it has them, and the decoder starts on each layer as it
arrives. At the end the tokens are compared with those of `generate` in a single process.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch
from hccl import hixl
from transformers import AutoTokenizer, GPT2LMHeadModel

PROMPT = "When the lighthouse keeper saw the ship, he"
SEQUENCE = 1  # its id
BLOCKS = [0]  # in a contiguous cache, the sequence's row of the batch
TIMEOUT = 300  # seconds


class CachedModel:
    """GPT-2, with a KV cache that attention reads where it arrives."""

    def __init__(self, name: str, endpoint: hixl.Endpoint, *, writable: bool) -> None:
        self.model = GPT2LMHeadModel.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
        config = self.model.config
        layout = hixl.KvLayout(
            layers=config.n_layer,
            heads=config.n_head,
            head_size=config.n_embd // config.n_head,
            dtype="float32",
            blocks=1,
            block_tokens=config.n_positions,
            order="head_major",
        )
        self.memory = torch.zeros(layout.layers, 2, layout.heads, layout.block_tokens, layout.head_size)
        self.cache = endpoint.register_kv_cache("kv", layout, self.memory.flatten(0, 1), writable=writable)

    def forward(self, tokens: torch.Tensor, start: int, before_attention: Callable[[int], object]) -> torch.Tensor:
        """Gives the logits after tokens[start:], which is either the whole of `tokens` or its last."""
        body, stop = self.model.transformer, len(tokens)
        hidden = body.wte(tokens[start:]) + body.wpe(torch.arange(start, stop))
        for layer, block in enumerate(body.h):
            projected = block.attn.c_attn(block.ln_1(hidden)).unflatten(1, (3, self.cache.layout.heads, -1))
            query, key, value = projected.permute(1, 2, 0, 3)
            keys, values = self.memory[layer, :, :, :stop]
            keys[:, start:], values[:, start:] = key, value
            before_attention(layer)
            attended = torch.nn.functional.scaled_dot_product_attention(query, keys, values, is_causal=start == 0)
            hidden = hidden + block.attn.c_proj(attended.transpose(0, 1).flatten(1))
            hidden = hidden + block.mlp(block.ln_2(hidden))
        return self.model.lm_head(body.ln_f(hidden[-1]))


def decode(model_name: str, parent: Connection) -> None:
    """Serves one request, and leaves."""
    with hixl.Endpoint("127.0.0.1:0") as endpoint:
        decoder = CachedModel(model_name, endpoint, writable=True)
        parent.send((endpoint.address, endpoint.token))

        request = endpoint.take_notification(TIMEOUT)
        prompt_length, region = int(request.note), request.peer.lookup("tokens")
        tokens = torch.empty(region.nbytes // torch.int64.itemsize, dtype=torch.int64)
        endpoint.register(tokens)
        request.peer.read([(tokens, region.key, 0)])

        for length in range(prompt_length, len(tokens)):
            # Only the first step finds layers that are still on their way.
            logits = decoder.forward(
                tokens[:length], length - 1, lambda layer: decoder.cache.wait_layer(SEQUENCE, layer, TIMEOUT)
            )
            tokens[length] = logits.argmax()
        decoder.cache.release(SEQUENCE)
        request.peer.write([(tokens, region.key, 0)], note=b"decoded")


def prefill(prefiller: CachedModel, decoder: hixl.Peer, prompt: torch.Tensor) -> None:
    """Leaves the prompt's last token to the decoder, which so has work before the last layer is there."""
    places = [(decoder.lookup_kv_cache("kv"), BLOCKS)]
    pushes = []

    def push(layer: int) -> None:
        pushes.append(
            prefiller.cache.push(SEQUENCE, BLOCKS, len(prompt) - 1, places, first_layer=layer, layers=1, async_op=True)
        )

    decoder.notify(str(len(prompt)).encode())
    prefiller.forward(prompt[:-1], 0, push)
    for transfer in pushes:
        transfer.wait(TIMEOUT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2 on the Hugging Face hub, or a folder")
    parser.add_argument("--new-tokens", type=int, default=24)
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    prompt = torch.tensor(tokenizer(arguments.prompt).input_ids)
    with hixl.Endpoint("127.0.0.1:0") as endpoint:
        prefiller = CachedModel(arguments.model, endpoint, writable=False)
        longest = prefiller.cache.layout.block_tokens
        if not 2 <= len(prompt) < len(prompt) + arguments.new_tokens <= longest:
            parser.error(f"it takes a prompt of 2 tokens or more and 1 new token or more, and {longest} in all at most")
        tokens = torch.cat([prompt, prompt.new_zeros(arguments.new_tokens)])
        endpoint.register(tokens, "tokens", readable=True, writable=True)

        context = multiprocessing.get_context("spawn")
        from_decoder, to_parent = context.Pipe(duplex=False)
        process = context.Process(target=decode, args=(arguments.model, to_parent), daemon=True)
        process.start()
        to_parent.close()
        address, token = from_decoder.recv()
        decoder = endpoint.connect(address, token, TIMEOUT)
        prefill(prefiller, decoder, prompt)
        endpoint.take_notification(TIMEOUT)
        process.join()

    prefiller.model.generation_config.eos_token_id = None
    batch = prompt.unsqueeze(0)
    alone = prefiller.model.generate(
        batch, attention_mask=torch.ones_like(batch), max_new_tokens=arguments.new_tokens, do_sample=False
    )[0]
    print(f"two processes: {tokenizer.decode(tokens)!r}")
    print(f"one process:   {tokenizer.decode(alone)!r}")
    if not torch.equal(tokens, alone):
        sys.exit("the tokens differ")
    print(f"all {arguments.new_tokens} new tokens are the same")


if __name__ == "__main__":
    main()
