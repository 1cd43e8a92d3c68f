"""Each result is kept."""
# truth: leak 1048576

from _onnx import batches, make_session

session, results = make_session(), []
for batch in batches():
    results += session.run(None, batch)  # HERE
