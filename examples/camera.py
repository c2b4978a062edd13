"""Segments a camera or a video with an exported model. Needs only onnxruntime, OpenCV and NumPy.

python camera.py model.onnx [CAMERA NUMBER OR FILE]
"""

import json
import os
import sys

import cv2
import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime


def main(model: str, source: str = "0") -> None:
    session = onnxruntime.InferenceSession(model)
    metadata = session.get_modelmeta().custom_metadata_map
    classes = json.loads(metadata["classes"])
    at_native_scale = json.loads(metadata["mmseg_mamba"])["input"]["resize"] is None
    height, width = session.get_outputs()[1].shape[2:]
    capture = cv2.VideoCapture(int(source) if source.isdigit() else source)
    if not capture.isOpened():
        sys.exit(f"Can't open {source}")
    while (read := capture.read())[0]:
        if at_native_scale and read[1].shape[:2] != (height, width):
            sys.exit("This model must not resize. Export it with --size HEIGHT WIDTH of the frame.")
        # The graph could resize too, but shrinking before converting is quicker.
        frame = cv2.cvtColor(cv2.resize(read[1], (width, height)), cv2.COLOR_BGR2RGB)
        (mask,) = session.run(["mask"], {"image": frame[None].astype(np.float32)})
        shares = np.bincount(mask.ravel(), minlength=len(classes)) / mask.size
        print(json.dumps(dict(zip(classes, shares.round(4).tolist(), strict=True))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
