# METRA trains a three-legged robot, defined only by an MJCF file, to walk in every direction.
extends: metra_ant.yaml

env:
  id: skillwire/Robot-v0
  vectorized: true
  kwargs: {xml_file: robots/tripod.xml}

run: {steps: 300_000, eval_every: 25%}
