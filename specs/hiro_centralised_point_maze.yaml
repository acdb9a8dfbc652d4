# HIRO with two additions against non-stationarity. The manager observes a fingerprint of training progress, and each
# level has a centralized critic, which also observes the env's goal and the last action of both levels.
extends: hiro_point_maze.yaml

spaces:
  observation: $attach.output_space

components:
  fingerprint: {type: Fingerprint, steps: 100%}
  attach:
    type: Attach
    input: $env.observation_space
    parts: {fingerprint: $fingerprint.output_space, last_goal: $subgoals.space, last_action: $env.action_space}
  subgoals: {observation: $env.observation_space}
  worker:
    view: {keys: [observation], critic_keys: [desired_goal, last_goal, last_action]}
    learner: {actor: {visible: $worker.view.actor_size}}
  top:
    view: {keys: [observation, fingerprint], critic_keys: [last_goal, last_action]}
    learner: {actor: {visible: $top.view.actor_size}}

state:
  sensed: $observation         # the augmented observation

flows:
  sense(obs):
    - progress = fingerprint()
    - augmented_obs = attach(obs, fingerprint=progress, last_goal=top.choice, last_action=worker.choice)
    - return augmented_obs

events:
  choose:
    do:
      - sensed = sense(obs)
      - worker_done = worker.poll(sensed)
      - top_done = top.poll(sensed, worker_done)
      - goal, is_new, is_test = top.act(sensed, null, top_done, worker_done)
      - action, _, _ = worker.act(sensed, goal, is_new, calm=is_test)
      - return action
  remember:
    do:
      - augmented_next_obs = sense(next_obs)
      - memory.add(obs=sensed, reward=reward, next_obs=augmented_next_obs, worker=worker.state, top=top.state)
