# h-DQN (Kulkarni et al. 2016): a manager selects a goal state, and a worker is rewarded for reaching it.
extends: two_levels.yaml

params:
  algorithm: ../learners/dqn.yaml
  period: 20                   # an option's timeout, in env steps
  hidden: [64, 64]
  lr: {type: LinearSchedule, start: 1e-3, end: 1e-4, steps: 100%}
  tau: 0.01
  batch_size: 128
  gamma: 0.99
  capacity: 200_000
  warmup_steps: 1000
  updates_per_step: 0.125

components:
  subgoals: {type: PredicateGoals, observation: $observation}
  success:  {type: GoalSuccess, goals: $subgoals.space}     # gate_rate and gate_successes enable the gate
  visits:   {type: StateVisits, states: $observation}
  worker:
    gamma: 0.95
    view: {normalize: false}
    patience: {until_reached: true}
    reward: {type: SparseGoalReward, goals: $subgoals, reached: 0.99, missed: -0.01, ends_with_episode: true}
    learner: {epsilon: 1, double: true, loss: squared}      # random, unless `success.greedy` overrides it
  top:
    use: ../levels/manager.yaml
    goals: {type: NoGoals}
    view: {normalize: false}
    fold: {rewards: discounted}
    learner:
      double: true
      loss: squared
      epsilon: {type: GatedSchedule, gate: $success, schedule: {type: LinearSchedule, start: 1, end: 0.05, steps: 65%}}

events:
  choose:
    do:
      - worker_done = worker.poll(obs)
      - top_done = top.poll(obs, worker_done)
      - goal, is_new, _ = top.act(obs, null, top_done, worker_done)
      - is_greedy = success.greedy(goal)
      - action, _, _ = worker.act(obs, goal, is_new, calm=is_greedy)
      - return action
  review:
    at: step
    do:
      - visits.record(next_obs, discard)
      - _, is_finished, reached = worker.patience(worker.tries, true, next_obs, worker.target)
      - option_ended = worker.patience.has_outcome(is_finished)
      - success.record(worker.target, reached, option_ended)
  train_top:
    at: {per: 2}
    do:
      - is_open = success.is_open()
      - top.learn() if is_open

modes:
  watch:
    probes:
      subgoals: {type: SuccessByGoal, of: $success}
      visits: $visits
