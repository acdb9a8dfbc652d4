# PPO on CartPole. For another task: --set env.id=HalfCheetah-v5 --steps 1e6
extends: agents/ppo.yaml

env: {id: CartPole-v1, count: 8}
run: {steps: 100_000, eval_every: 10%}

params:
  lr: {type: LinearSchedule, start: 1e-3, end: 0, steps: 100%}
  rollout_steps: 1024
  batch_size: 256
  epochs: 10
