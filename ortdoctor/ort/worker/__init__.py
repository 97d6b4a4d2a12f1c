"""The only code that imports onnxruntime. Needs Python 3.9 and numpy, and nothing of ortdoctor.

The parent imports these modules too, to have their calls type-checked, so none may import
onnxruntime as it loads. Only built-in types may cross between the two.
"""
