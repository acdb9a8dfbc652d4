version: 1
env:
  id: skillwire/AntMaze-v0
  count: 1
  eval_kwargs:
    goal: [0, 16]
  max_episode_steps: 14
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  checkpoint_every: 500000
  threads: 1
  log_every: 30
params:
  period: 3
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.001, end: 0.0002, steps: 90}
  tau: 0.01
  batch_size: 8
  gamma: 0.95
  capacity: 30
  warmup_steps: 40
  updates_per_step: 0.2
spaces:
  observation: $env.observation_space
components:
  memory: {type: Replay, capacity: $capacity}
  subgoals: {type: RelativeGoals, observation: $observation, key: observation, dimensions: [0, 1], bound: 5, threshold: 2}
  worker:
    use:
      params:
        name: worker
        attempts: $parent.period
        hidden: $parent.hidden
        lr: $parent.lr
        tau: $parent.tau
        gamma: $parent.gamma
        batch_size: $parent.batch_size
        warmup_steps: $parent.warmup_steps
        prioritized: false
      spaces:
        observation: $parent.observation
        action: $env.action_space
      components:
        memory: $parent.memory
        goals: $parent.subgoals
        view: {type: GoalView, input: $observation, goals: $goals, drop: [0, 1], goal_gain: 3}
        learner:
          use:
            params:
              hidden: $parent.hidden
              activation: relu
              encoder:
              lr: $parent.lr
              tau: $parent.tau
              warmup_steps: $parent.warmup_steps
              noise: 0.3
              loss: squared
              bound:
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              actor: {type: DeterministicPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, saturation_cost: 0.001}
              critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, ensemble: 2, bound: $bound, layer_norm: true}
              actor_target: {type: TargetNetwork, of: $actor, tau: $tau}
              target: {type: TargetNetwork, of: $critic, tau: $tau}
              explore: {type: GaussianNoise, action: $action, std: $noise}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              smoothing: {type: GaussianNoise, action: $action, std: 0.2, clip: 0.5}
              delay: {type: EveryFewCalls, period: 2}
              lowest: {type: LowestValue}
              td_loss: {type: TDLoss, kind: $loss, bound: $bound}
              policy_loss: {type: DeterministicPolicyLoss}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr}
              actor_optimizer: {type: Adam, of: $actor, except_for: $encoder, lr: $lr}
            state:
              last_noise: $action
            flows:
              act(obs, greedy=false):
                - best = actor(obs)
                - noisy, last_noise = explore(best, last_noise, greedy)
                - action = warmup(noisy)
                - return action
              mode(obs):
                - action = actor(obs)
                - return action
              score(obs, action):
                - closeness = actor.closeness(obs, action)
                - return closeness
              value(obs, action):
                - q = critic.lowest(obs, action)
                - return q
              learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
                - next_action = actor_target(next_obs)
                - smoothed = smoothing.perturb(next_action)
                - next_q = target(next_obs, smoothed)
                - next_value = lowest(next_q)
                - q = critic(obs, action)
                - critic_loss, td_error = td_loss(q, reward, discount, next_value, weight)
                - critic_optimizer.minimize(critic_loss)
                - due = delay()
                - improve(obs, actor_penalty) if due
                - return td_error
              improve(obs, penalty):
                - new_action, cost = actor.with_cost(obs)
                - new_q = critic(obs, new_action)
                - actor_loss = policy_loss(new_q, cost)
                - actor_optimizer.minimize(actor_loss, penalty)
                - actor_target.update()
                - target.update()
        patience: {type: Attempts, goals: $goals, limit: $attempts}
        either: {type: AnyOf}
        tester: {type: SubgoalTest}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}}
        relabel: {type: RandomGoal, goals: $parent.subgoals}
        reward: {type: ProgressReward, goals: $parent.subgoals, scale: 2}
        fold: {type: FoldSpan, gamma: $gamma}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(finished)
          - log(goals_reached=reached) if ended
          - due = patience.due(finished)
          - return due
        act(obs, offer, fresh, due=true, calm=false):
          - view.observe(obs)
          - target = goals.target(obs, offer) if fresh
          - tries = patience.restart() if fresh
          - renewed = either(fresh)
          - chose = either(fresh, due)
          - seen = view(obs, target)
          - choice = learner.act(seen, calm) if chose
          - testing = tester(calm) if chose
          - return choice, chose, testing
        score(obs, aim, action):
          - seen = view(obs, aim)
          - fit = learner.score(seen, action)
          - return fit
        value(obs, aim, action):
          - seen = view(obs, aim)
          - q = learner.value(seen, action)
          - return q
        prepare(drawn):
          - span = relabel(drawn)
          - rewards, ended = reward(span)
          - batch = fold(span, rewards, ended)
          - seen = view(batch.obs, batch.target)
          - next_seen = view(batch.next_obs, batch.target)
          - log(reward=batch.reward)
          - return batch, seen, next_seen
        learn_from(drawn):
          - batch, seen, next_seen = prepare(drawn)
          - td_error = learner.learn(seen, batch.action, batch.reward, batch.discount, next_seen, batch.weight)
          - return td_error
        learn():
          - drawn = spans.sample($batch_size)
          - td_error = learn_from(drawn)
          - spans.update(drawn.index, td_error) if $prioritized
  top:
    use:
      params:
        name: top
        attempts: 1
        hidden: $parent.hidden
        lr: $parent.lr
        tau: 0.02
        gamma: 0.98
        batch_size: 128
        warmup_steps: $parent.warmup_steps
        prioritized: false
        below: $parent.worker
      spaces:
        observation: $parent.observation
        action: $below.goals.space
      components:
        memory: $parent.memory
        goals: {type: TaskGoals, observation: $parent.observation}
        view: {type: GoalView, input: $observation, goals: $goals, keep: [0, 1]}
        learner:
          use:
            params:
              hidden: $parent.hidden
              activation: relu
              encoder:
              lr: $parent.lr
              tau: $parent.tau
              warmup_steps: $parent.warmup_steps
              loss: squared
              bound:
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              actor: {type: DeterministicPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, saturation_cost: 0.001}
              critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, ensemble: 2, bound: $bound, layer_norm: true}
              actor_target: {type: TargetNetwork, of: $actor, tau: $tau}
              target: {type: TargetNetwork, of: $critic, tau: $tau}
              explore: {type: OrnsteinUhlenbeckNoise, action: $parent.parent.subgoals.space, std: 0.25, theta: 0.1}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              smoothing: {type: GaussianNoise, action: $action, std: 0.2, clip: 0.5}
              delay: {type: EveryFewCalls, period: 2}
              lowest: {type: LowestValue}
              td_loss: {type: TDLoss, kind: $loss, bound: $bound}
              policy_loss: {type: DeterministicPolicyLoss}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr}
              actor_optimizer: {type: Adam, of: $actor, except_for: $encoder, lr: $lr}
            state:
              last_noise: $action
            flows:
              act(obs, greedy=false):
                - best = actor(obs)
                - noisy, last_noise = explore(best, last_noise, greedy)
                - action = warmup(noisy)
                - return action
              mode(obs):
                - action = actor(obs)
                - return action
              score(obs, action):
                - closeness = actor.closeness(obs, action)
                - return closeness
              value(obs, action):
                - q = critic.lowest(obs, action)
                - return q
              learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
                - next_action = actor_target(next_obs)
                - smoothed = smoothing.perturb(next_action)
                - next_q = target(next_obs, smoothed)
                - next_value = lowest(next_q)
                - q = critic(obs, action)
                - critic_loss, td_error = td_loss(q, reward, discount, next_value, weight)
                - critic_optimizer.minimize(critic_loss)
                - due = delay()
                - improve(obs, actor_penalty) if due
                - return td_error
              improve(obs, penalty):
                - new_action, cost = actor.with_cost(obs)
                - new_q = critic(obs, new_action)
                - actor_loss = policy_loss(new_q, cost)
                - actor_optimizer.minimize(actor_loss, penalty)
                - actor_target.update()
                - target.update()
        patience: {type: Attempts, goals: $goals, limit: $attempts, longest: $below.patience.ticks}
        either: {type: AnyOf}
        tester: {type: SubgoalTest}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}, below: $below.name, below_attempts: $below.attempts}
        relabel: {type: OffPolicyCorrection, goals: $below.goals, score: $below.score, candidates: 6}
        reward: {type: TaskReward, scale: 0.05}
        fold: {type: FoldSpan, gamma: $gamma}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(finished)
          - log(goals_reached=reached) if ended
          - due = patience.due(finished)
          - return due
        act(obs, offer, fresh, due=true, calm=false):
          - view.observe(obs)
          - target = goals.target(obs, offer) if fresh
          - tries = patience.restart() if fresh
          - renewed = either(fresh)
          - chose = either(fresh, due)
          - seen = view(obs, target)
          - choice = learner.act(seen, calm) if chose
          - testing = tester(calm) if chose
          - return choice, chose, testing
        score(obs, aim, action):
          - seen = view(obs, aim)
          - fit = learner.score(seen, action)
          - return fit
        value(obs, aim, action):
          - seen = view(obs, aim)
          - q = learner.value(seen, action)
          - return q
        prepare(drawn):
          - span = relabel(drawn)
          - rewards, ended = reward(span)
          - batch = fold(span, rewards, ended)
          - seen = view(batch.obs, batch.target)
          - next_seen = view(batch.next_obs, batch.target)
          - log(reward=batch.reward)
          - return batch, seen, next_seen
        learn_from(drawn):
          - batch, seen, next_seen = prepare(drawn)
          - td_error = learner.learn(seen, batch.action, batch.reward, batch.discount, next_seen, batch.weight)
          - return td_error
        learn():
          - drawn = spans.sample($batch_size)
          - td_error = learn_from(drawn)
          - spans.update(drawn.index, td_error) if $prioritized
events:
  choose:
    at: act
    do:
      - worker_done = worker.poll(obs)
      - top_done = top.poll(obs, worker_done)
      - goal, is_new, is_test = top.act(obs, null, top_done, worker_done)
      - action, _, _ = worker.act(obs, goal, is_new, calm=is_test)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, reward=reward, next_obs=next_obs, worker=worker.state, top=top.state)
  train_worker:
    at: {after: $warmup_steps, rate: $updates_per_step}
    do:
      - worker.learn()
  train_top:
    at: {after: $warmup_steps, rate: $updates_per_step, per: $period}
    do:
      - top.learn()
modes:
  watch:
    events: [choose]
    probes:
      subgoals: {type: SubgoalPaths, levels: [worker]}
