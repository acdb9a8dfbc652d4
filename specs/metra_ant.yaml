# METRA trains the Ant to walk in every direction. The embedding receives the full state, with no x-y prior.
extends: agents/skills_ant.yaml

params: {features: null, hold: 100, model_lr: 1e-3, model_updates: 16}

components:
  method: {use: methods/metra.yaml, hidden: [64, 64], constraint: {initial: 3}}
  model_sampler: {newest: null}
