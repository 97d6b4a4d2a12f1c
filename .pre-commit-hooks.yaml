- id: ortdoctor
  name: ortdoctor
  description: Check ONNX models for faults that show without running them.
  entry: ortdoctor check --static
  language: python
  files: \.onnx$
  require_serial: true
