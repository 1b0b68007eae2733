"""What the gpu queue's stages import."""

from tokmend_workers.warm import load

load("tokmend.stages.weights", "transformers:AutoModelForCausalLM", "transformers:LlamaForCausalLM")
