# Model pods take their supervisor from the image in the operator's CATNAP_IMAGE. This makes an
# overlay's `images` change that too.
images:
- kind: Deployment
  path: spec/template/spec/containers[]/env[]/value
