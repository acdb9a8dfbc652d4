# LSD on the Ant. Its embedding sees the whole state, and is not told what matters.
extends: agents/skills_ant.yaml

params: {features: null, hold: 100, model_lr: 1e-3, model_updates: 16}

components:
  method: {use: methods/lsd.yaml, hidden: [64, 64]}
  model_sampler: {newest: null}
