"""Plain inference."""
# truth: healthy

from _onnx import batches, make_session

session = make_session()
for batch in batches(300):
    session.run(None, batch)
