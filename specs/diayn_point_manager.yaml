# Two phases: DIAYN learns 8 skills without the env reward, and then double DQN selects the frozen skills to reach a goal.
extends: diayn_point.yaml

run: {steps: 200_000, eval_every: 10%, eval_episodes: 20, best_metric: null}

params:
  skill_steps: 40_000
  manager_start: 50_000        # the manager acts randomly until this step

components:
  manager:
    use: levels/skill_manager.yaml
    algorithm: learners/dqn.yaml
    observation: $phases.task.observation_space
    action: $skill_space
    period: 4
    hidden: $hidden
    lr: {type: LinearSchedule, start: 2e-3, end: 1e-4, steps: 100%}
    tau: 0.02
    gamma: 0.97
    warmup_steps: $manager_start
    view: {keep: []}           # its only input is the offset to the goal
    learner: {double: true, loss: squared, epsilon: {type: LinearSchedule, start: 1, end: 0.1, after: $skill_steps, steps: 30%}}

events:
  manage:
    at: act
    do:
      - skill = manager.direct(obs)
      - policy_input = see(obs.observation, skill)
      - action = learner.mode(policy_input)
      - return action
  remember_task:
    at: step
    do:
      - manager.remember(obs, reward, next_obs)
  train_manager: {at: {after: $manager_start, rate: 0.1}, do: [manager.learn()]}

phases:
  discover:
    steps: $skill_steps
    events: [draw_skill, choose, remember, normalize, train_model, rescale, train_skills]
  task:
    env: {max_episode_steps: 200, wrappers: [{type: Navigation, side: 20, radius: 1.5}]}
    events: [manage, remember_task, train_manager]
    frozen: [method, normalizer, learner]

modes:
  follow: {phase: discover}
  watch:
    events: [manage]
    probes:
      paths: {type: SubgoalPaths, levels: [], episodes: 10}
