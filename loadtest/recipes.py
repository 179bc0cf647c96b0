"""Making three real sets of vectors from Debian's packages and a public model."""

import gzip
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from vicino.arrays import Array

HELD_OUT = 1_000
FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")
_MINILM_MODEL, _TEXTS_PER_RUN = "Xenova/all-MiniLM-L6-v2", 128
_WALLPAPER_PACKAGES = ("plasma-workspace-wallpapers", "mate-backgrounds")

Split = tuple[Array, Array]
"""Points, and queries that are not among them."""


def _held_out(vectors: Array) -> Split:
    shuffled = np.random.default_rng(0).permutation(vectors)
    return shuffled[HELD_OUT:], shuffled[:HELD_OUT]


def _read_idx(path: Path) -> Array:
    """An IDX file of bytes: the fourth byte counts the axes, and their big-endian lengths follow."""
    if not path.is_file():
        raise SystemExit(f"{path} is missing: install Debian's dataset-fashion-mnist, or name a folder with its files")
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def fashion_images(part: Literal["train", "t10k"], folder: Path = FASHION_FOLDER) -> tuple[Array, Array]:
    """Fashion-MNIST's images, one a row, and their labels."""
    images = _read_idx(folder / f"{part}-images-idx3-ubyte.gz")
    return images.reshape(len(images), -1), _read_idx(folder / f"{part}-labels-idx1-ubyte.gz")


def _fashion() -> Split:
    return fashion_images("train")[0], fashion_images("t10k")[0][:HELD_OUT]


def package_sections() -> dict[str, str]:
    """Each distinct one-line description of Debian's packages, with the section of the first package that has it."""
    sections: dict[str, str] = {}
    for record in subprocess.check_output(["apt-cache", "dumpavail"], text=True).split("\n\n"):
        fields = dict(line.partition(": ")[::2] for line in record.splitlines())
        if "Description" in fields:
            sections.setdefault(fields["Description"], fields.get("Section", ""))
    if len(sections) <= HELD_OUT:
        raise SystemExit(f"apt knows only {len(sections)} packages: run apt-get update")
    return sections


def minilm_embeddings(texts: list[str]) -> Array:
    """It is quickest with the texts in order of length, since a run of the model then holds little padding."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MINILM_MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    model = InferenceSession(hf_hub_download(_MINILM_MODEL, "onnx/model_quantized.onnx"))

    def summed_tokens(run: list[str]) -> Array:
        tokens, real = np.array([(each.ids, each.attention_mask) for each in tokenizer.encode_batch(run)]).swapaxes(
            0, 1
        )
        inputs = {"input_ids": tokens, "attention_mask": real, "token_type_ids": np.zeros_like(tokens)}
        return np.asarray(np.einsum("ntd,nt->nd", model.run(None, inputs)[0], real))

    sums = np.vstack([summed_tokens(texts[at : at + _TEXTS_PER_RUN]) for at in range(0, len(texts), _TEXTS_PER_RUN)])
    return np.asarray(sums / np.linalg.norm(sums, axis=1)[:, None], np.float32)


def _minilm() -> Split:
    return _held_out(minilm_embeddings(sorted(sorted(package_sections()), key=len)))


def _wallpapers(folder: Path) -> list[Path]:
    """Unpack the wallpapers into the folder, and list each in its largest size."""
    subprocess.check_call(["apt-get", "download", *_WALLPAPER_PACKAGES], cwd=folder)
    for archive in list(folder.glob("*.deb")):
        subprocess.check_call(["dpkg", "--extract", archive, folder])
    sizes: dict[str, list[Path]] = {}
    for image in [*folder.rglob("*.jpg"), *folder.rglob("*.png")]:
        if not image.is_symlink() and "screenshot" not in image.name:
            sizes.setdefault(str(image).partition("/contents")[0], []).append(image)
    return [max(images, key=lambda image: image.stat().st_size) for images in sizes.values()]


def _sift() -> Split:
    import cv2

    sift, descriptors = cv2.SIFT_create(nfeatures=150_000, contrastThreshold=0.01), []
    with tempfile.TemporaryDirectory() as folder:
        for image in _wallpapers(Path(folder)):
            keypoints, found = sift.detectAndCompute(cv2.imread(str(image), cv2.IMREAD_GRAYSCALE)[:2400, :3800], None)
            if keypoints:
                descriptors.append(found.astype(np.uint8))
    return _held_out(np.unique(np.vstack(descriptors), axis=0))


RECIPES: dict[str, Callable[[], Split]] = {"fashion": _fashion, "minilm": _minilm, "sift": _sift}
