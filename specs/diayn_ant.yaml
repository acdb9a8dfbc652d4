# DIAYN on the Ant, with 16 skills and a discriminator whose only inputs are x and y.
extends: agents/skills_ant.yaml

run:
  best_metric: separation/from_path    # DIAYN optimizes discriminability, not coverage

params: {hold: null, blind_to: null, relabel_share: 0, temperature: 0.02, model_lr: 1e-3}

spaces:
  skill_space: {type: Discrete, n: 16}

components:
  method: {use: methods/diayn.yaml}
