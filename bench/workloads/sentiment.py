"""A pretrained Hugging Face pipeline. The first run downloads 270 MB."""
import transformers
from huggingface_hub import snapshot_download

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
FILES = ["config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"]

transformers.logging.disable_progress_bar()
try:
    folder = snapshot_download(NAME, allow_patterns=FILES, local_files_only=True)
except OSError:
    folder = snapshot_download(NAME, allow_patterns=FILES)
classifier = transformers.pipeline("sentiment-analysis", model=folder)
print(classifier(["It started before I let go of the key.", "I waited a minute for an import."]))
