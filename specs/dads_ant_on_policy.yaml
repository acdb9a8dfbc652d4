# On-policy DADS on the Ant with the published settings (Sharma et al. 2020): train on 2,000 new steps, then discard them.
extends: agents/dads.yaml

env:
  id: Ant-v5
  max_episode_steps: 200
  kwargs:
    exclude_current_positions_from_observation: false
    include_cfrc_ext_in_observation: false
    terminate_when_unhealthy: false

run: {steps: 20_000_000, eval_every: 200_000, eval_episodes: 1, checkpoint_every: 1_000_000}

params:
  hidden: [512, 512]
  batch_size: 256
  gamma: 0.995
  n_step: 1
  capacity: 2000
  model_updates: 32
  skill_updates: 64

components:
  memory: {type: FifoBuffer, capacity: $capacity}

events:
  train_model: {at: memory.full}
  rescale: {at: memory.full}
  train_skills: {at: memory.full, times: $skill_updates}
