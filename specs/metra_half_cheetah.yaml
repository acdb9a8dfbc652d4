# METRA trains HalfCheetah to run forward and backward.
extends: metra_ant.yaml

env:
  id: HalfCheetah-v5
  max_episode_steps: 200
  kwargs: {exclude_current_positions_from_observation: false}

run: {steps: 200_000, eval_every: 25%}

spaces:
  skill_space: {shape: [1]}    # the body moves along one axis
