"""The only code that imports onnxruntime. Needs Python 3.9 and numpy, and nothing of ortdoctor."""
