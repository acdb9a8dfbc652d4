# METRA on a point mass in an open square.
extends: agents/skills_point.yaml

run: {steps: 40_000}
params: {temperature: 0.3, relabel_share: 0.5}

components:
  method: {use: methods/metra.yaml, span: 5}
