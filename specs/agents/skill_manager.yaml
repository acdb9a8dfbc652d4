# A manager learns a task over the frozen skills of an earlier run, from any skill-discovery method.
# The env must return a goal dictionary whose `observation` is the skill policy's, as the wrapper Navigation does.
params:
  skills_run: required
  algorithm: ../learners/sac.yaml      # for discrete skills, learners/dqn.yaml
  period: 10
  hidden: [64, 64]
  lr: 1e-3
  tau: 0.02
  batch_size: 256
  gamma: 0.99
  capacity: 500_000
  warmup_steps: 20_000
  updates_per_step: 0.05

components:
  skills:  {use: {run: $skills_run}, frozen: true, observation: $env.observation_space.observation}
  manager: {use: ../levels/skill_manager.yaml, action: $skills.skill_space, algorithm: $algorithm, period: $period,
            hidden: $hidden, lr: $lr, tau: $tau, batch_size: $batch_size, gamma: $gamma, capacity: $capacity,
            warmup_steps: $warmup_steps}

events:
  manage:
    at: act
    do:
      - skill = manager.direct(obs)
      - policy_input = skills.see(obs.observation, skill)
      - action = skills.learner.mode(policy_input)
      - return action
  remember:
    at: step
    do:
      - manager.remember(obs, reward, next_obs)
  train_manager: {at: {after: $warmup_steps, rate: $updates_per_step}, do: [manager.learn()]}

modes:
  watch:
    events: [manage]
    probes:
      paths: {type: SubgoalPaths, levels: [], episodes: 10}
