"""Each request is kept."""
# truth: leak 1048576

from _onnx import batches, make_session

session, requests = make_session(), []
for batch in batches():
    session.run(None, batch)
    requests.append(batch["x"] + 1)  # HERE
