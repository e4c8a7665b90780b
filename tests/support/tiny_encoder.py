"""A tiny random encoder of images and audio, which llama-server --mmproj runs with tiny_model."""

import gguf
import numpy as np

from support import tiny_model

DIM, FFN, HEADS, IMAGE_PIXELS, PATCH_PIXELS, MELS, AUDIO_FRAMES = 32, 64, 2, 128, 8, 128, 1500


def transformer_shapes(prefix, positions):
    layers = {f"blk.0.attn_{name}": (DIM, DIM) for name in ("q", "k", "v", "out")}
    layers |= {"blk.0.ffn_up": (FFN, DIM), "blk.0.ffn_down": (DIM, FFN)}
    layers |= dict.fromkeys(("blk.0.ln1", "blk.0.ln2", "post_ln"), (DIM,))
    shapes = {f"{prefix}.position_embd.weight": (positions, DIM)}
    for name, shape in layers.items():
        shapes |= {f"{prefix}.{name}.weight": shape, f"{prefix}.{name}.bias": shape[:1]}
    del shapes[f"{prefix}.blk.0.attn_k.bias"]  # the audio graph refuses one
    return shapes


def vision_shapes():
    return transformer_shapes("v", (IMAGE_PIXELS // PATCH_PIXELS) ** 2) | {
        "v.patch_embd.weight": (DIM, 3, PATCH_PIXELS, PATCH_PIXELS),
        "v.patch_embd.bias": (DIM,),
        "mm.soft_emb_norm.weight": (DIM,),
        "mm.input_projection.weight": (DIM, tiny_model.DIM),
    }


def audio_shapes():
    return transformer_shapes("a", AUDIO_FRAMES) | {
        "a.conv1d.1.weight": (DIM, MELS, 3),
        "a.conv1d.1.bias": (DIM, 1),
        "a.conv1d.2.weight": (DIM, DIM, 3),
        "a.conv1d.2.bias": (DIM, 1),
        "mm.a.fc.weight": (tiny_model.DIM, DIM),
        "mm.a.fc.bias": (tiny_model.DIM,),
    }


def write(path):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_bool("clip.use_gelu", True)
    sizes = {
        "embedding_length": DIM,
        "feed_forward_length": FFN,
        "block_count": 1,
        "attention.head_count": HEADS,
        "projection_dim": tiny_model.DIM,
    }
    for kind, projector in ("vision", "gemma3"), ("audio", "qwen2a"):
        writer.add_bool(f"clip.has_{kind}_encoder", True)
        writer.add_string(f"clip.{kind}.projector_type", projector)
        writer.add_float32(f"clip.{kind}.attention.layer_norm_epsilon", 1e-5)
        for key, value in sizes.items():
            writer.add_uint32(f"clip.{kind}.{key}", value)
    writer.add_uint32("clip.vision.image_size", IMAGE_PIXELS)
    writer.add_uint32("clip.vision.patch_size", PATCH_PIXELS)
    writer.add_array("clip.vision.image_mean", [0.5] * 3)
    writer.add_array("clip.vision.image_std", [0.5] * 3)
    writer.add_uint32("clip.audio.num_mel_bins", MELS)

    rng = np.random.default_rng(0)
    for name, shape in (vision_shapes() | audio_shapes()).items():
        is_convolution = len(shape) > 2
        weights = rng.normal(0, 0.02, shape)
        writer.add_tensor(name, weights.astype(np.float16 if is_convolution else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
