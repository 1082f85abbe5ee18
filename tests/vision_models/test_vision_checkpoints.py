"""Small random networks of the real architectures, against the library's own pre- and post-processing."""

import json
import string
from pathlib import Path

import numpy as np
import pytest
from harness import run, sample_rows
from PIL import Image

from plumbench import ModelError, PredictionError
from plumbench.adapters.catalog import recognise_model
from plumbench.contracts import Call, LoadContext, ModelSpec

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")

PICTURES = np.random.default_rng(0).integers(0, 256, (2, 6, 9, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
SIZE = (48, 72)
NAMES = {"id2label": {0: "background", 1: "ball", 2: "box"}}
SQUARE = {"height": 64, "width": 64}
LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODER = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
STAGES = ["stage2", "stage3", "stage4"]


def resnet(stages):
    return hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 8, 8], depths=[1] * 4, out_features=stages)


def swin(stages):
    return hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_features=stages)


def saved(kind, config, processor):
    torch.manual_seed(0)
    network = kind(config).eval()
    network.save_pretrained("checkpoint")
    processor.save_pretrained("checkpoint")
    return network, processor


def predict(*texts, kind=None, **options):
    model = recognise_model(ModelSpec("model", "checkpoint", options=options, declared={"kind": kind} if kind else {}))
    given = [{"text": text} for text in texts] or [{}, {}]
    calls = [Call("a", {"rgb": rgb, **more}) for rgb, more in zip(PICTURES, given, strict=True)]
    return model.declaration.kind, model.load(LoadContext("cpu")).predict(calls)


def by_the_library(network, processor, index, **keywords):
    with torch.no_grad():
        return network(**processor(images=Image.fromarray(PICTURES[index]), return_tensors="pt", **keywords))


def assert_same_detections(ours, theirs, names):
    def rows(found, labels):
        table = np.column_stack([found["boxes"], found["scores"], labels])
        return table[np.lexsort(table.round(2).T)]

    assert len(ours["scores"]) > 0
    assert (np.diff(ours["scores"]) <= 0).all()
    numbers = [names.index(name) for name in ours["labels"]]
    np.testing.assert_allclose(rows(ours, numbers), rows(theirs, theirs["labels"]), atol=1e-3)


def detr():
    config = hf.DetrConfig(backbone_config=resnet(STAGES[-1:]), num_queries=5, init_std=0.3, **DECODER, **NAMES)
    return saved(
        hf.DetrForObjectDetection, config, hf.DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 99})
    )


def yolos():
    config = hf.YolosConfig(image_size=[64, 64], num_detection_tokens=5, initializer_range=0.3, **LAYERS, **NAMES)
    return saved(hf.YolosForObjectDetection, config, hf.YolosImageProcessor(size=SQUARE))


@pytest.mark.parametrize("family", [detr, yolos])
def test_detectors(family):
    network, processor = family()
    kind, answers = predict()
    assert kind == "detection"
    for index, ours in enumerate(answers):
        (theirs,) = processor.post_process_object_detection(by_the_library(network, processor, index), 0, [SIZE])
        assert_same_detections(ours, theirs, [0, 1, 2])


def test_a_detectors_options_and_faults():
    network, _ = yolos()
    assert len(predict(max_detections=2, precision="bf16")[1][0]["boxes"]) == 2
    assert predict(threshold=1)[1][0]["labels"] == []
    with pytest.raises(ModelError, match='Did you mean "threshold"'):
        predict(treshold=0.5)
    with pytest.raises(ModelError, match="fixed classes"):
        predict(kind="grounding")
    network.class_labels_classifier.layers[-1].bias.data[0] = torch.nan
    network.save_pretrained("checkpoint")
    with pytest.raises(PredictionError, match="NaN"):
        predict()


@pytest.mark.parametrize("family", ["OwlViT", "Owlv2"])
def test_owls_detect_a_vocabulary_and_ground_an_expression(family):
    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    vocabulary = {token: number for number, token in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = hf.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=24)
    text = {
        **LAYERS,
        "vocab_size": len(vocabulary),
        "max_position_embeddings": 24,
        "bos_token_id": 53,
        "eos_token_id": 54,
    }
    vision = {**LAYERS, "image_size": 64, "patch_size": 32}
    config = getattr(hf, f"{family}Config")(text_config=text, vision_config=vision, projection_dim=16)
    processor = getattr(hf, f"{family}Processor")(getattr(hf, f"{family}ImageProcessor")(size=SQUARE), tokenizer)
    network, _ = saved(getattr(hf, f"{family}ForObjectDetection"), config, processor)

    def theirs(index, queries):
        outputs = by_the_library(network, processor, index, text=[queries])
        return processor.post_process_grounded_object_detection(outputs, 0, [SIZE])[0]

    kind, answers = predict(["cat", "toy_car"], ["cat", "toy_car"])
    assert kind == "open_vocab_detection"
    for index, ours in enumerate(answers):
        assert_same_detections(ours, theirs(index, ["a photo of a cat", "a photo of a toy car"]), ["cat", "toy_car"])
    _, (short, long) = predict("the red cup", "a very long expression " * 9, kind="grounding")
    assert_same_detections(short, theirs(0, ["the red cup"]), ["the red cup"])
    assert len(long["boxes"]) > 0

    processor.image_processor.do_pad = False  # then the boxes are relative to the picture, in either family
    processor.save_pretrained("checkpoint")
    outputs = by_the_library(network, processor, 0, text=[["cup"]])
    (stretched,) = hf.OwlViTImageProcessor().post_process_object_detection(outputs, 0, [SIZE])
    assert_same_detections(predict("cup", "cup", kind="grounding")[1][0], stretched, ["cup"])


def test_grounding_dino_answers_from_the_vocabulary():
    words = {"[PAD]": 0, "[UNK]": 100, "[CLS]": 101, "[SEP]": 102, "[MASK]": 103, ".": 1012, "cat": 5, "dog": 6}
    tokens = {number: word for word, number in words.items()}
    tokenizer = hf.BertTokenizer(vocab={tokens.get(number, f"w{number}"): number for number in range(1030)})
    text = {**LAYERS, "model_type": "bert", "vocab_size": 1030}
    config = hf.GroundingDinoConfig(
        backbone_config=swin(STAGES), text_config=text, num_queries=5, max_text_len=8, **DECODER
    )
    processor = hf.GroundingDinoProcessor(hf.GroundingDinoImageProcessor(size={"height": 128, "width": 128}), tokenizer)
    network, _ = saved(hf.GroundingDinoForObjectDetection, config, processor)
    _, (ours, many) = predict(["Cat", "dog w7"], [f"w{number}" for number in range(10, 17)])
    outputs = by_the_library(network, processor, 0, text=[["cat", "dog w7"]])
    (theirs,) = processor.post_process_grounded_object_detection(outputs, threshold=0, target_sizes=[SIZE])
    chances = outputs.logits[0].sigmoid()  # [CLS] cat . dog w7 . [SEP]
    scores, labels = torch.stack([chances[:, 1], chances[:, 3:5].mean(1)]).max(0)
    assert_same_detections(ours, {"boxes": theirs["boxes"], "scores": scores, "labels": labels}, ["Cat", "dog w7"])
    assert len(many["labels"]) == 3 * 5  # three captions
    assert "w16" in many["labels"]


def segformer():
    config = hf.SegformerConfig(
        hidden_sizes=[8] * 4, depths=[1] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8, **NAMES
    )
    return saved(hf.SegformerForSemanticSegmentation, config, hf.SegformerImageProcessor(size=SQUARE))


def mask2former():
    sizes = {"hidden_dim": 32, "feature_size": 32, "mask_feature_size": 32, "dim_feedforward": 16}
    layers = {"encoder_layers": 1, "decoder_layers": 2, "encoder_feedforward_dim": 16, "num_queries": 4}
    config = hf.Mask2FormerConfig(backbone_config=swin(["stage1", *STAGES]), **sizes, **layers, **NAMES)
    network, processor = saved(
        hf.Mask2FormerForUniversalSegmentation, config, hf.Mask2FormerImageProcessor(size=SQUARE)
    )
    # As initialised, all queries give one answer.
    for name, weights in network.named_parameters():
        if any(part in name for part in ("queries_features", "class_predictor.weight", "mask_embedder")):
            weights.data.normal_(0, 10 if "queries" in name else 0.5)
    network.save_pretrained("checkpoint")
    return network, processor


def maskformer():
    decoder = hf.DetrConfig(backbone_config=resnet(STAGES[-1:]), num_queries=4, **DECODER)
    config = hf.MaskFormerConfig(
        backbone_config=resnet(["stage1", *STAGES]),
        decoder_config=decoder,
        fpn_feature_size=32,
        mask_feature_size=32,
        **NAMES,
    )
    return saved(hf.MaskFormerForInstanceSegmentation, config, hf.MaskFormerImageProcessor(size=SQUARE))


def cropping_mobilenet():
    config = hf.MobileNetV2Config(depth_multiplier=0.25, output_stride=8, initializer_range=0.4, **NAMES)
    processor = hf.MobileNetV2ImageProcessor(size={"shortest_edge": 80}, crop_size=SQUARE)
    network, _ = saved(hf.MobileNetV2ForSemanticSegmentation, config, processor)
    return network, hf.MobileNetV2ImageProcessor(size=SQUARE, do_center_crop=False)


@pytest.mark.parametrize("family", [segformer, mask2former, cropping_mobilenet])
def test_semantic_segmenters(family):
    network, processor = family()
    for index, ours in enumerate(predict(kind="semantic_segmentation")[1]):
        (theirs,) = processor.post_process_semantic_segmentation(by_the_library(network, processor, index), [SIZE])
        assert len(theirs.unique()) > 1
        assert (ours == theirs).float().mean() > 0.999


@pytest.mark.parametrize("family", [mask2former, maskformer])
def test_instance_segmenters(family):
    network, processor = family()
    kind, (ours, _) = predict(threshold=0)
    (theirs,) = processor.post_process_instance_segmentation(
        by_the_library(network, processor, 0), threshold=0, target_sizes=[SIZE], return_binary_maps=True
    )
    assert kind == "segmentation"
    assert sorted(ours["scores"]) == pytest.approx(sorted(s["score"] for s in theirs["segments_info"]), abs=1e-4)
    assert (ours["masks"].sum(0) == theirs["segmentation"].sum(0).numpy()).mean() > 0.999
    assert predict(threshold=1)[1][0]["masks"].shape == (0, *SIZE)


def test_a_checkpoints_classes_are_matched_to_the_datas_by_name():
    network, _ = segformer()
    network.decode_head.classifier.bias.data[2] = 99  # its 2 is "box", and the demo's 2 is "book"
    network.save_pretrained("checkpoint")

    def predicted():
        per_class = run("semantic_segmentation", model="checkpoint", limit=2).result.details["per_class"]
        return [name for name, row in per_class.items() if row["predicted_pixels"]]

    assert predicted() == ["box"]
    config = Path("checkpoint/config.json")
    config.write_text(json.dumps({**json.loads(config.read_text()), "id2label": {n: f"LABEL_{n}" for n in range(3)}}))
    assert predicted() == ["book"]


def test_class_names_name_a_detectors_classes():
    network, _ = yolos()
    network.class_labels_classifier.layers[-1].bias.data[1] = 99

    def labels(id2label, **options):
        network.config.id2label = id2label
        network.save_pretrained("checkpoint")
        outcome = run("object_detection", model="checkpoint", limit=1, model_option=options)
        return str(sample_rows(outcome)[0]["error"] or sample_rows(outcome)[0]["flags"])

    unnamed = {number: f"LABEL_{number}" for number in range(3)}
    assert '"Ball"' in labels({0: "a", 1: "Ball", 2: "b"})
    assert '"BOOK"' in labels({0: "a", 1: "Ball", 2: "b"}, class_names=["a", "BOOK", "b"])
    assert '"BOOK"' in labels(unnamed, class_names=["a", "BOOK", "b"])
    assert "class_names=" in labels(unnamed)


def test_one_logit_is_a_class_against_the_background():
    config = segformer()[0].config
    config.id2label = {0: "ball"}
    network, processor = saved(hf.SegformerForSemanticSegmentation, config, hf.SegformerImageProcessor(size=SQUARE))
    logits = torch.nn.functional.interpolate(by_the_library(network, processor, 0).logits, SIZE, mode="bilinear")[0, 0]
    network.decode_head.classifier.bias.data -= logits.median()
    network.save_pretrained("checkpoint")
    assert (predict()[1][0] == (logits > logits.median()).numpy()).mean() > 0.99
    assert recognise_model(ModelSpec("model", "checkpoint")).declaration.traits["class_names"] == ["background", "ball"]

    config = maskformer()[0].config
    config.id2label = {0: "ball"}
    saved(hf.MaskFormerForInstanceSegmentation, config, hf.MaskFormerImageProcessor(size=SQUARE))
    with pytest.raises(ModelError, match="one class and no background"):
        predict(kind="semantic_segmentation")


PADDED = {"size": {"max_height": 96, "max_width": 96}, "pad_size": {"height": 128, "width": 128}}


@pytest.mark.parametrize("family", ["Detr", "Yolos", "RTDetr", "DeformableDetr"])
def test_a_detector_that_gives_its_padded_training_box_finds_the_true_one(family, monkeypatch):
    small = {"backbone_config": resnet(STAGES), "num_queries": 5, **DECODER, **NAMES}
    if family == "RTDetr":
        small |= {"encoder_in_channels": [8] * 3, "encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}
    config = yolos()[0].config if family == "Yolos" else getattr(hf, f"{family}Config")(**small)
    kind = getattr(hf, f"{family}ForObjectDetection")
    _, processor = saved(kind, config, getattr(hf, f"{family}ImageProcessor")(do_pad=True, **PADDED))
    truth = {"image_id": 0, "annotations": [{"bbox": [12, 6, 24, 30], "category_id": 0, "area": 720}]}
    target = processor(Image.fromarray(PICTURES[0]), annotations=truth, return_tensors="pt")["labels"][0]["boxes"]
    forward = kind.forward

    def trained(network, **inputs):
        outputs = forward(network, **inputs)
        outputs["pred_boxes"] = target.expand_as(outputs.pred_boxes)
        return outputs

    monkeypatch.setattr(kind, "forward", trained)
    options = {"boxes_relative_to": "padded"} if family == "DeformableDetr" else {}
    np.testing.assert_allclose(predict(**options)[1][0]["boxes"][0], [12, 6, 36, 36], atol=1e-3)
    np.testing.assert_allclose(predict(boxes_relative_to="picture")[1][0]["boxes"][0], [9, 3, 27, 18], atol=1e-3)
    if options:
        with pytest.raises(PredictionError, match="boxes_relative_to"):
            predict()


def test_padding_is_taken_off_masks():
    network, _ = mask2former()
    processor = hf.Mask2FormerImageProcessor(**PADDED)
    processor.save_pretrained("checkpoint")
    outputs = by_the_library(network, processor, 0)
    outputs["masks_queries_logits"] = outputs.masks_queries_logits[..., :16, :24]  # 64 x 96 pixels, in cells of 4
    (theirs,) = processor.post_process_semantic_segmentation(outputs, [SIZE])
    assert len(theirs.unique()) > 1
    assert (predict(kind="semantic_segmentation")[1][0] == theirs.numpy()).mean() > 0.95
